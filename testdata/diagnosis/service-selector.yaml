# One label of a Service's selector differs from the Pods'. The twin's workload is scaled to zero, which is sound.
# expect: NoReadyEndpoints Service/web
# says: has tier=frontend, not tier=front
# field: spec.selector.tier
# intended: NoReadyEndpoints
# beforehand: predicted at spec.selector.tier
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web, tier: frontend}}
  template:
    metadata: {labels: {app: web, tier: frontend}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web, tier: front} #-
#+   selector: {app: web, tier: frontend}
  ports: [{name: http, port: 80, targetPort: 8080}]
