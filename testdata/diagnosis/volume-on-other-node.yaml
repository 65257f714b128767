# A volume can be used only in a zone that has no node.
# expect: VolumeNodeConflict PersistentVolume/scenario-*
# field: spec.nodeAffinity
# beforehand: no, the volume is chosen when the claim is bound
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: $NS, annotations: {scenario/role: unmanaged}}
spec:
  storageClassName: $NS
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Mi}
  hostPath: {path: /tmp}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [far]}]}]}} #-
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {scenario/until: capacity}}
spec: {storageClassName: $NS, volumeName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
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
