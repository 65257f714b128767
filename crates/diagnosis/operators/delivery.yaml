# Operators that deliver, scale and run workloads. The format is in docs/reference/operators.md.

Argo CD:
  - groups: [argoproj.io]
    kinds: [Application]
    messages: [status.health.message]
    rules:
      - Degraded: status.conditions[type=*Error].message = *
      - Degraded: status.health.status = Degraded
      - Progressing: status.health.status = Progressing|Missing|Unknown
      - Healthy: status.health.status = Healthy|Suspended
  - groups: [argoproj.io]
    kinds: [ApplicationSet]
    rules:
      - Degraded: status.conditions[type=ErrorOccurred] = True
      - Progressing: status.conditions[type=RolloutProgressing] = True
      - Healthy: status.conditions[type=ResourcesUpToDate] = True
  - groups: [argoproj.io]
    kinds: [AppProject]
    nature: Passive

Argo Events:
  - groups: [argoproj.io]
    kinds: [EventBus, EventSource, Sensor]
    rules:
      - Degraded: status.conditions[type=Deployed|Configured|*Provided] = False

Argo Rollouts:
  - groups: [argoproj.io]
    kinds: [Rollout]
    nature: Reports
    messages: [status.message]
    rules:
      - Degraded: status.phase = Degraded
      - Degraded: status.conditions[type=InvalidSpec] = True
      - Degraded: status.conditions[type=Progressing,reason=RolloutAborted|ProgressDeadlineExceeded] = *
      - Degraded: status.abort = true
      # A pause that ends by itself is a part of the rollout. One that waits for a person may last for days.
      - Progressing: status.pauseConditions[].reason = Inconclusive*
      - Progressing: status.pauseConditions[].reason = CanaryPauseStep
          and spec.strategy.canary.steps[status.currentStepIndex].pause.duration = *
      - Progressing: status.pauseConditions[].reason = BlueGreenPause
          and spec.strategy.blueGreen.autoPromotionEnabled != false
      - Healthy: status.pauseConditions = *
      - Healthy: status.phase = Healthy|Paused
      - Progressing: status.phase = Progressing
      # Versions before 1.0 have no phase.
      - Progressing: status.updatedReplicas < spec.replicas
      - Progressing: status.updatedReplicas < status.replicas
      - Progressing: status.availableReplicas < status.updatedReplicas
  - groups: [argoproj.io]
    kinds: [AnalysisRun, Experiment]
    nature: RunsToAnEnd
    messages: [status.message]
    rules:
      - Finished: status.phase = Successful
      - Failed: status.phase = Failed|Error|Inconclusive
  - groups: [argoproj.io]
    kinds: [AnalysisTemplate, ClusterAnalysisTemplate]
    nature: Passive

Argo Workflows:
  - groups: [argoproj.io]
    kinds: [Workflow]
    nature: RunsToAnEnd
    messages: [status.message]
    rules:
      - Finished: status.phase = Succeeded
      - Failed: status.phase = Failed|Error|Cancelled
  - groups: [argoproj.io]
    kinds: [CronWorkflow, WorkflowTemplate, ClusterWorkflowTemplate, WorkflowEventBinding]
    nature: Passive

Flagger:
  - groups: [flagger.app]
    kinds: [Canary]
    nature: Reports
    messages: ["status.conditions[type=Promoted].message"]
    rules:
      - Degraded: status.phase = Failed
      - Healthy: status.phase = Initialized|Succeeded
      - Progressing: status.phase = *
  - groups: [flagger.app]
    nature: Passive

Flux:
  - groups: [source.toolkit.fluxcd.io]
    rules:
      - Inactive: spec.suspend = true
      # A HelmRepository of this type is never reconciled.
      - Inactive: spec.type = oci
      - Degraded: status.conditions[type=FetchFailed|BuildFailed|StorageOperationFailed] = True
  - groups: [notification.toolkit.fluxcd.io]
    kinds: [Alert, Provider]
    nature: Passive

KEDA:
  - groups: [keda.sh]
    kinds: [ScaledObject, ScaledJob]
    rules:
      - Inactive: status.conditions[type=Paused] = True
      - Degraded: status.conditions[type=Ready] = False
      - Degraded: status.conditions[type=Fallback] = True
  - groups: [keda.sh]
    kinds: [TriggerAuthentication, ClusterTriggerAuthentication]
    nature: Passive

Knative:
  - groups: [serving.knative.dev]
    kinds: [Service, Configuration, Revision, Route]
    nature: Reports
    rules:
      # Knative keeps a condition Unknown while it works, and makes it False when it has failed.
      - Degraded: status.conditions[type=Ready] = False

KServe:
  - groups: [serving.kserve.io]
    kinds: [InferenceService]
    nature: Reports
    messages: [status.modelStatus.lastFailureInfo.message]
    rules:
      - Healthy: status.conditions[type=Stopped] = True
      - Degraded: status.modelStatus.transitionStatus = BlockedByFailedLoad|InvalidSpec
      - Progressing: status.modelStatus.transitionStatus = InProgress
  - groups: [serving.kserve.io]
    kinds: [ServingRuntime, ClusterServingRuntime, ClusterStorageContainer]
    nature: Passive

OpenShift:
  - groups: [route.openshift.io]
    kinds: [Route]
    rules:
      # One router that serves it is enough.
      - Healthy: status.ingress[].conditions[type=Admitted] = True
      - Degraded: status.ingress[].conditions[type=Admitted] = False
      - Progressing: status.ingress[].conditions[type=Admitted] = Unknown
  - groups: [apps.openshift.io]
    kinds: [DeploymentConfig]
    nature: Reports
    rules:
      - Degraded: status.conditions[type=Progressing,reason=ProgressDeadlineExceeded] = False
      - Degraded: status.conditions[type=ReplicaFailure] = True
      - Healthy: spec.replicas = 0
      - Progressing: status.conditions[type=Progressing] = Unknown
      - Progressing: status.updatedReplicas < spec.replicas
      - Progressing: status.updatedReplicas < status.replicas
      - Progressing: status.availableReplicas < spec.replicas

Operator Lifecycle Manager:
  - groups: [operators.coreos.com]
    kinds: [Subscription]
    nature: Reports
    rules:
      - Degraded: status.conditions[type=InstallPlanFailed|ResolutionFailed|BundleUnpackFailed] = True
      - Degraded: status.state = UpgradeFailed
      # The installed version keeps running while an upgrade waits for approval.
      - Healthy: status.conditions[type=InstallPlanPending,reason=RequiresApproval] = True and status.installedCSV = *
      - Healthy: status.state = AtLatestKnown|UpgradeAvailable and status.installedCSV = *
      - Progressing: status.conditions[type=InstallPlanPending|InstallPlanMissing|CatalogSourcesUnhealthy] = True
      - Progressing: status.state != AtLatestKnown
      - Healthy: status.state = AtLatestKnown
  - groups: [operators.coreos.com]
    kinds: [ClusterServiceVersion, InstallPlan]
    nature: Reports
    messages: [status.message]
    rules:
      - Degraded: status.phase = Failed
      - Healthy: status.phase = Succeeded|Complete
      - Progressing: status.phase = *
  - groups: [operators.coreos.com]
    kinds: [CatalogSource]
    messages: [status.message]
    rules:
      - Healthy: status.connectionState.lastObservedState = READY|IDLE
      - Progressing: status.connectionState.lastObservedState = *
  - groups: [operators.coreos.com]
    kinds: [OperatorGroup]
    nature: Passive

Spark Operator:
  - groups: [sparkoperator.k8s.io]
    kinds: [SparkApplication]
    nature: RunsToAnEnd
    messages: [status.applicationState.errorMessage]
    rules:
      # One that is always restarted is a service, and has no end to wait for.
      - Healthy: status.applicationState.state = RUNNING and spec.restartPolicy.type = Always
      - Finished: status.applicationState.state = COMPLETED
      - Failed: status.applicationState.state = FAILED
      # These may still be retried.
      - Degraded: status.applicationState.state = SUBMISSION_FAILED|FAILING
  - groups: [sparkoperator.k8s.io]
    kinds: [ScheduledSparkApplication]
    rules:
      - Degraded: status.scheduleState = FailedValidation
      - Healthy: status.scheduleState = Scheduled

Flink Kubernetes Operator:
  - groups: [flink.apache.org]
    kinds: [FlinkDeployment, FlinkSessionJob]
    nature: Reports
    messages: [status.error]
    rules:
      - Degraded: status.lifecycleState = FAILED|ROLLED_BACK
      - Degraded: status.jobManagerDeploymentStatus = ERROR
      - Degraded: status.jobStatus.state = FAILED
      - Healthy: status.lifecycleState = STABLE|SUSPENDED
      - Progressing: status.lifecycleState = *
      # Early versions have no lifecycleState.
      - Healthy: spec.job.state = suspended
      - Healthy: status.jobStatus.state = RUNNING|FINISHED

Tekton:
  - groups: [tekton.dev]
    kinds: [PipelineRun, TaskRun, CustomRun]
    nature: RunsToAnEnd
    rules:
      - Finished: status.conditions[type=Succeeded] = True
      - Failed: status.conditions[type=Succeeded] = False
  - groups: [tekton.dev]
    kinds: [Pipeline, Task, ClusterTask, StepAction]
    nature: Passive
