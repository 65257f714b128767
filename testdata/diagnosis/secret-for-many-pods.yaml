# Three Pods, a Service and an Ingress suffer from one missing Secret, which is one cause.
# expect: MissingSecret Secret/db
# says: does not exist
# chain: Deployment ReplicaSet Pod Secret
# beforehand: predicted at spec.template.spec.containers[name=app].envFrom[0].secretRef.name
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3 #-
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          envFrom: [{secretRef: {name: db}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: db}
#+ stringData: {password: hunter2-hunter2}
