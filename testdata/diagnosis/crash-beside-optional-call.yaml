# A program says that it goes on without a Service, and then crashes for a reason of its own.
# expect: CrashLoopBackOff Pod/web-*
# intended: MissingService
# simulated: the cluster has no DNS, so the program prints its error itself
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
          env: [{name: CACHE_HOST, value: cache}]
          command: [sh, -c, "echo 'lookup cache: no such host, continuing without it'; $0"]
          args: [exit 3] #-
#+           args: [sleep 3600]
