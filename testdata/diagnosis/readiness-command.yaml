# The readiness command fails. In the twin it does so only during a slow start that the probe allows for.
# expect: ReadinessProbeFailed Pod/web-*
# says: `cat /tmp/ready`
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
          command: [sleep, "3600"] #-
#+           command: [sh, -c, "sleep 8; touch /tmp/ready; sleep 3600"]
          readinessProbe: {exec: {command: [cat, /tmp/ready]}, periodSeconds: 4} #-
#+           readinessProbe: {exec: {command: [cat, /tmp/ready]}, periodSeconds: 4, timeoutSeconds: 10, failureThreshold: 30}
