# A Service's Pods, which belong to someone else, lack a Secret.
# expect: MissingSecret Secret/db
# says: does not exist
# chain: Service Pod Secret
# beforehand: predicted at spec.template.spec.containers[name=app].envFrom[0].secretRef.name
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: db}
#+ stringData: {password: hunter2-hunter2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {scenario/role: unmanaged, scenario/until: replicas}}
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
          envFrom: [{secretRef: {name: db}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
