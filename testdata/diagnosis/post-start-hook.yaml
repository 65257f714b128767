# The postStart hook fails.
# expect: PostStartHookFailed Pod/web-*
# says: postStart
# steady: yes
# beforehand: no, it depends on what a program does when it runs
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
      containers:
        - name: app
          image: busybox:1.36
          command: [sleep, "3600"]
          lifecycle: {postStart: {exec: {command: ["false"]}}} #-
#+           lifecycle: {postStart: {exec: {command: ["true"]}}}
