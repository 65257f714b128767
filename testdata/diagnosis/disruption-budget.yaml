# A PodDisruptionBudget asks for more Pods than there are.
# searched: warning
# expect: DisruptionsBlocked PodDisruptionBudget/web
# field: spec.minAvailable
# beforehand: warned with no Pod can be evicted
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  minAvailable: 2 #-
#+   maxUnavailable: 1
