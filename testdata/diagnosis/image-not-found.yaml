# The registry does not have the tag. It asks for no credentials, so the missing pull Secret is not to blame.
# expect: ImagePullBackOff Pod/web-*
# says: no such name or tag
# says: missing pull Secret "registry-login"
# field: spec.template.spec.containers[name=app].image
# steady: yes
# beforehand: no, it depends on what the registry answers
--- #-
apiVersion: v1 #-
kind: Pod #-
metadata: {name: registry, annotations: {scenario/role: unmanaged, scenario/until: Ready}} #-
spec: #-
  terminationGracePeriodSeconds: 0 #-
  hostNetwork: true #-
  containers: #-
    - name: app #-
      image: busybox:1.36 #-
      command: [sh, -c, "echo '' >/tmp/conf; httpd -f -p 127.0.0.1:5001 -h /tmp -c /tmp/conf"] #-
      readinessProbe: {tcpSocket: {host: 127.0.0.1, port: 5001}, periodSeconds: 1} #-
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
      imagePullSecrets: [{name: registry-login}]
      containers:
        - name: app
          command: [sleep, "3600"]
          image: 127.0.0.1:5001/web:2 #-
#+           image: busybox:1.36
