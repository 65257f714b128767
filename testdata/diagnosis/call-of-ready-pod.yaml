# A ready Pod keeps failing to reach a Service that does not exist.
# searched: cause
# expect: MissingService Service/cache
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
          command: [sh, -c, "for i in 1 2 3; do echo 'lookup cache: no such host'; done; sleep 3600"] #-
#+           command: [sleep, "3600"]
          env: [{name: CACHE_HOST, value: cache}] #-
