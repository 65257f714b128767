{{- /*
Not in crds/, which Helm never upgrades. They outlive the release, because deleting them would delete every Application.
*/}}
{{- if .Values.crds.install }}
{{- include "kuvryn-sync.kept" (.Files.Get "files/crds.yaml") }}
{{- end }}
{{- if .Values.roles.install }}
{{- include "kuvryn-sync.kept" (.Files.Get "files/roles.yaml") }}
{{- end }}
