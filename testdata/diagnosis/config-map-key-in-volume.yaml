# A volume picks a key that the ConfigMap lacks.
# expect: CreateContainerConfigError ConfigMap/settings
# says: no key "app.conf"
# says: that it has: mode
# beforehand: predicted at spec.template.spec.volumes[name=conf].configMap.items[0].key
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {mode: fast}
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
      volumes: [{name: conf, configMap: {name: settings, items: [{key: app.conf, path: a}]}}] #-
#+       volumes: [{name: conf, configMap: {name: settings, items: [{key: mode, path: a}]}}]
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          volumeMounts: [{name: conf, mountPath: /conf}]
