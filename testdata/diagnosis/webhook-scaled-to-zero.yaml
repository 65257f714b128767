# A webhook's server is scaled to zero. The twin has no webhook.
# expect: NoReadyEndpoints Service/web
# says: Deployment/web runs no Pods
# beforehand: refused
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {scenario/role: unmanaged}}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {scenario/role: unmanaged}}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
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
