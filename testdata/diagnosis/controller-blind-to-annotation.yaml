# A new Ingress lacks the annotation that a controller gave an older one.
# expect: ControllerNotReconciling Ingress/shop
# says: the annotation example.com/listener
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
metadata: {name: older, annotations: {scenario/role: unmanaged, scenario/annotate: example.com/listener}}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  ingressClassName: $NS
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop} #-
#+ metadata: {name: shop, annotations: {scenario/annotate: example.com/listener}}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  ingressClassName: $NS
