# The Pod requests more CPU than any node has.
# expect: Unschedulable Pod/web-*
# says: requests cpu: 500
# says: The largest node has
# field: spec.template.spec.containers[name=app].resources.requests.cpu
# beforehand: warned with request more cpu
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
          resources: {requests: {cpu: "500"}} #-
#+           resources: {requests: {cpu: 5m}}
