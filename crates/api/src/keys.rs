//! The names that ksync writes on objects, and those that users write for it.

/// The server-side apply manager of every managed field.
pub const FIELD_MANAGER: &str = "kuvryn-sync";

/// Label on managed objects and Revisions: the Application's name.
pub const APPLICATION: &str = "sync.kuvryn.io/application";
/// Label on managed objects: the Application's namespace.
pub const APPLICATION_NAMESPACE: &str = "sync.kuvryn.io/application-namespace";
/// Label on managed objects in a remote cluster: the installation of ksync that manages them.
pub const INSTALLATION: &str = "sync.kuvryn.io/installation";
/// Annotation on what a parent or a switch has converted: the resource of Argo CD or Flux that it stands for.
pub const CONVERTED_FROM: &str = "sync.kuvryn.io/converted-from";
/// Annotation on a managed object: the tool whose annotations count on it.
pub const DIALECT: &str = "sync.kuvryn.io/dialect";
/// Annotation on an ImagePolicy: another NAMESPACE:NAME by which markers name it.
pub const MARKER: &str = "sync.kuvryn.io/marker";
/// Annotation on a RemoteCluster: the name that the cluster had in Argo CD.
pub const ARGO_NAME: &str = "sync.kuvryn.io/argocd-name";
/// Label on generated Applications: their ApplicationSet.
pub const APPLICATION_SET: &str = "sync.kuvryn.io/application-set";
/// Annotation on generated Applications: their generator, and the keys that the template has set.
pub const GENERATED: &str = "sync.kuvryn.io/generated";
/// Annotation on the Applications of a set with a rollout: the one Revision that may begin. Empty if none may.
pub const RELEASED_REVISION: &str = "sync.kuvryn.io/released-revision";
/// Finalizer on ApplicationSets whose Applications are deleted with them.
pub const SET_FINALIZER: &str = "sync.kuvryn.io/delete-applications";
/// Annotation on a Revision: when someone asked for the plan of the newest commit, promoted or not.
pub const UNPROMOTED_PLAN_REQUESTED_AT: &str = "sync.kuvryn.io/unpromoted-plan-requested-at";
/// Annotation on a RemoteCluster: the kubeconfig context that `ksync cluster add` has used.
pub const CONTEXT: &str = "sync.kuvryn.io/context";
/// Label on discovered Applications: the Repository that created them.
pub const REPOSITORY: &str = "sync.kuvryn.io/repository";
/// Annotation on discovered Applications: the file that defines them.
pub const DISCOVERED_FROM: &str = "sync.kuvryn.io/discovered-from";
/// Annotation on discovered Applications: the fields that git has set, without their values.
pub const DISCOVERED_FIELDS: &str = "sync.kuvryn.io/discovered-fields";
/// Annotation on hooks: the rollout that ran them.
pub const ROLLOUT: &str = "sync.kuvryn.io/rollout";
/// Annotation on a workload under `restartOnConfigChange`: a keyed hash of what its Pods read at start.
pub const CONFIG_HASH: &str = "sync.kuvryn.io/config-hash";
/// Annotation on its Pod template: the hash for which ksync has last restarted the Pods.
pub const RESTARTED_FOR: &str = "sync.kuvryn.io/restarted-for";
/// Annotation on a Revision: why the last request to roll back to it was refused.
pub const ROLLBACK_REFUSED: &str = "sync.kuvryn.io/rollback-refused";
/// Annotation on a Revision: when the controller noticed that its Application is gone.
pub const ORPHANED_AT: &str = "sync.kuvryn.io/orphaned-at";
/// Annotation on a Revision: when someone asked for a plan that prunes its leftovers. Only an approval carries it out.
pub const PRUNE_REQUESTED_AT: &str = "sync.kuvryn.io/prune-requested-at";
/// Annotation on a Revision: asks for `status.rollbackPlan`. It holds the time, and then ` hooks` if those are to run.
pub const ROLLBACK_PLAN_REQUESTED: &str = "sync.kuvryn.io/rollback-plan-requested";
/// Annotation on a Revision, for those who may edit nothing else: the controller passes it on as [`REQUESTED_AT`]. The
/// value is `Repository` or `Application`.
pub const REFRESH_REQUESTED: &str = "sync.kuvryn.io/refresh-requested";
/// Annotation on an Application: who has last changed `spec.suspend`, as `UID/GENERATION USER`.
pub const SUSPEND_CHANGED_BY: &str = "sync.kuvryn.io/suspend-changed-by";
/// Annotation on the heartbeat: `Starting`, `Running` or `Stopped`.
pub const CONTROLLER_STATE: &str = "sync.kuvryn.io/controller-state";
/// Annotation on a RevisionChunk: the Revision that it belongs to.
pub const REVISION: &str = "sync.kuvryn.io/revision";
/// The Secret with the controller's keys, in the controller's namespace.
pub const KEYS_SECRET: &str = "kuvryn-sync-keys";
/// Finalizer on Applications whose objects are deleted with them.
pub const FINALIZER: &str = "sync.kuvryn.io/delete-managed-resources";

pub const PRUNE: &str = "sync.kuvryn.io/prune";
pub const HOOK: &str = "sync.kuvryn.io/hook";
pub const SYNC_WAVE: &str = "sync.kuvryn.io/sync-wave";
pub const UPDATE: &str = "sync.kuvryn.io/update";
pub const REPLACE: &str = "sync.kuvryn.io/replace";
/// Annotation on a Repository or an Application: a new value asks for a fetch, or a full comparison, now.
pub const REQUESTED_AT: &str = "sync.kuvryn.io/requested-at";

/// Labels by which a Secret opts in to being read by the controller itself.
pub const GIT_CREDENTIALS: &str = "sync.kuvryn.io/git-credentials";
pub const REGISTRY_CREDENTIALS: &str = "sync.kuvryn.io/registry-credentials";
pub const NOTIFICATION_CREDENTIALS: &str = "sync.kuvryn.io/notification-credentials";
pub const CLUSTER_CREDENTIALS: &str = "sync.kuvryn.io/cluster-credentials";
pub const DECRYPTION_KEY: &str = "sync.kuvryn.io/decryption-key";
/// Annotation on registry credentials: the hosts that their owner lets them go to.
pub const HOSTS: &str = "sync.kuvryn.io/hosts";

/// Annotation on the controller's Lease: how many of the leader's watches are stale. Absent when none is.
pub const STALE_WATCHES: &str = "sync.kuvryn.io/stale-watches";

/// Label on ksync's own resources: only the controller with this `--shard` handles them.
pub const SHARD: &str = "sync.kuvryn.io/shard";
