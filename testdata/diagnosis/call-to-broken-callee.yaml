# A caller's crash leads to the fault of a callee that someone else deploys.
# expect: MissingSecret Secret/db
# field: spec.template.spec.containers[name=app].envFrom[0].secretRef.name
# chain: Deployment ReplicaSet Pod Service Pod Secret
# simulated: the cluster has no DNS, so the program prints its error itself
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db, annotations: {scenario/role: unmanaged, scenario/until: replicas}}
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
          envFrom: [{secretRef: {name: db}}] #-
---
apiVersion: v1
kind: Service
metadata: {name: db, annotations: {scenario/role: unmanaged}}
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
      containers:
        - name: app
          image: busybox:1.36
          command: [sh, -c, "echo 'connect to db:5432: connection refused'; exit 1"] #-
#+           command: [sleep, "3600"]
          env: [{name: DB_ADDR, value: "db:5432"}]
