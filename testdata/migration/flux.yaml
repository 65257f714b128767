apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: platform
  namespace: flux-system
  finalizers: [finalizers.fluxcd.io]
spec:
  url: ssh://git@git.example.com/team/platform
  interval: 5m
  timeout: 60s
  ref: {branch: main, tag: v2}
  secretRef: {name: deploy-key}
  verify: {mode: HEAD, secretRef: {name: signers}}
  ignore: /docs
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web, namespace: shop}
spec:
  interval: 10m
  timeout: 3m
  path: ./apps/web
  prune: true
  force: false
  targetNamespace: storefront
  serviceAccountName: reconciler
  sourceRef: {kind: GitRepository, name: platform, namespace: flux-system}
  decryption: {provider: sops, secretRef: {name: age-keys}}
  dependsOn: [{name: infrastructure, namespace: flux-system}]
  postBuild:
    substitute: {region: eu}
  patches:
  - {patch: "[]", target: {kind: Deployment}}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: flux-system}
spec:
  type: oci
  url: oci://registry.example.com/charts
  interval: 1h
  secretRef: {name: registry-login}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: shop}
spec:
  interval: 10m
  targetNamespace: storefront
  maxHistory: 3
  chart:
    spec:
      chart: web
      version: ">=1.0.0"
      reconcileStrategy: ChartVersion
      sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}
  install: {createNamespace: true, remediation: {retries: 3}}
  values: {replicas: 2}
  valuesFrom:
  - {kind: ConfigMap, name: web-values, valuesKey: prod.yaml, optional: true}
  - {kind: Secret, name: web-tls, valuesKey: crt, targetPath: tls.crt}
  driftDetection:
    mode: enabled
    ignore:
    - {paths: [/spec/replicas], target: {kind: Deployment}}
    - {paths: [/spec], target: {labelSelector: tuned=true}}
status:
  history:
  - {chartVersion: 1.4.2}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: mailer, namespace: shop}
spec:
  interval: 10m
  suspend: true
  dependsOn: [{name: web}]
  chart:
    spec:
      chart: ./charts/mailer
      valuesFiles: [./charts/mailer/values.yaml, ./envs/prod.yaml]
      sourceRef: {kind: GitRepository, name: platform, namespace: flux-system}
