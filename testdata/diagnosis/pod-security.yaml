# The namespace forbids a capability that the Pods ask for.
# expect: FailedCreate Namespace/$NS
# says: baseline
# says: NET_ADMIN
# field: spec.template.spec.containers[name=app].securityContext
# beforehand: predicted at spec.template.spec.containers[name=app].securityContext
---
apiVersion: v1
kind: Namespace
metadata: {name: $NS, annotations: {scenario/role: unmanaged}, labels: {pod-security.kubernetes.io/enforce: baseline}}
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
          securityContext: {capabilities: {add: [NET_ADMIN]}} #-
