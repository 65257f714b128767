# A DaemonSet's Pod is on a node that is not ready.
# expect: NodeNotReady Node/$NS
# says: container runtime is down
# chain: DaemonSet Pod Node
# simulated: the Node has no kubelet
# beforehand: no, it depends on what is on a node, or happens to it
--- #-
apiVersion: v1 #-
kind: Node #-
metadata: {name: $NS, annotations: {scenario/role: unmanaged}, labels: {pool: $NS}} #-
status: #-
  allocatable: {pods: "10", cpu: "1", memory: 1Gi} #-
  conditions: [{type: Ready, status: "False", reason: KubeletNotReady, message: container runtime is down}] #-
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      terminationGracePeriodSeconds: 0
      tolerations: [{operator: Exists}]
      nodeSelector: {pool: $NS} #-
#+       nodeSelector: {kubernetes.io/hostname: node}
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
