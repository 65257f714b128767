# A finalizer holds a deleted object.
# expect: StuckFinalizer ConfigMap/held
# says: example.com/cleanup
# beforehand: no, it depends on what a controller does
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: held
  annotations: {scenario/role: deleted}
  finalizers: [example.com/cleanup] #-
