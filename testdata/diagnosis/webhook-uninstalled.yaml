# A webhook's Service is gone. The twin has no webhook.
# expect: MissingService Service/web
# says: does not exist
# beforehand: refused
--- #-
apiVersion: admissionregistration.k8s.io/v1 #-
kind: ValidatingWebhookConfiguration #-
metadata: {name: $NS, annotations: {scenario/role: unmanaged}} #-
webhooks: #-
  - name: $NS.example.com #-
    admissionReviewVersions: [v1] #-
    sideEffects: None #-
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}} #-
    objectSelector: {matchLabels: {app: shop}} #-
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}] #-
    clientConfig: {service: {namespace: $NS, name: web, port: 80}} #-
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, annotations: {scenario/role: desired}, labels: {app: shop}}
data: {mode: fast}
