apiVersion: sync.kuvryn.io/v1alpha1
kind: Repository
metadata:
  name: shop
spec:
  git:
    url: GIT_URL
    revision: main
  pollInterval: 2s
---
apiVersion: sync.kuvryn.io/v1alpha1
kind: Application
metadata:
  name: payments
spec:
  serviceAccountName: deployer
  source:
    repositoryRef:
      name: shop
    path: apps/payments
    render:
      type: yaml
  sync:
    automatic: true
    prune: true
---
apiVersion: sync.kuvryn.io/v1alpha1
kind: Application
metadata:
  name: storefront
spec:
  serviceAccountName: deployer
  source:
    repositoryRef:
      name: shop
    path: apps/storefront/production
    render:
      type: kustomize
  sync:
    automatic: true
    prune: true
---
apiVersion: sync.kuvryn.io/v1alpha1
kind: Application
metadata:
  name: mailer
spec:
  serviceAccountName: deployer
  source:
    repositoryRef:
      name: shop
    path: apps/mailer
    render:
      type: helm
  sync:
    automatic: true
    prune: true
