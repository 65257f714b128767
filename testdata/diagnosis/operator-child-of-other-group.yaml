# A custom resource owns one of another operator, which has failed.
# expect: NotReady Bucket/main
# chain: Database Bucket
# says: the region is unknown
# simulated: no operator runs
# beforehand: no, it depends on what a controller does
---
apiVersion: example.com/v1
kind: Database
metadata: {name: main}
status: {phase: Creating} #-
#+ status: {phase: Ready}
---
apiVersion: storage.example.org/v1
kind: Bucket
metadata: {name: main, annotations: {scenario/role: unmanaged}, ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: main, uid: $UID}]}
status: {phase: Failed, message: the region is unknown} #-
#+ status: {phase: Ready}
