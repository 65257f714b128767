# A new Ingress gets no address, although an older one did.
# expect: ControllerNotReconciling Ingress/shop
# says: "example-controller"
# says: an address
# says: Restart
# simulated: no ingress controller runs
# beforehand: no, it depends on what a controller does
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
spec: {controller: example.com/ingress}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: ExternalName
  externalName: web.example.com
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: older, annotations: {scenario/role: unmanaged}}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  ingressClassName: $NS
status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  ingressClassName: $NS
#+ status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}
