# A Pod still uses a deleted claim.
# expect: StuckFinalizer PersistentVolumeClaim/data
# says: Pod/web still uses it
# beforehand: no, it depends on a deletion that no plan makes
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  claimRef: {namespace: $NS, name: data}
  hostPath: {path: /run/$NS, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {scenario/role: deleted}}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  storageClassName: ""
--- #-
apiVersion: v1 #-
kind: Pod #-
metadata: {name: web, annotations: {scenario/role: unmanaged, scenario/until: Ready}} #-
spec: #-
  terminationGracePeriodSeconds: 0 #-
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}] #-
  containers: #-
    - name: app #-
      image: busybox:1.36 #-
      command: [sleep, "3600"] #-
      volumeMounts: [{name: data, mountPath: /data}] #-
