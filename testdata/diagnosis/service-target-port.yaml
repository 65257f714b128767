# A Service sends its traffic to a port that its Pods do not declare.
# searched: warning
# expect: PortNotFound Service/db
# field: spec.ports[0].targetPort
# beforehand: warned with declares only
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          ports: [{containerPort: 5432}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db}
  ports: [{port: 5432, targetPort: 5423}] #-
#+   ports: [{port: 5432, targetPort: 5432}]
