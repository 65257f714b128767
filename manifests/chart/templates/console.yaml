{{- if .Values.console.enabled }}
{{- $console := .Values.console }}
{{- $name := include "kuvryn-sync.consoleName" . }}
{{- $url := trimSuffix "/" $console.url }}
{{- if and (or $console.oidc.issuerURL $console.ingress.enabled) (not $url) }}
{{- fail "console.oidc and console.ingress need console.url, such as https://ksync.example.com" }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kuvryn-sync.consoleMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "kuvryn-sync.consoleLabels" . | nindent 4 }}
{{- if $console.oidc.issuerURL }}
# It reads and writes nothing as itself.
rules:
  {{- range $resource, $allowed := dict "users" $console.allowedUsers "groups" $console.allowedGroups }}
  - apiGroups: [""]
    resources: [{{ $resource }}]
    verbs: [impersonate]
    {{- with $allowed }}
    resourceNames: {{ toJson . }}
    {{- end }}
  {{- end }}
{{- else }}
# With tokens alone, it needs no rights.
rules: []
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "kuvryn-sync.consoleLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
{{- if not $console.sessionKeySecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "kuvryn-sync.consoleMetadata" . | nindent 2 }}
data:
  {{- $stored := lookup "v1" "Secret" .Release.Namespace $name }}
  session-key: {{ dig "data" "session-key" (randAlphaNum 64 | b64enc) $stored }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kuvryn-sync.consoleMetadata" . | nindent 2 }}
spec:
  selector:
    {{- include "kuvryn-sync.consoleSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- if $console.ingress.enabled }}
{{- $host := (urlParse $url).hostname }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "kuvryn-sync.consoleMetadata" . | nindent 2 }}
  {{- with $console.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $console.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ $console.ingress.tlsSecret | default (printf "%s-tls" $name) | quote }}}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: http}}}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kuvryn-sync.consoleMetadata" . | nindent 2 }}
spec:
  replicas: {{ $console.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "kuvryn-sync.consoleSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "kuvryn-sync.consoleLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: console
          image: {{ include "kuvryn-sync.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - console
            - --listen=:8080
            - --session-key-file=/etc/ksync/session/session-key
            {{- if $console.oidc.issuerURL }}
            - {{ printf "--oidc-issuer-url=%s" $console.oidc.issuerURL | quote }}
            - {{ required "console.oidc.issuerURL needs console.oidc.clientID" $console.oidc.clientID | printf "--oidc-client-id=%s" | quote }}
            {{- if $console.oidc.secretName }}
            - --oidc-client-secret-file=/etc/ksync/oidc/client-secret
            {{- end }}
            {{- with $console.allowedUsers }}
            - {{ printf "--allowed-users=%s" (join "," .) | quote }}
            {{- end }}
            {{- with $console.allowedGroups }}
            - {{ printf "--allowed-groups=%s" (join "," .) | quote }}
            {{- end }}
            - {{ printf "--redirect-url=%s/auth/callback" $url | quote }}
            {{- end }}
            {{- range $console.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $console.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            {{- toYaml $console.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: session, mountPath: /etc/ksync/session, readOnly: true}
            - {name: oidc, mountPath: /etc/ksync/oidc, readOnly: true}
      volumes:
        - name: session
          secret: {secretName: {{ $console.sessionKeySecret | default $name | quote }}}
        - name: oidc
          secret: {secretName: {{ $console.oidc.secretName | default (printf "%s-oidc" $name) | quote }}, optional: true}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
