# A Pod uses the node's DNS, which does not know the Service that it calls.
# searched: warning
# expect: NameNotResolvable Deployment/web
# field: spec.template.spec.dnsPolicy
# beforehand: warned with uses the node's DNS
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
  ports: [{port: 5432}]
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
      dnsPolicy: Default #-
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          env: [{name: DB_HOST, value: db}]
