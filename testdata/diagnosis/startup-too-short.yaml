# The startup probe gives up before the program has started.
# expect: StartupProbeFailed Pod/web-*
# says: raise failureThreshold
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
          command: [sh, -c, "sleep 12; exec httpd -f -p 8080"]
          startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 2} #-
#+           startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 60}
