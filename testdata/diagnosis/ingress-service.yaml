# An Ingress's Service does not exist. The twin's is an ExternalName, and no load balancer gives an address.
# expect: MissingService Service/web
# says: Ingress/shop refers to it
# field: spec.rules[0].http.paths[0].backend.service.name
# beforehand: predicted at spec.rules[0].http.paths[0].backend.service.name
#+ ---
#+ apiVersion: v1
#+ kind: Service
#+ metadata: {name: web}
#+ spec:
#+   type: ExternalName
#+   externalName: web.example.com
#+   ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
