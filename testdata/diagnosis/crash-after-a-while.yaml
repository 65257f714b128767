# The container is Ready for a few seconds before each crash.
# expect: CrashLoopBackOff Pod/web-*
# says: code 1
# steady: yes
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
          command: [sh, -c, "sleep 3; exit 1"] #-
#+           command: [sleep, "3600"]
