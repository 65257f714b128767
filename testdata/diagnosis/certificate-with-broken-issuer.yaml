# A Pod's Secret should come from a Certificate whose Issuer cannot register.
# expect: NotReady Issuer/ca
# says: ErrRegisterACMEAccount
# chain: Deployment ReplicaSet Pod Secret Certificate Issuer
# simulated: cert-manager does not run
# beforehand: no, it depends on what a controller does
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: ca, annotations: {scenario/role: unmanaged}}
spec: {acme: {email: ops@example.com}}
status:
  conditions: [{type: Ready, status: "False", reason: ErrRegisterACMEAccount, message: "Failed to register ACME account"}] #-
#+   conditions: [{type: Ready, status: "True", reason: Ready, message: "ok"}]
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: shop}
spec: {secretName: shop-tls, issuerRef: {name: ca}}
status:
  conditions: [{type: Ready, status: "False", reason: DoesNotExist, message: "Issuing certificate as Secret does not exist"}] #-
#+   conditions: [{type: Ready, status: "True", reason: Ready, message: "ok"}]
#+ ---
#+ apiVersion: v1
#+ kind: Secret
#+ metadata: {name: shop-tls}
#+ stringData: {password: hunter2-hunter2}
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
          envFrom: [{secretRef: {name: shop-tls}}]
