# A proxy keeps running after the work of a Job is done.
# expect: SidecarKeepsRunning Pod/report-*
# says: initContainers
# beforehand: warned with keep the Job from ending
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - {name: work, image: "busybox:1.36", command: ["true"]}
#+       initContainers:
        - name: istio-proxy
          image: busybox:1.36
          command: [sleep, "3600"]
#+           restartPolicy: Always
