{{/* Short enough for a Service's name with its suffix. */}}
{{- define "kuvryn-sync.name" -}}
{{ .Values.fullnameOverride | default (printf "%s-kuvryn-sync" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "kuvryn-sync.selector" -}}
app.kubernetes.io/name: kuvryn-sync
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kuvryn-sync.labels" -}}
{{ include "kuvryn-sync.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The name, namespace and labels that most objects share. */}}
{{- define "kuvryn-sync.metadata" -}}
name: {{ include "kuvryn-sync.name" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "kuvryn-sync.labels" . | nindent 2 }}
{{- end }}

{{- define "kuvryn-sync.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The documents of a file, marked so that `helm uninstall` leaves them. */}}
{{- define "kuvryn-sync.kept" -}}
{{- range splitList "\n---\n" . }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
