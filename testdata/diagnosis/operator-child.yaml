# A custom resource owns another, whose ReplicaSet lacks a Secret.
# expect: MissingSecret Secret/db
# chain: Database Queue ReplicaSet Pod Secret
# simulated: no operator runs
# beforehand: no, it depends on what a controller does
---
apiVersion: example.com/v1
kind: Database
metadata: {name: main}
status: {phase: Creating} #-
#+ status: {phase: Ready}
---
apiVersion: example.com/v1
kind: Queue
metadata: {name: main, annotations: {scenario/role: unmanaged}, ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: main, uid: $UID}]}
status: {phase: Pending} #-
#+ status: {phase: Ready}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: main, annotations: {scenario/role: unmanaged}, ownerReferences: [{apiVersion: example.com/v1, kind: Queue, name: main, uid: $UID}]}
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
          envFrom: [{secretRef: {name: db}}] #-
