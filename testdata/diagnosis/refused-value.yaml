# The API server refuses a value.
# expect: ApplyRefused Service/web
# says: between 1 and 65535
# field: spec.ports[0].port
# beforehand: refused
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {scenario/role: desired}}
spec:
  ports: [{port: 70000, targetPort: 80}] #-
#+   ports: [{port: 7000, targetPort: 80}]
