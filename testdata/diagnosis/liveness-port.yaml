# The liveness probe knocks at a port that the container does not declare.
# expect: LivenessProbeFailed Pod/web-*
# says: port 9090 is not declared
# says: probably 8080
# field: spec.template.spec.containers[name=app].livenessProbe.tcpSocket.port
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
          command: [sh, -c, "touch /tmp/healthz; exec httpd -f -p 8080 -h /tmp"]
          ports: [{name: http, containerPort: 8080}]
          livenessProbe: {tcpSocket: {port: 9090}, periodSeconds: 2, failureThreshold: 2} #-
#+           livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, failureThreshold: 10}
