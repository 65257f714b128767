# A Pod has failed, with no reason of its own and no container that says why.
# expect: PodFailed Pod/web
# says: node no longer exists
# simulated: the garbage collector deletes such a Pod right after it has written this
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
status: #-
  phase: Failed #-
  conditions: #-
    - {type: DisruptionTarget, status: "True", reason: DeletionByPodGC, message: "PodGC: node no longer exists"} #-
