# A Service's selector also catches the Pods of another workload.
# searched: warning
# expect: SelectsOtherWorkload Service/db
# says: Deployment/worker
# beforehand: warned with another program
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db, team: shop}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          ports: [{containerPort: 5432}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker, team: shop}}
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
  selector: {team: shop} #-
#+   selector: {app: db}
  ports: [{port: 5432}]
