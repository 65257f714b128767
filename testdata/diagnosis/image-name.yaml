# The image has an empty tag.
# expect: InvalidImageName Pod/web-*
# says: not a valid name
# beforehand: predicted at spec.template.spec.containers[name=app].image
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
          image: "busybox:" #-
#+           image: busybox:1.36
