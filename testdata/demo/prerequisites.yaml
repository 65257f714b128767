# What a platform team sets up outside git: the identity that ksync deploys as, and a credential.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: deployer
rules:
  # To deploy.
  - apiGroups: ["", apps]
    resources: [configmaps, deployments, services]
    verbs: [get, list, watch, create, patch, delete]
  # To diagnose.
  - apiGroups: ["", apps, discovery.k8s.io]
    resources: [endpointslices, events, pods, pods/log, replicasets, secrets, serviceaccounts]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: deployer
subjects:
  - kind: ServiceAccount
    name: deployer
---
apiVersion: v1
kind: Secret
metadata:
  name: payments-db
stringData:
  password: only-a-demo
