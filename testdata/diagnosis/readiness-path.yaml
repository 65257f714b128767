# The readiness probe asks for a path that the server does not have.
# expect: ReadinessProbeFailed Pod/web-*
# says: GET /ready on port http
# says: HTTP 404
# field: spec.template.spec.containers[name=app].readinessProbe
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
          readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 2} #-
#+           readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2}
