# An Ingress's class does not exist.
# expect: MissingIngressClass IngressClass/$NS
# says: does not exist
# beforehand: predicted at spec.ingressClassName
#+ ---
#+ apiVersion: networking.k8s.io/v1
#+ kind: IngressClass
#+ metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
#+ spec: {controller: example.com/ingress}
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
metadata: {name: shop}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  ingressClassName: $NS
