# A Pod's Secret should come from a SealedSecret that cannot be opened.
# expect: NotReady SealedSecret/db
# says: no key could decrypt
# simulated: the Sealed Secrets controller does not run
# beforehand: no, it depends on what a controller does
---
apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata: {name: db}
spec: {encryptedData: {password: AgBy3i4O}}
status:
  conditions: [{type: Synced, status: "False", message: no key could decrypt secret (password)}] #-
#+   conditions: [{type: Synced, status: "True"}]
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
