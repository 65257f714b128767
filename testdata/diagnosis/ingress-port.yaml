# An Ingress names the Pods' port instead of the Service's.
# expect: PortNotFound Service/web
# says: 8080 is the Pods' port
# intended: NoReadyEndpoints
# intended: LoadBalancerPending
# beforehand: predicted at spec.defaultBackend.service.port
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
  type: LoadBalancer
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  defaultBackend: {service: {name: web, port: {number: 8080}}} #-
#+   defaultBackend: {service: {name: web, port: {name: http}}}
