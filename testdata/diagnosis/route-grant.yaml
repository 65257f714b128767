# A route's Service is in a namespace that has not allowed it.
# expect: MissingReferenceGrant Service/web
# says: kind: HTTPRoute
# simulated: no Gateway API controller runs
# beforehand: predicted at spec.rules[0].backendRefs[0].namespace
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
kind: Namespace
metadata: {name: $NS-backend, annotations: {scenario/role: unmanaged}}
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {scenario/role: unmanaged}, namespace: $NS-backend}
spec:
  type: ExternalName
  externalName: web.example.com
  ports: [{name: http, port: 80, targetPort: 8080}]
#+ ---
#+ apiVersion: gateway.networking.k8s.io/v1
#+ kind: ReferenceGrant
#+ metadata: {name: shop, annotations: {scenario/role: unmanaged}, namespace: $NS-backend}
#+ spec:
#+   from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: $NS}]
#+   to: [{group: "", kind: Service}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: edge}]
  rules: [{backendRefs: [{name: web, namespace: $NS-backend, port: 80}]}]
