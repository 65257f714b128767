# The container needs more memory than its limit.
# expect: OOMKilled Pod/web-*
# says: limit of 24Mi
# field: spec.template.spec.containers[name=app].resources.limits.memory
# steady: yes
# beforehand: no, it depends on what a program does when it runs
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
          command: [sh, -c, "sleep 1; dd if=/dev/zero of=/dev/null bs=64M count=1 && sleep 3600"]
          resources: {limits: {memory: 24Mi}} #-
#+           resources: {limits: {memory: 128Mi}}
