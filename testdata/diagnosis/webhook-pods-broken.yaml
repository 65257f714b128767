# A webhook cannot be reached because its Pod lacks a Secret. The twin has no webhook.
# expect: MissingSecret Secret/db
# says: failed calling webhook
# chain: ConfigMap ValidatingWebhookConfiguration Service Pod Secret
# beforehand: refused
--- #-
apiVersion: v1 #-
kind: Pod #-
metadata: {name: web, annotations: {scenario/role: unmanaged, scenario/until: containerStatuses}, labels: {app: web}} #-
spec: #-
  terminationGracePeriodSeconds: 0 #-
  volumes: [{name: db, secret: {secretName: db}}] #-
  containers: #-
    - name: app #-
      image: busybox:1.36 #-
      command: [sleep, "3600"] #-
      volumeMounts: [{name: db, mountPath: /db}] #-
--- #-
apiVersion: v1 #-
kind: Service #-
metadata: {name: web, annotations: {scenario/role: unmanaged}} #-
spec: #-
  selector: {app: web} #-
  ports: [{name: http, port: 80, targetPort: 8080}] #-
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
