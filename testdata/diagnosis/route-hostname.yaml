# A Gateway reports that a route's hostname fits no listener.
# expect: RouteNotAccepted HTTPRoute/shop
# says: NoMatchingListenerHostname
# simulated: no Gateway API controller runs
# beforehand: no, it depends on what a controller does
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
spec: {controllerName: example.com/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: $NS}
spec: {gatewayClassName: $NS, listeners: [{name: http, port: 80, protocol: HTTP}]}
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
  parentRefs: [{name: $NS}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
status:
  parents:
    - parentRef: {name: $NS}
      conditions: [{type: Accepted, status: "False", reason: NoMatchingListenerHostname, message: no hostname matches}] #-
#+       conditions: [{type: Accepted, status: "True", reason: Accepted}]
