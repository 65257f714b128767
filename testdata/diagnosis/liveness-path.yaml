# The liveness probe kills a container that is Ready between the kills.
# expect: LivenessProbeFailed Pod/web-*
# says: HTTP 404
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
          livenessProbe: {httpGet: {path: /live, port: 8080}, periodSeconds: 3} #-
#+           livenessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 10}
