# A Pod that is never restarted exits with an error.
# expect: ContainerFailed Pod/web
# says: code 4
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  terminationGracePeriodSeconds: 0
  restartPolicy: Never
  containers:
    - name: app
      image: busybox:1.36
      command: [sh, -c, "exit 4"] #-
#+       command: [sleep, "2"]
