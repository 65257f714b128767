# A volume names a Secret that does not exist. The twin makes it optional.
# expect: MissingSecret Secret/tls
# says: volume "tls"
# field: spec.template.spec.volumes[name=tls].secret.secretName
# beforehand: predicted at spec.template.spec.volumes[name=tls].secret.secretName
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
      volumes: [{name: tls, secret: {secretName: tls}}] #-
#+       volumes: [{name: tls, secret: {secretName: tls, optional: true}}]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          volumeMounts: [{name: tls, mountPath: /tls}]
