# No node meets the node affinity.
# expect: Unschedulable Pod/web-*
# says: zone in (a,b)
# beforehand: warned with none matches the node affinity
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
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a, b]}]}] #-
#+             nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: NotIn, values: [a, b]}]}]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
