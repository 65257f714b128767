# A program looks for its cache on localhost, as it does on a developer's machine.
# expect: PortNotFound Pod/web-*
# says: Give the program the host cache
# field: spec.template.spec.containers[name=app].env[name=CACHE_HOST].value
# beforehand: no, it depends on what a program does when it runs
---
apiVersion: v1
kind: Service
metadata: {name: cache}
spec:
  ports: [{port: 6379}]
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
          command: [sh, -c, 'test $CACHE_HOST = cache || { echo "connect to $CACHE_HOST:6379: connection refused"; exit 1; }; sleep 3600']
          env: [{name: CACHE_HOST, value: localhost}] #-
#+           env: [{name: CACHE_HOST, value: cache}]
