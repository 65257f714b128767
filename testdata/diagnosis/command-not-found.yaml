# The image does not have the program.
# expect: RunContainerError Pod/web-*
# says: "/app/server" does not exist
# field: spec.template.spec.containers[name=app].command
# steady: yes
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
          command: [/app/server] #-
#+           command: [sleep, "3600"]
