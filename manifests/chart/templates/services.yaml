{{- $name := include "kuvryn-sync.name" . }}
{{- range $port, $number := dict "metrics" 8080 "webhook" 9292 }}
{{- if (get $.Values $port).enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $port }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "kuvryn-sync.labels" $ | nindent 4 }}
spec:
  selector:
    {{- include "kuvryn-sync.selector" $ | nindent 4 }}
  ports:
    - {name: {{ $port }}, port: {{ $number }}, targetPort: {{ $port }}}
{{- end }}
{{- end }}
{{- if and .Values.metrics.enabled .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (include "kuvryn-sync.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "kuvryn-sync.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- if .Values.metrics.perApplication }}
      # The label namespace is the Application's, and not the controller's.
      honorLabels: true
      authorization:
        credentials: {name: kuvryn-sync-keys, key: metricsToken}
      {{- end }}
{{- end }}
