# The template is repaired, but the old Pod never becomes ready to be replaced.
# expect: StatefulSetStuck Pod/db-0
# says: kubectl delete pod db-0
# beforehand: no, it depends on whether the old Pod recovers
--- #-
apiVersion: apps/v1 #-
kind: StatefulSet #-
metadata: {name: db, annotations: {scenario/until: currentReplicas}} #-
spec: #-
  selector: {matchLabels: {app: db}} #-
  template: #-
    metadata: {labels: {app: db}} #-
    spec: #-
      terminationGracePeriodSeconds: 0 #-
      containers: #-
        - name: app #-
          command: [sleep, "3600"] #-
          image: localhost/db:1 #-
          imagePullPolicy: Never #-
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
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
