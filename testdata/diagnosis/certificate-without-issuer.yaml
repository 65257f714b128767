# An Ingress's Secret should come from a Certificate whose Issuer does not exist.
# expect: MissingIssuer Issuer/ca
# says: Certificate/shop refers to it
# chain: Ingress Secret Certificate Issuer
# simulated: cert-manager does not run
# beforehand: predicted at spec.issuerRef.name
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: shop, annotations: {scenario/role: unmanaged}}
spec: {secretName: shop-tls, issuerRef: {name: ca}}
status:
  conditions: [{type: Ready, status: "False", reason: DoesNotExist, message: "Issuing certificate as Secret does not exist"}] #-
#+   conditions: [{type: Ready, status: "True", reason: Ready, message: "ok"}]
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
