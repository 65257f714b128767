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

{{- define "kuvryn-sync.consoleName" -}}
{{ include "kuvryn-sync.name" . | trimSuffix "-controller-manager" }}-console
{{- end }}

{{/* The controller's Services and its budget must not select the console's Pods. */}}
{{- define "kuvryn-sync.consoleSelector" -}}
app.kubernetes.io/name: kuvryn-sync-console
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kuvryn-sync.consoleLabels" -}}
{{ include "kuvryn-sync.consoleSelector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "kuvryn-sync.consoleMetadata" -}}
name: {{ include "kuvryn-sync.consoleName" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "kuvryn-sync.consoleLabels" . | nindent 2 }}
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
