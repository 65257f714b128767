# A Service selects nothing at all. The twin has no selector, which is sound.
# expect: NoReadyEndpoints Service/web
# says: matches no Pod
# beforehand: predicted at spec.selector
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web} #-
  ports: [{name: http, port: 80, targetPort: 8080}]
