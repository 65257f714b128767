# An init container runs a command that never ends.
# expect: InitContainerStuck Pod/web-*
# says: restartPolicy: Always
# beforehand: warned with runs a command that never ends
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
      initContainers:
        - name: wait
          image: busybox:1.36
          command: [tail, -f, /dev/null] #-
#+           command: ["true"]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
