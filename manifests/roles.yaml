# Roles for people, to bind in a namespace or cluster-wide. None is aggregated into `edit` or `admin`: service accounts
# that deploy hold those, and could then approve their own plans or make Applications of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kuvryn-sync-viewer
rules:
  - apiGroups: [sync.kuvryn.io]
    resources: [applications, repositories, revisions, healthchecks, notificationsinks, syncwindows, imagepolicies]
    verbs: [get, list, watch]
  - apiGroups: [sync.kuvryn.io]
    resources: [applicationsets, remoteclusters]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kuvryn-sync-approver
rules:
  - apiGroups: [sync.kuvryn.io]
    resources: [applications, repositories, revisions, healthchecks, notificationsinks, syncwindows, imagepolicies]
    verbs: [get, list, watch]
  - apiGroups: [sync.kuvryn.io]
    resources: [applicationsets, remoteclusters]
    verbs: [get, list, watch]
  # The admission policy narrows this to approvals, rollbacks and retries in one's own name.
  - apiGroups: [sync.kuvryn.io]
    resources: [revisions]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kuvryn-sync-editor
rules:
  - apiGroups: [sync.kuvryn.io]
    resources: [applications, repositories, revisions, healthchecks, notificationsinks, syncwindows, imagepolicies]
    verbs: [get, list, watch]
  - apiGroups: [sync.kuvryn.io]
    resources: [applicationsets, remoteclusters]
    verbs: [get, list, watch]
  - apiGroups: [sync.kuvryn.io]
    resources: [applications, applicationsets, repositories, notificationsinks]
    verbs: [create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kuvryn-sync-freezer
rules:
  - apiGroups: [sync.kuvryn.io]
    resources: [applications]
    verbs: [get, list, watch]
  - apiGroups: [sync.kuvryn.io]
    resources: [syncwindows]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kuvryn-sync-freeze-overrider
rules:
  # The admission policy asks for this in the window's namespace, when an approval overrides a freeze.
  - apiGroups: [sync.kuvryn.io]
    resources: [syncwindows]
    verbs: [override]
