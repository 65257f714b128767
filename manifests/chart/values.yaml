# docs/guides/install.md explains each value.
image:
  # The name that `cargo xtask image` gives. No registry serves it.
  repository: localhost/ksync
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 1
resources:
  requests: {cpu: 100m, memory: 256Mi}
  # One run of Helm or Kustomize may take 1 GiB.
  limits: {memory: 2Gi}
# The cache is trimmed to 10 GiB, and fetches under way come on top.
tmpSizeLimit: 16Gi

defaultServiceAccount: ""
driftResyncInterval: 5m
# Where Repositories, charts and sinks may point. Add your private hosts, as in [public, git.internal.example].
allowedHosts: [public]
# Render plugins, credential helpers and sops that tenants may use. Bring their files in the image or in extraVolumes.
programs: []
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

metrics:
  enabled: true
  perApplication: true
  serviceMonitor:
    enabled: false
    labels: {}
webhook:
  enabled: true

# docs/guides/shared-console.md explains these.
console:
  enabled: false
  replicas: 1
  # Where people open it. Notifications and commit statuses link there.
  url: ""
  oidc:
    issuerURL: ""
    clientID: ""
    # A Secret with the key client-secret. A public client has none.
    secretName: ""
  # Whom the console may impersonate, with their prefix. An empty list sets no limit.
  allowedUsers: []
  allowedGroups: []
  # A Secret of yours with the key session-key. Without one, the chart makes it.
  sessionKeySecret: ""
  ingress:
    enabled: false
    className: ""
    tlsSecret: ""
    annotations: {}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraEnv: []

crds:
  install: true
roles:
  install: true

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
