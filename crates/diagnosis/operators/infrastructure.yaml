# Operators for cloud resources, clusters and machines. The format is in docs/reference/operators.md.

AWS Controllers for Kubernetes:
  - groups: ["*.services.k8s.aws"]
    nature: Reports
    rules:
      - Degraded: status.conditions[type=ACK.Terminal] = True
      - Progressing: status.conditions[type=ACK.Recoverable] = True
      - Progressing: status.conditions[type=ACK.ResourceSynced] = False|Unknown
      # The other fields of the status are those of the AWS API, whose words mean other things.
      - Healthy: status.conditions[type=ACK.ResourceSynced] = True

Cluster API:
  - groups: [cluster.x-k8s.io]
    kinds: [Cluster, Machine, MachineDeployment, MachinePool]
    nature: Reports
    messages: [status.failureMessage]
    rules:
      - Inactive: spec.paused = true
      - Degraded: status.phase = Failed
      - Degraded: status.conditions[type=Ready,severity=Error] = False
      # An autoscaler may change the size at any time.
      - Healthy: status.phase = Scaling and status.conditions[type=Ready] = True
  - groups: [cluster.x-k8s.io]
    kinds: [MachineHealthCheck]
    rules:
      - Progressing: status.currentHealthy < status.expectedMachines
  - groups: ["*.cluster.x-k8s.io"]
    kinds: ["*Template"]
    nature: Passive

Config Connector:
  - groups: ["*.cnrm.cloud.google.com"]
    rules:
      - Degraded: status.conditions[type=Ready,reason=*Failed|ManagementConflict|DependencyInvalid] = False
      - Progressing: status.conditions[type=Ready] = False|Unknown
      # The other fields of the status are those of the Google Cloud API, whose words mean other things.
      - Healthy: status.conditions[type=Ready] = True

Crossplane and Upbound:
  - groups: [pkg.crossplane.io]
    kinds: [Provider, Configuration, Function]
    nature: Reports
    rules:
      - Progressing: status.conditions[type=Installed] = False|Unknown
      # A package is also unhealthy while its Deployment starts.
      - Progressing: status.conditions[type=Healthy,message=*minimum*] = False
      - Degraded: status.conditions[type=Healthy] = False
      - Progressing: status.conditions[type=Healthy] != True
  - groups: ["*.crossplane.io", "*.upbound.io"]
    kinds: ["*ProviderConfig", "*ProviderConfigUsage", Composition, CompositionRevision, EnvironmentConfig,
      DeploymentRuntimeConfig, ControllerConfig, ImageConfig]
    nature: Passive
  - groups: ["*.crossplane.io", "*.upbound.io"]
    rules:
      - Inactive: status.conditions[type=Synced,reason=ReconcilePaused] = False
      # A reference cannot be resolved until the resource that it names is ready.
      - Progressing: status.conditions[type=Synced,message=*resolve*] = False
      - Degraded: status.conditions[type=Synced|LastAsyncOperation] = False
      - Progressing: status.conditions[type=Ready] != True and spec.forProvider = *

Karpenter:
  - groups: [karpenter.sh, karpenter.k8s.aws]
    kinds: [NodePool, NodeClaim, EC2NodeClass]
    rules:
      - Degraded: status.conditions[type=ValidationSucceeded|Launched] = False

KubeVirt:
  - groups: [kubevirt.io]
    kinds: [VirtualMachine]
    nature: Reports
    messages: ["status.conditions[type=Failure].message", "status.conditions[status=False].message"]
    rules:
      - Degraded: status.printableStatus = Err*|*Error|*BackOff
      - Degraded: status.conditions[type=Failure] = True
      - Inactive: spec.running = false
      - Inactive: spec.runStrategy = Halted
      # One that must always run is also Stopped just before it starts.
      - Progressing: status.printableStatus = Stopped and spec.running = true
      - Progressing: status.printableStatus = Stopped and spec.runStrategy = Always
      - Healthy: status.printableStatus = Stopped|Paused|Migrating
  - groups: [kubevirt.io]
    kinds: [VirtualMachineInstance]
    nature: Reports
    rules:
      - Degraded: status.phase = Failed
      - Healthy: status.phase = Succeeded
      - Healthy: status.conditions[type=Paused] = True

KubeVirt CDI:
  - groups: [cdi.kubevirt.io]
    kinds: [DataVolume]
    nature: Reports
    messages: ["status.conditions[type=Running].message"]
    rules:
      - Degraded: status.phase = Failed
      # These wait for a consumer or an upload, which may come much later.
      - Healthy: status.phase = Succeeded|WaitForFirstConsumer|PendingPopulation|UploadReady|Paused
      - Degraded: status.conditions[type=Running,reason=*Error*|*Failed|*BackOff] = False
      - Progressing: status.phase = *
