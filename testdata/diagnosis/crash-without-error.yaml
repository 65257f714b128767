# The container ends without an error, but should keep running.
# expect: CrashLoopBackOff Pod/web-*
# says: code 0
# says: foreground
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
          command: ["true"] #-
#+           command: [sleep, "3600"]
