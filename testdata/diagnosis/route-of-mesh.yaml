# A route of a service mesh has a misspelt Service as its parent, whose group it calls core.
# expect: MissingService Service/wep
# simulated: no mesh runs
# beforehand: predicted at spec.parentRefs[0].name
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{group: core, kind: Service, name: wep, port: 80}] #-
#+   parentRefs: [{group: core, kind: Service, name: web, port: 80}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
