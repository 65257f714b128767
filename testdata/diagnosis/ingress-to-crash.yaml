# An Ingress leads through someone else's Service to a crash.
# expect: CrashLoopBackOff Pod/web-*
# says: code 3
# chain: Ingress Service Pod
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {scenario/role: unmanaged}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sh, -c, "exit 3"] #-
#+           command: [sleep, "3600"]
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {scenario/role: unmanaged}}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
