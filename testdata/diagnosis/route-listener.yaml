# A route names a listener that its Gateway does not have.
# expect: RouteNotAccepted Gateway/edge
# says: no listener "https"
# simulated: no Gateway API controller runs
# beforehand: predicted at spec.parentRefs[0].sectionName
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
spec: {controllerName: example.com/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: $NS
  listeners: [{name: http, port: 80, protocol: HTTP}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: ExternalName
  externalName: web.example.com
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: edge, sectionName: https}] #-
#+   parentRefs: [{name: edge, sectionName: http}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
