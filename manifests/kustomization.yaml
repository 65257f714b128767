# What `ksync install` applies. In an overlay, replace the image localhost/ksync with yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - roles.yaml
  - namespace.yaml
  - controller.yaml
