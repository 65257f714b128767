# The container exits with an error at once.
# expect: CrashLoopBackOff Pod/web-*
# says: code 3
# chain: Deployment ReplicaSet Pod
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
          command: [sh, -c, "exit 3"] #-
#+           command: [sleep, "3600"]
