# A claim that waited for a consumer has one, and no volume. In the twin it still waits, which is sound.
# expect: ClaimPending PersistentVolumeClaim/data
# says: has a consumer
# beforehand: predicted at spec.storageClassName
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  storageClassName: $NS
--- #-
apiVersion: apps/v1 #-
kind: Deployment #-
metadata: {name: web} #-
spec: #-
  selector: {matchLabels: {app: web}} #-
  template: #-
    metadata: {labels: {app: web}} #-
    spec: #-
      terminationGracePeriodSeconds: 0 #-
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}] #-
      containers: #-
        - name: app #-
          image: busybox:1.36 #-
          command: [sleep, "3600"] #-
          volumeMounts: [{name: data, mountPath: /data}] #-
