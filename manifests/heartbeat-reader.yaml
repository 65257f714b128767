# For a controller that you run yourself, in any namespace. The CLI and the console read its heartbeat.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kuvryn-sync-heartbeat-reader
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kuvryn-sync.heartbeat]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kuvryn-sync-heartbeat-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kuvryn-sync-heartbeat-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
