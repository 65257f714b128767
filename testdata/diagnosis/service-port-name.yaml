# A Service targets a port name that its Pods do not declare.
# expect: PortNotFound Service/web
# says: "htpp"
# says: Did you mean "http"?
# field: spec.ports[0].targetPort
# beforehand: predicted at spec.ports[0].targetPort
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
          command: [sleep, "3600"]
          ports: [{name: http, containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: htpp}] #-
#+   ports: [{port: 80, targetPort: http}]
