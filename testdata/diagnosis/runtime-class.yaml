# The Pods name a RuntimeClass that does not exist.
# expect: MissingRuntimeClass RuntimeClass/gvisor
# says: does not exist
# beforehand: predicted at spec.template.spec.runtimeClassName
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
      runtimeClassName: gvisor #-
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
