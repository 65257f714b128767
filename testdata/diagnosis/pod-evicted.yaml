# A Pod was evicted.
# expect: Evicted Pod/web
# says: exceeds the limit
# simulated: the kubelet measures volumes only once a minute
# beforehand: no, it depends on what is on a node, or happens to it
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  terminationGracePeriodSeconds: 0
  restartPolicy: Never
  schedulerName: none #-
  containers:
    - name: app
      image: busybox:1.36
      command: [sleep, "3600"]
status: {phase: Failed, reason: Evicted, message: 'Usage of EmptyDir volume "tmp" exceeds the limit "1Mi". '} #-
