# A rule of a NetworkPolicy allows only Pods that do not exist.
# searched: warning
# expect: PolicyMatchesNothing NetworkPolicy/db
# field: spec.ingress[0].from
# beforehand: warned with there is none
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          ports: [{containerPort: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: db}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {matchLabels: {app: database}}}]}] #-
#+   ingress: [{from: [{podSelector: {matchLabels: {app: db}}}]}]
