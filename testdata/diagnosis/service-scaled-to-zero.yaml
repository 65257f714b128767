# The workload behind a Service is scaled to zero.
# searched: warning
# expect: NoReadyEndpoints Service/db
# says: scaled to zero
# beforehand: no, a plan may scale to zero on purpose
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  replicas: 0 #-
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db}
  ports: [{port: 5432}]
