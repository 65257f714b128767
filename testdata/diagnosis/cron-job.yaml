# A CronJob's last run failed.
# expect: JobFailed Pod/report-*
# says: code 6
# chain: CronJob Job Pod
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, annotations: {scenario/until: lastScheduleTime}}
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          terminationGracePeriodSeconds: 0
          restartPolicy: Never
          containers:
            - name: app
              image: busybox:1.36
              command: [sh, -c, "exit 6"] #-
#+               command: ["true"]
