# A Pod's Secret should come from an ExternalSecret that fails, although its store is ready.
# expect: NotReady ExternalSecret/database
# says: could not get secret data
# simulated: the External Secrets Operator does not run
# beforehand: no, it depends on what a controller does
---
apiVersion: external-secrets.io/v1
kind: SecretStore
metadata: {name: vault, annotations: {scenario/role: unmanaged}}
spec: {provider: {vault: {path: secret}}}
status:
  conditions: [{type: Ready, status: "True", reason: Valid, message: "store validated"}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: database}
spec: {target: {name: db}, secretStoreRef: {kind: SecretStore, name: vault}}
status:
  conditions: [{type: Ready, status: "False", reason: SecretSyncedError, message: "could not get secret data from provider"}] #-
#+   conditions: [{type: Ready, status: "True", reason: Ready, message: "ok"}]
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: db}
#+ stringData: {password: hunter2-hunter2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          envFrom: [{secretRef: {name: db}}]
