# A variable names a Secret with two letters swapped.
# expect: MissingSecret Secret/db-credentails
# says: Did you mean "db-credentials"?
# field: spec.template.spec.containers[name=app].env[name=PASSWORD].valueFrom.secretKeyRef.name
# beforehand: predicted at spec.template.spec.containers[name=app].env[name=PASSWORD].valueFrom.secretKeyRef.name
---
apiVersion: v1
kind: Secret
metadata: {name: db-credentials}
stringData: {password: hunter2-hunter2}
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
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: db-credentails, key: password}} #-
#+               valueFrom: {secretKeyRef: {name: db-credentials, key: password}}
