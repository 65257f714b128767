# A custom resource's status stays behind its spec, although an older one's is current.
# expect: ControllerNotReconciling Queue/jobs
# says: its latest change
# simulated: no operator runs
# beforehand: no, it depends on what a controller does
---
apiVersion: example.com/v1
kind: Queue
metadata: {name: older, annotations: {scenario/role: unmanaged}}
spec: {size: 1}
status: {observedGeneration: 1}
---
apiVersion: example.com/v1
kind: Queue
metadata: {name: jobs}
spec: {size: 1}
status: {observedGeneration: 1}
---
apiVersion: example.com/v1
kind: Queue
metadata: {name: jobs}
spec: {size: 2}
#+ status: {observedGeneration: 2}
