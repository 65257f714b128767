# No node has the selected label value.
# expect: Unschedulable Pod/web-*
# says: nodeSelector kubernetes.io/os=plan9
# says: set to linux
# field: spec.template.spec.nodeSelector
# beforehand: warned with none matches the nodeSelector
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
      nodeSelector: {kubernetes.io/os: plan9} #-
#+       nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
