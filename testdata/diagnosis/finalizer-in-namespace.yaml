# A finalizer on its content holds a deleted namespace.
# expect: StuckFinalizer ConfigMap/held
# says: example.com/cleanup
# chain: Namespace ConfigMap
# beforehand: no, it depends on a deletion that no plan makes
---
apiVersion: v1
kind: Namespace
metadata: {name: $NS-old, annotations: {scenario/role: deleted}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: held
  annotations: {scenario/role: unmanaged}
  namespace: $NS-old
  finalizers: [example.com/cleanup] #-
