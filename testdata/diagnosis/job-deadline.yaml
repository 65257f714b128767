# A Job outlives its deadline.
# expect: JobFailed Job/migrate
# says: DeadlineExceeded
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  activeDeadlineSeconds: 3 #-
  template:
    spec:
      terminationGracePeriodSeconds: 0
      restartPolicy: Never
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"] #-
#+           command: ["true"]
