# The only selected node has a taint.
# expect: Unschedulable Pod/web-*
# says: Pod: it does not tolerate the taint gpu=true
# simulated: the Node has no kubelet
# beforehand: warned with do not tolerate the taint gpu=true
--- #-
apiVersion: v1 #-
kind: Node #-
metadata: {name: $NS, annotations: {scenario/role: unmanaged}, labels: {pool: $NS}} #-
spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]} #-
status: #-
  allocatable: {pods: "10", cpu: "1", memory: 1Gi} #-
  conditions: [{type: Ready, status: "True"}] #-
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
      nodeSelector: {pool: $NS} #-
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
