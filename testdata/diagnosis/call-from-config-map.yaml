# A program crashes because a ConfigMap gives it a port that the Service lacks.
# expect: PortNotFound Service/db
# says: has only the port 5432
# field: data.DB_ADDR
# chain: Deployment ReplicaSet Pod ConfigMap Service
# simulated: the cluster has no DNS, so the program prints its error itself
# beforehand: warned with has only the port 5432
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {DB_ADDR: "db:5433"} #-
#+ data: {DB_ADDR: "db:5432"}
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
      containers:
        - name: app
          image: busybox:1.36
          command: [sh, -c, "echo 'connect to db:5433: connection refused'; exit 1"] #-
#+           command: [sleep, "3600"]
          envFrom: [{configMapRef: {name: settings}}]
