# A Pod outlives its deadline.
# expect: DeadlineExceeded Pod/web
# says: activeDeadlineSeconds
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  terminationGracePeriodSeconds: 0
  restartPolicy: Never
  activeDeadlineSeconds: 2 #-
  containers:
    - name: app
      image: busybox:1.36
      command: [sleep, "3600"]
