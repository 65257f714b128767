# A sidecar fails.
# expect: CrashLoopBackOff Pod/web-*
# says: sidecar container "proxy"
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
      initContainers:
        - name: proxy
          image: busybox:1.36
          restartPolicy: Always
          command: [sh, -c, "exit 2"] #-
#+           command: [sleep, "3600"]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
