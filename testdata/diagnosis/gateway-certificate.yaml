# A listener's Secret does not exist.
# expect: MissingSecret Secret/edge-tls
# says: Gateway/edge
# simulated: no Gateway API controller runs
# beforehand: predicted at spec.listeners[name=https].tls.certificateRefs[0].name
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: edge-tls}
#+ stringData: {password: hunter2-hunter2}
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
  listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: edge-tls}]}}]
