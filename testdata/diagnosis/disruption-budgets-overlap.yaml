# Two PodDisruptionBudgets select the same Pods.
# searched: warning
# expect: DisruptionsBlocked PodDisruptionBudget/web*
# says: both select the Pods
# field: spec.selector
# beforehand: warned with both select the Pods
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
  maxUnavailable: 1
--- #-
apiVersion: policy/v1 #-
kind: PodDisruptionBudget #-
metadata: {name: web-too} #-
spec: {selector: {matchLabels: {app: web}}, maxUnavailable: 1} #-
