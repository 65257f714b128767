# A variable names a ConfigMap that does not exist, beside an optional Secret that is no cause.
# expect: MissingConfigMap ConfigMap/settings
# says: does not exist
# beforehand: predicted at spec.template.spec.containers[name=app].env[name=MODE].valueFrom.configMapKeyRef.name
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
          envFrom: [{secretRef: {name: extras, optional: true}}]
          env: [{name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}]
#+ ---
#+ apiVersion: v1
#+ kind: ConfigMap
#+ metadata: {name: settings}
#+ data: {mode: fast}
