# The image is not on the node, and may not be pulled.
# expect: ErrImageNeverPull Pod/web-*
# says: imagePullPolicy is Never
# beforehand: no, it depends on what is on a node, or happens to it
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
          command: [sleep, "3600"]
          image: localhost/web:1 #-
#+           image: busybox:1.36
          imagePullPolicy: Never
