# A NetworkPolicy limits egress, and forgets DNS.
# searched: warning
# expect: BlockedByNetworkPolicy NetworkPolicy/egress
# says: port 53
# beforehand: warned with the cluster's DNS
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
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: egress}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
#+     - ports: [{port: 53, protocol: UDP}]
