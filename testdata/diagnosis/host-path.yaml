# A hostPath volume must exist, and does not.
# expect: FailedMount Pod/web-*
# says: is not a directory
# field: spec.template.spec.volumes[name=data]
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
      volumes: [{name: data, hostPath: {path: /run/absent, type: Directory}}] #-
#+       volumes: [{name: data, emptyDir: {}}]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          volumeMounts: [{name: data, mountPath: /data}]
