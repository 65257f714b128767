apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kuvryn-sync.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # An upgrade that does not start leaves the old Pods running.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "kuvryn-sync.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "kuvryn-sync.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $programs := ternary (dict) (dict "sync.kuvryn.io/programs" (toJson .Values.programs)) (empty .Values.programs) }}
      {{- with merge $programs .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "kuvryn-sync.name" . }}
      # The image names the user, so that a platform may assign another.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: {{ include "kuvryn-sync.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --leader-elect
            - --health-probe-bind-address=:8081
            {{- if .Values.metrics.enabled }}
            - --metrics-bind-address=:8080
            {{- if not .Values.metrics.perApplication }}
            - --application-metrics=false
            {{- end }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-bind-address=:9292
            {{- end }}
            - --drift-resync-interval={{ .Values.driftResyncInterval }}
            {{- with .Values.defaultServiceAccount }}
            - {{ printf "--default-service-account=%s" . | quote }}
            {{- end }}
            {{- with .Values.allowedHosts | default (list "public") }}
            - {{ printf "--allowed-hosts=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.programs }}
            - --programs=/etc/ksync/programs.json
            {{- end }}
            {{- with .Values.console.url }}
            - {{ printf "--console-url=%s" (trimSuffix "/" .) | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: health, containerPort: 8081}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: 8080}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9292}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.programs }}
            - {name: programs, mountPath: /etc/ksync, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: {{ .Values.tmpSizeLimit }}}
        {{- if .Values.programs }}
        # From an annotation, so that a change restarts the Pods.
        - name: programs
          downwardAPI:
            items:
              - {path: programs.json, fieldRef: {fieldPath: "metadata.annotations['sync.kuvryn.io/programs']"}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kuvryn-sync.selector" . | nindent 14 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kuvryn-sync.metadata" . | nindent 2 }}
spec:
  # Unlike minAvailable, this never holds up the drain of a lone replica's node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kuvryn-sync.selector" . | nindent 6 }}
