# The registry wants credentials, and the Pod has none.
# expect: ImagePullBackOff Pod/web-*
# says: refuses access
# says: no imagePullSecrets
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
      command: [sh, -c, "echo '/:user:word' >/tmp/conf; httpd -f -p 127.0.0.1:5002 -h /tmp -c /tmp/conf"] #-
      readinessProbe: {tcpSocket: {host: 127.0.0.1, port: 5002}, periodSeconds: 1} #-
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
          command: [sleep, "3600"]
          image: 127.0.0.1:5002/web:1 #-
#+           image: busybox:1.36
