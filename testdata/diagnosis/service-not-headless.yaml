# A StatefulSet's Service has an address of its own.
# searched: warning
# expect: ServiceNotHeadless Service/db
# field: spec.clusterIP
# beforehand: warned with is not headless
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db}
#+   clusterIP: None
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  serviceName: db
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
