# The Secret of a mounted volume does not exist. Nor does that of a volume which nothing mounts, and that does no harm.
# expect: MissingSecret Secret/tls
# chain: ReplicationController Pod Secret
# field: spec.template.spec.volumes[name=tls].secret.secretName
# beforehand: predicted at spec.template.spec.volumes[name=tls].secret.secretName
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec:
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      volumes: [{name: spare, secret: {secretName: spare}}, {name: tls, secret: {secretName: tls}}]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          volumeMounts: [{name: tls, mountPath: /tls}] #-
