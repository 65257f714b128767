//! The reasons of verdicts and causes. A reference to any other kind that does not exist is `Missing<Kind>`.

macro_rules! reasons {
    ($($name:ident = $text:literal,)*) => {
        $(pub const $name: &str = $text;)*

        /// Every reason above, so that the manual can be checked against them.
        pub const ALL: &[&str] = &[$($text),*];
    };
}

reasons! {
    // Verdicts.
    ROLLOUT_PENDING = "RolloutPending",
    ROLLOUT_IN_PROGRESS = "RolloutInProgress",
    PODS_OUTDATED = "PodsOutdated",
    REPLICAS_UNAVAILABLE = "ReplicasUnavailable",
    POD_NOT_READY = "PodNotReady",
    JOB_RUNNING = "JobRunning",
    NOT_READY = "NotReady",
    TERMINATING = "Terminating",
    HEALTH_CHECK = "HealthCheck",
    HEALTH_CHECK_ERROR = "HealthCheckError",

    // References.
    CREATE_CONTAINER_CONFIG_ERROR = "CreateContainerConfigError",

    // Containers.
    IMAGE_PULL_BACK_OFF = "ImagePullBackOff",
    INVALID_IMAGE_NAME = "InvalidImageName",
    ERR_IMAGE_NEVER_PULL = "ErrImageNeverPull",
    CRASH_LOOP_BACK_OFF = "CrashLoopBackOff",
    OOM_KILLED = "OOMKilled",
    CONTAINER_FAILED = "ContainerFailed",
    RUN_CONTAINER_ERROR = "RunContainerError",
    READINESS_PROBE_FAILED = "ReadinessProbeFailed",
    LIVENESS_PROBE_FAILED = "LivenessProbeFailed",
    STARTUP_PROBE_FAILED = "StartupProbeFailed",
    POST_START_HOOK_FAILED = "PostStartHookFailed",
    INIT_CONTAINER_STUCK = "InitContainerStuck",
    SIDECAR_KEEPS_RUNNING = "SidecarKeepsRunning",
    PORT_CONFLICT = "PortConflict",
    ACCESS_DENIED = "AccessDenied",

    // Pods and workloads.
    UNSCHEDULABLE = "Unschedulable",
    SCHEDULING_GATED = "SchedulingGated",
    READINESS_GATE_PENDING = "ReadinessGatePending",
    FAILED_MOUNT = "FailedMount",
    FAILED_CREATE_POD_SANDBOX = "FailedCreatePodSandBox",
    CLAIM_PENDING = "ClaimPending",
    CLAIM_LOST = "ClaimLost",
    VOLUME_NODE_CONFLICT = "VolumeNodeConflict",
    POD_FAILED = "PodFailed",
    EVICTED = "Evicted",
    JOB_FAILED = "JobFailed",
    FAILED_CREATE = "FailedCreate",
    PROGRESS_DEADLINE_EXCEEDED = "ProgressDeadlineExceeded",
    STATEFUL_SET_STUCK = "StatefulSetStuck",
    NODE_NOT_READY = "NodeNotReady",
    RESOURCE_REQUEST_MISSING = "ResourceRequestMissing",
    METRICS_UNAVAILABLE = "MetricsUnavailable",

    // Traffic.
    NO_READY_ENDPOINTS = "NoReadyEndpoints",
    PORT_NOT_FOUND = "PortNotFound",
    ROUTE_NOT_ACCEPTED = "RouteNotAccepted",
    NAME_NOT_RESOLVABLE = "NameNotResolvable",
    BLOCKED_BY_NETWORK_POLICY = "BlockedByNetworkPolicy",
    SERVICE_NOT_HEADLESS = "ServiceNotHeadless",

    // Controllers and deletion.
    CONTROLLER_NOT_RECONCILING = "ControllerNotReconciling",
    RECONCILE_FAILING = "ReconcileFailing",
    API_SERVICE_UNAVAILABLE = "APIServiceUnavailable",
    STUCK_FINALIZER = "StuckFinalizer",

    // Only warnings.
    DUPLICATE_VARIABLE = "DuplicateVariable",
    SELECTS_OTHER_WORKLOAD = "SelectsOtherWorkload",
    LOAD_BALANCER_PENDING = "LoadBalancerPending",
    POLICY_MATCHES_NOTHING = "PolicyMatchesNothing",
    DISRUPTIONS_BLOCKED = "DisruptionsBlocked",
    RUNS_PILE_UP = "RunsPileUp",
    REPEATED_ERROR = "RepeatedError",
    // The Event that reports a prediction.
    PREDICTED = "Predicted",
}

pub(crate) fn missing(kind: &str) -> String {
    format!("Missing{kind}")
}
