//! The reasons of conditions, failures and Events. Those of a diagnosis belong to its rules.

macro_rules! reasons {
    ($($name:ident = $text:literal,)*) => {
        $(pub const $name: &str = $text;)*

        /// Every reason above, so that the manual can be checked against them.
        pub const ALL: &[&str] = &[$($text),*];
    };
}

reasons! {
    // Sources and rendering.
    FETCHED = "Fetched",
    INVALID_URL = "InvalidURL",
    HOST_NOT_ALLOWED = "HostNotAllowed",
    PUSHES_REFUSED = "PushesRefused",
    FETCH_FAILED = "FetchFailed",
    FETCH_PENDING = "FetchPending",
    INVALID_CREDENTIALS = "InvalidCredentials",
    AUTHENTICATION_FAILED = "AuthenticationFailed",
    CACHE_DAMAGED = "CacheDamaged",
    REPOSITORY_NOT_FOUND = "RepositoryNotFound",
    REVISION_NOT_FOUND = "RevisionNotFound",
    AMBIGUOUS_REVISION = "AmbiguousRevision",
    PATH_NOT_FOUND = "PathNotFound",
    PATH_REFUSED = "PathRefused",
    UNTRUSTED_COMMIT = "UntrustedCommit",
    CHART_NOT_FOUND = "ChartNotFound",
    DIGEST_MISMATCH = "DigestMismatch",
    VALUES_NOT_FOUND = "ValuesNotFound",
    DECRYPTION_FAILED = "DecryptionFailed",
    RENDER_FAILED = "RenderFailed",
    RENDERER_MISSING = "RendererMissing",
    RENDERER_UNAVAILABLE = "RendererUnavailable",
    INVALID_MANIFEST = "InvalidManifest",
    INVALID_SPEC = "InvalidSpec",
    DISCOVERY_FAILED = "DiscoveryFailed",
    DISCOVERED = "Discovered",
    PROGRAM_FAILED = "ProgramFailed",

    // Image automation.
    IMAGE_SELECTED = "ImageSelected",
    NO_MATCHING_TAG = "NoMatchingTag",
    IMAGES_UPDATED = "ImagesUpdated",
    PUSH_FAILED = "PushFailed",

    // Planning.
    SERVICE_ACCOUNT_REQUIRED = "ServiceAccountRequired",
    SERVICE_ACCOUNT_NOT_FOUND = "ServiceAccountNotFound",
    FORBIDDEN = "Forbidden",
    UNKNOWN_KIND = "UnknownKind",
    NAMESPACE_NOT_FOUND = "NamespaceNotFound",
    APPLY_REFUSED = "ApplyRefused",
    WEBHOOK_UNAVAILABLE = "WebhookUnavailable",
    SERVER_ERROR = "ServerError",
    CONFLICT = "Conflict",
    SHARED_RESOURCE = "SharedResource",
    IMMUTABLE_FIELD = "ImmutableField",
    PLANNING = "Planning",
    PLAN_WARNING = "PlanWarning",

    // Approvals and dependencies.
    AWAITING_APPROVAL = "AwaitingApproval",
    APPROVED = "Approved",
    APPROVAL_STALE = "ApprovalStale",
    DEPENDENCIES_READY = "DependenciesReady",
    DEPENDENCY_NOT_READY = "DependencyNotReady",
    DEPENDENCY_CYCLE = "DependencyCycle",

    // Rollouts.
    PROGRESSING = "Progressing",
    APPLIED = "Applied",
    PRUNED = "Pruned",
    PRUNE_SKIPPED = "PruneSkipped",
    PRUNE_INVENTORY_INCOMPLETE = "PruneInventoryIncomplete",
    HEALTHY = "Healthy",
    DIAGNOSED = "Diagnosed",
    HEALTH_TIMEOUT = "HealthTimeout",
    HOOK_FAILED = "HookFailed",
    HOOK_STARTED = "HookStarted",
    HOOK_RUNNING = "HookRunning",
    JOB_RESULT_UNKNOWN = "JobResultUnknown",
    RETRYING = "Retrying",
    SUPERSEDED = "Superseded",
    ROLLING_BACK = "RollingBack",
    ROLLED_BACK = "RolledBack",
    ROLLBACK_UNAVAILABLE = "RollbackUnavailable",
    SNAPSHOT_UNAVAILABLE = "SnapshotUnavailable",
    RECOVERED = "Recovered",
    SUSPENDED = "Suspended",
    FROZEN = "Frozen",

    SOAK_FAILED = "SoakFailed",

    // After a rollout.
    FAILED_AFTER_ROLLOUT = "FailedAfterRollout",
    DRIFTED = "Drifted",
    DRIFT_REPAIRED = "DriftRepaired",
    RESTARTED = "Restarted",
    FIELD_FIGHT = "FieldFight",
    REWRITE_LOOP = "RewriteLoop",
    WATCH_STALE = "WatchStale",
    RESOURCE_MISSING = "ResourceMissing",
    API_UNAVAILABLE = "ApiUnavailable",
    DELETION_BLOCKED = "DeletionBlocked",
    NOTIFICATION_FAILED = "NotificationFailed",
    SINKS_READY = "SinksReady",
    COMMIT_STATUS_FAILED = "CommitStatusFailed",

    NOT_CONVERTED = "NotConverted",

    // Fleets.
    CONNECTED = "Connected",
    CLUSTER_NOT_FOUND = "ClusterNotFound",
    CLUSTER_UNREACHABLE = "ClusterUnreachable",
    DESTINATION_CHANGED = "DestinationChanged",
    PROMOTED = "Promoted",
    AWAITING_PROMOTION = "AwaitingPromotion",
    AWAITING_ROLLOUT_STEP = "AwaitingRolloutStep",
    GENERATED = "Generated",
    GENERATOR_FAILED = "GeneratorFailed",
    INVALID_TEMPLATE = "InvalidTemplate",
    ROLLED_OUT = "RolledOut",
    ROLLOUT_STOPPED = "RolloutStopped",
}
