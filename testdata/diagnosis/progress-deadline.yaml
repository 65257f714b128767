# The rollout is slower than its deadline, with nothing else wrong.
# expect: ProgressDeadlineExceeded Deployment/web
# says: raise progressDeadlineSeconds
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  progressDeadlineSeconds: 2 #-
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 600} #-
