# An init container fails.
# expect: CrashLoopBackOff Pod/web-*
# says: init container "migrate"
# says: code 127
# field: spec.template.spec.initContainers[name=migrate]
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
        - name: migrate
          image: busybox:1.36
          command: [sh, -c, "migrate"] #-
#+           command: ["true"]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
