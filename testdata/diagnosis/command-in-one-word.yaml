# The program and its argument are one item.
# expect: RunContainerError Pod/web-*
# says: an item of its own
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
          command: [sleep 3600] #-
#+           command: [sleep, "3600"]
