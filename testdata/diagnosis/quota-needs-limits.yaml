# The quota wants limits that a StatefulSet's Pods do not set.
# expect: FailedCreate ResourceQuota/team
# says: limits.memory
# beforehand: predicted at spec.template.spec.containers[name=app].resources
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: team, annotations: {scenario/role: unmanaged, scenario/until: used}}
spec: {hard: {limits.memory: 1Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
#+           resources: {limits: {memory: 32Mi}}
