# The Pods ask for a scheduler that does not run.
# expect: Unschedulable Pod/web-*
# says: "volcano" has not looked
# beforehand: no, it depends on what a controller does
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
      schedulerName: volcano #-
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
