# A StatefulSet's projected volume names a ConfigMap that does not exist.
# expect: MissingConfigMap ConfigMap/settings
# says: volume "all"
# chain: StatefulSet Pod ConfigMap
# beforehand: predicted at spec.template.spec.volumes[name=all].projected.sources[0].configMap.name
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      volumes: [{name: all, projected: {sources: [{configMap: {name: settings}}]}}]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          volumeMounts: [{name: all, mountPath: /all}]
#+ ---
#+ apiVersion: v1
#+ kind: ConfigMap
#+ metadata: {name: settings}
#+ data: {mode: fast}
