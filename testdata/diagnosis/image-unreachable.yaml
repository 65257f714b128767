# Nothing answers at the registry of a DaemonSet's image.
# expect: ImagePullBackOff Pod/agent-*
# says: 127.0.0.1:5009 is unreachable
# chain: DaemonSet Pod
# steady: yes
# beforehand: no, it depends on what the registry answers
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {kubernetes.io/hostname: node}
      containers:
        - name: app
          command: [sleep, "3600"]
          image: 127.0.0.1:5009/agent:1 #-
#+           image: busybox:1.36
