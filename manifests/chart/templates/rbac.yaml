{{- $name := include "kuvryn-sync.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kuvryn-sync.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "kuvryn-sync.labels" . | nindent 4 }}
rules:
  # It creates and deletes the Applications that a .ksync.yaml or an ApplicationSet defines.
  - apiGroups: [sync.kuvryn.io]
    resources: [applications, revisions]
    verbs: [get, create, patch, delete]
  - apiGroups: [sync.kuvryn.io]
    resources: [revisionchunks]
    verbs: [get, create, delete]
  # It deletes the freezes that have ended.
  - apiGroups: [sync.kuvryn.io]
    resources: [syncwindows]
    verbs: [delete]
  # A set that converts makes the Repositories of its Applications.
  - apiGroups: [sync.kuvryn.io]
    resources: [repositories]
    verbs: [create, delete]
  # A replica that stands by passes a push on as an annotation.
  - apiGroups: [sync.kuvryn.io]
    resources: [repositories, imagepolicies]
    verbs: [get, patch]
  - apiGroups: [sync.kuvryn.io]
    resources: [applications/status, repositories/status, revisions/status, imagepolicies/status]
    verbs: [update]
  - apiGroups: [sync.kuvryn.io]
    resources: [applicationsets/status, remoteclusters/status, notificationsinks/status]
    verbs: [update]
  # It sets their finalizer.
  - apiGroups: [sync.kuvryn.io]
    resources: [applicationsets]
    verbs: [get, patch]
  # The admission policy knows the controller by this right.
  - apiGroups: [sync.kuvryn.io]
    resources: [revisions/status]
    verbs: [patch]
  - apiGroups: [sync.kuvryn.io]
    resources: [healthchecks, notificationsinks, remoteclusters]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # All that it deploys, it deploys as an Application's service account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  {{- range .Values.programs }}
  {{- if .identity }}
  # A program gets a short-lived token of the account that it works for.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  {{- break }}
  {{- end }}
  {{- end }}
  # Watches of metadata, on whatever kinds are deployed.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces, secrets]
    verbs: [get]
  # Once, to give the hashes of release 0.1.0 a secret key.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [revisions.sync.kuvryn.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "kuvryn-sync.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kuvryn-sync.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
  # Its keys.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kuvryn-sync-keys]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kuvryn-sync.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
# The CLI and the console read the heartbeat, to tell whether a status is stale.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-heartbeat
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kuvryn-sync.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-heartbeat
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kuvryn-sync.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-heartbeat}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
