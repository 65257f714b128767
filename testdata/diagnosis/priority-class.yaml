# The Pods name a PriorityClass that does not exist.
# expect: MissingPriorityClass PriorityClass/$NS
# says: system-node-critical
# beforehand: predicted at spec.template.spec.priorityClassName
#+ ---
#+ apiVersion: scheduling.k8s.io/v1
#+ kind: PriorityClass
#+ metadata: {name: $NS}
#+ value: 0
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
      priorityClassName: $NS
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
