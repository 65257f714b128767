# The Pod asks for more than the second of two LimitRanges allows.
# expect: FailedCreate LimitRange/memory
# says: is 64Mi
# beforehand: predicted at spec.template.spec.containers[name=app].resources.limits.memory
---
apiVersion: v1
kind: LimitRange
metadata: {name: cpu, annotations: {scenario/role: unmanaged}}
spec: {limits: [{type: Container, min: {cpu: 1m}}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: memory, annotations: {scenario/role: unmanaged}}
spec: {limits: [{type: Container, max: {memory: 64Mi}}]}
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
          resources: {limits: {memory: 1Gi}} #-
#+           resources: {limits: {memory: 32Mi}}
