# The quota has no room for the Pod.
# expect: FailedCreate ResourceQuota/team
# says: requests.memory=64Mi
# says: allows requests.memory=32Mi
# field: spec.template.spec.containers[name=app].resources.requests.memory
# beforehand: predicted at spec.template.spec.containers[name=app].resources.requests.memory
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: team, annotations: {scenario/role: unmanaged, scenario/until: used}}
spec: {hard: {requests.memory: 32Mi}}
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
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          resources: {requests: {memory: 64Mi}} #-
#+           resources: {requests: {memory: 16Mi}}
