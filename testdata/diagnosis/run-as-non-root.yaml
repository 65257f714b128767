# The Pod must not run as root, and the image does.
# expect: CreateContainerConfigError Pod/web-*
# says: runAsUser
# beforehand: no, it depends on what is in the image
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
          securityContext: {runAsNonRoot: true} #-
#+           securityContext: {runAsNonRoot: true, runAsUser: 1000}
