# An Ingress's TLS Secret does not exist.
# expect: MissingSecret Secret/shop-tls
# says: does not exist
# field: spec.tls[0].secretName
# beforehand: predicted at spec.tls[0].secretName
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: shop-tls}
#+ stringData: {password: hunter2-hunter2}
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
  tls: [{secretName: shop-tls}]
