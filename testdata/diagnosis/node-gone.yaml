# The Pods are bound to a node that does not exist.
# expect: MissingNode Node/retired
# says: does not exist
# beforehand: warned with there is no node "retired"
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
      nodeName: retired #-
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
