# Nothing runs the provisioner of a claim's class.
# expect: ClaimPending PersistentVolumeClaim/data
# says: "disk.example.com" has not created a volume
# beforehand: no, it depends on what a controller does
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
provisioner: disk.example.com
#+ ---
#+ apiVersion: v1
#+ kind: PersistentVolume
#+ metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
#+ spec:
#+   storageClassName: $NS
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
  storageClassName: $NS
