# An address lacks the namespace of its Service.
# searched: warning
# expect: MissingService Service/kubernetes
# says: kubernetes.default
# beforehand: warned with Call it as kubernetes.default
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
          env: [{name: API_URL, value: "https://kubernetes"}] #-
#+           env: [{name: API_URL, value: "https://kubernetes.default"}]
