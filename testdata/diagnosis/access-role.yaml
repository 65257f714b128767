# A Role lacks a verb that the program needs.
# expect: AccessDenied Role/reader
# says: verbs: [list]
# chain: Deployment ReplicaSet Pod RoleBinding Role
# simulated: the image has no client for the API server, so the program prints the refusal itself
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}] #-
#+ rules: [{apiGroups: [""], resources: [pods], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: web}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      serviceAccountName: web
      containers:
        - name: app
          image: busybox:1.36
          command: [sh, -c, 'echo "$0"; exit 1', 'User "system:serviceaccount:$NS:web" cannot list resource "pods" in API group "" in the namespace "$NS"'] #-
#+           command: [sleep, "3600"]
