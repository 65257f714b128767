# A Pod's claim names a StorageClass that does not exist. The twin's volume binds by the class's name alone.
# expect: MissingStorageClass StorageClass/fast
# says: PersistentVolumeClaim/data refers to it
# field: spec.storageClassName
# chain: Deployment ReplicaSet Pod PersistentVolumeClaim StorageClass
# beforehand: predicted at spec.storageClassName
#+ ---
#+ apiVersion: v1
#+ kind: PersistentVolume
#+ metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
#+ spec:
#+   storageClassName: fast
#+   accessModes: [ReadWriteOnce]
#+   capacity: {storage: 1Gi}
#+   claimRef: {namespace: $NS, name: data}
#+   hostPath: {path: /run/$NS, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  storageClassName: fast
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
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          volumeMounts: [{name: data, mountPath: /data}]
