# The Secret exists, but has the key in another spelling.
# expect: CreateContainerConfigError Secret/db
# says: no key "PASSWORD"
# says: Did you mean "password"?
# field: spec.template.spec.containers[name=app].env[name=P].valueFrom.secretKeyRef.key
# beforehand: predicted at spec.template.spec.containers[name=app].env[name=P].valueFrom.secretKeyRef.key
---
apiVersion: v1
kind: Secret
metadata: {name: db}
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
          env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: PASSWORD}}}] #-
#+           env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: password}}}]
