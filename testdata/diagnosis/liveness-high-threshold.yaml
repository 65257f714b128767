# A liveness probe never passes, and its threshold hides that.
# searched: warning
# expect: LivenessProbeFailed Pod/web-*
# says: failureThreshold of 1000
# beforehand: no, it depends on what a program does when it runs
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
          livenessProbe: {exec: {command: [cat, /alive]}, periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 1000} #-
