# An aggregated API that is gone holds a deleted namespace.
# expect: APIServiceUnavailable APIService/v1.gone.example.com
# says: kubectl delete apiservice
# beforehand: no, it depends on a deletion that no plan makes
--- #-
apiVersion: apiregistration.k8s.io/v1 #-
kind: APIService #-
metadata: {name: v1.gone.example.com, annotations: {scenario/role: unmanaged, scenario/until: conditions}} #-
spec: #-
  group: gone.example.com #-
  version: v1 #-
  groupPriorityMinimum: 1 #-
  versionPriority: 1 #-
  insecureSkipTLSVerify: true #-
  service: {namespace: $NS, name: gone} #-
---
apiVersion: v1
kind: Namespace
metadata: {name: $NS-old, annotations: {scenario/role: deleted}}
