# An init container waits for a Service whose name is misspelt.
# expect: MissingService Service/postgress
# says: Did you mean "postgres"?
# beforehand: warned with there is no Service "postgress"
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
      initContainers:
        - name: wait
          image: busybox:1.36
          command: [sh, -c, "until nc -z postgress 5432; do sleep 2; done"] #-
#+           command: ["true"]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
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
metadata: {name: postgres}
spec:
  selector: {app: db}
  ports: [{port: 5432}]
