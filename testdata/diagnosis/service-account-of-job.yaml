# A Job's Pods name a service account that does not exist, which only an Event tells.
# expect: MissingServiceAccount ServiceAccount/runner
# says: does not exist
# chain: Job ServiceAccount
# beforehand: predicted at spec.template.spec.serviceAccountName
#+ ---
#+ apiVersion: v1
#+ kind: ServiceAccount
#+ metadata: {name: runner}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  backoffLimit: 0
  template:
    spec:
      terminationGracePeriodSeconds: 0
      restartPolicy: Never
      serviceAccountName: runner
      containers:
        - name: app
          image: busybox:1.36
          command: ["true"]
