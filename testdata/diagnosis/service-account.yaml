# The Pods name a service account that does not exist.
# expect: MissingServiceAccount ServiceAccount/runner
# says: no Pod can be created
# field: spec.template.spec.serviceAccountName
# beforehand: predicted at spec.template.spec.serviceAccountName
#+ ---
#+ apiVersion: v1
#+ kind: ServiceAccount
#+ metadata: {name: runner}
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
      serviceAccountName: runner
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
