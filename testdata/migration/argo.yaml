apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: storefront
  namespace: argocd
  labels: {team: shop, app.kubernetes.io/instance: root}
  annotations: {notifications.argoproj.io/subscribe.on-sync-failed.slack: shop}
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: shop
  revisionHistoryLimit: 5
  source:
    repoURL: https://git.example.com/team/platform.git
    targetRevision: main
    path: ./apps/storefront/
    kustomize:
      images: [storefront:2]
      namePrefix: eu-
  destination: {server: https://kubernetes.default.svc, namespace: shop}
  ignoreDifferences:
  - {kind: Service, jsonPointers: [/spec/clusterIP]}
  - {group: "*", kind: Deployment, name: web, jsonPointers: [/spec/replicas], jqPathExpressions: [.spec.paused]}
  - {group: "*.example.com", kind: Widget, jsonPointers: [/spec/size]}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true, Replace=true]
    retry: {limit: 2, backoff: {duration: 10s}}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: mailer, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/team/platform.git
    targetRevision: HEAD
    path: charts/mailer
    helm:
      releaseName: mail
      valueFiles: [values-prod.yaml, ../common.yaml, /envs/eu.yaml, envs/*.yaml]
      values: |
        image: {tag: old, name: mailer}
      parameters:
      - {name: image.tag, value: "1234", forceString: true}
      - {name: revision, value: $ARGOCD_APP_REVISION}
      skipCrds: true
  destination: {name: production, namespace: mail}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: cache, namespace: argocd}
spec:
  project: default
  sources:
  - {repoURL: "git@git.example.com:ops/platform.git", targetRevision: stable, ref: values}
  - repoURL: registry.example.com/charts
    chart: cache
    targetRevision: 2.*
    helm:
      valueFiles: [$values/cache.yaml, values-small.yaml]
      valuesObject: {replicas: 2}
      values: "replicas: 3"
  destination: {name: in-cluster, namespace: shop}
  syncPolicy: {automated: {}}
status:
  history:
  - {id: 1, deployedAt: "2025-01-01T00:00:00Z", revisions: [0a1b2c3, 2.4.1]}
