# Two replicas must not share the one node.
# expect: Unschedulable Pod/web-*
# says: anti-affinity
# beforehand: warned with anti-affinity allows one
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2 #-
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
