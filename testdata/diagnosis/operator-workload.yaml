# A custom resource is not ready because the workload that it owns lacks a Secret.
# expect: MissingSecret Secret/db
# says: does not exist
# chain: Database StatefulSet Pod Secret
# simulated: no operator runs
# beforehand: no, it depends on what a controller does
---
apiVersion: example.com/v1
kind: Database
metadata: {name: main}
spec: {size: 1}
status:
  conditions: [{type: Ready, status: "False", reason: Provisioning, message: "waiting for Pods"}] #-
#+   conditions: [{type: Ready, status: "True", reason: Ready, message: "ok"}]
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: db}
#+ stringData: {password: hunter2-hunter2}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: main, annotations: {scenario/role: unmanaged}, ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: main, uid: $UID}]}
spec:
  selector: {matchLabels: {app: main}}
  template:
    metadata: {labels: {app: main}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          envFrom: [{secretRef: {name: db}}]
