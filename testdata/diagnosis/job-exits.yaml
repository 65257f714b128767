# A Job's container exits with an error.
# expect: JobFailed Pod/migrate-*
# says: gave up
# says: code 5
# chain: Job Pod
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  backoffLimit: 0
  template:
    spec:
      terminationGracePeriodSeconds: 0
      restartPolicy: Never
      containers:
        - name: app
          image: busybox:1.36
          command: [sh, -c, "exit 5"] #-
#+           command: ["true"]
