# A route's Gateway does not exist.
# expect: MissingGateway Gateway/edge
# says: HTTPRoute/shop refers to it
# field: spec.parentRefs[0].name
# simulated: no Gateway API controller runs
# beforehand: predicted at spec.parentRefs[0].name
#+ ---
#+ apiVersion: gateway.networking.k8s.io/v1
#+ kind: GatewayClass
#+ metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
#+ spec: {controllerName: example.com/gateway}
#+ ---
#+ apiVersion: gateway.networking.k8s.io/v1
#+ kind: Gateway
#+ metadata: {name: edge}
#+ spec:
#+   gatewayClassName: $NS
#+   listeners: [{name: http, port: 80, protocol: HTTP}]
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
  parentRefs: [{name: edge}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
