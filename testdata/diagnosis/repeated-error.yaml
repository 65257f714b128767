# A ready Pod keeps logging an error.
# searched: warning
# expect: RepeatedError Pod/web-*
# says: disk is read-only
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
          command: [sh, -c, "for i in 1 2 3; do echo $i ERROR disk is read-only; done; sleep 3600"] #-
#+           command: [sh, -c, "echo ERROR once; sleep 3600"]
