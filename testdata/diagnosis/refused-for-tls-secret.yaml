# Admission denies an Ingress because its TLS Secret is gone.
# expect: MissingSecret Secret/shop-tls
# says: cannot be applied
# chain: Ingress Secret
# simulated: an admission policy stands in for an ingress controller's webhook
# beforehand: refused
--- #-
apiVersion: admissionregistration.k8s.io/v1 #-
kind: ValidatingAdmissionPolicy #-
metadata: {name: $NS, annotations: {scenario/role: unmanaged}} #-
spec: #-
  matchConstraints: #-
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}} #-
    resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}] #-
  validations: [{expression: "false", message: "error obtaining X.509 certificate"}] #-
--- #-
apiVersion: admissionregistration.k8s.io/v1 #-
kind: ValidatingAdmissionPolicyBinding #-
metadata: {name: $NS, annotations: {scenario/role: unmanaged}} #-
spec: {policyName: $NS, validationActions: [Deny]} #-
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: shop-tls}
#+ stringData: {password: hunter2-hunter2}
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {scenario/role: unmanaged}}
spec:
  type: ExternalName
  externalName: web.example.com
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {scenario/role: desired}}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  tls: [{secretName: shop-tls}]
