# Two containers of one Pod listen on the same port.
# expect: PortConflict Pod/web-*
# says: port 8080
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
          command: [httpd, -f, -p, "8080"]
          ports: [{containerPort: 8080}]
        - name: admin
          image: busybox:1.36
          command: [sh, -c, "sleep 2; httpd -f -p 8080"] #-
          ports: [{containerPort: 8080}] #-
#+           command: [httpd, -f, -p, "8081"]
