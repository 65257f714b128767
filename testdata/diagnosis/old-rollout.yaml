# A new rollout lacks a Secret, while the Pod of the one before cannot get its image.
# expect: MissingSecret Secret/db
# says: does not exist
# beforehand: predicted at spec.template.spec.containers[name=app].envFrom[0].secretRef.name
--- #-
apiVersion: apps/v1 #-
kind: Deployment #-
metadata: {name: web, annotations: {scenario/until: updatedReplicas}} #-
spec: #-
  selector: {matchLabels: {app: web}} #-
  template: #-
    metadata: {labels: {app: web}} #-
    spec: #-
      terminationGracePeriodSeconds: 0 #-
      containers: #-
        - name: app #-
          command: [sleep, "3600"] #-
          image: localhost/web:1 #-
          imagePullPolicy: Never #-
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: db}
#+ stringData: {password: hunter2-hunter2}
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
