# envFrom names a Secret that does not exist.
# expect: MissingSecret Secret/db
# says: container "app" cannot start
# field: spec.template.spec.containers[name=app].envFrom[0].secretRef.name
# chain: Deployment ReplicaSet Pod Secret
# beforehand: predicted at spec.template.spec.containers[name=app].envFrom[0].secretRef.name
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
          command: [sleep, "3600"]
          envFrom: [{secretRef: {name: db}}]
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: db}
#+ stringData: {password: hunter2-hunter2}
