//! Which field of which kind names which other object.

pub(crate) type Kind = (&'static str, &'static str);

pub(crate) const POD: Kind = ("", "Pod");
pub(crate) const SECRET: Kind = ("", "Secret");
pub(crate) const SERVICE: Kind = ("", "Service");
pub(crate) const PVC: Kind = ("", "PersistentVolumeClaim");
pub(crate) const NODE: Kind = ("", "Node");
pub(crate) const REPLICA_SET: Kind = ("apps", "ReplicaSet");
pub(crate) const REPLICATION_CONTROLLER: Kind = ("", "ReplicationController");
pub(crate) const JOB: Kind = ("batch", "Job");
pub(crate) const INGRESS: Kind = ("networking.k8s.io", "Ingress");
pub(crate) const NETWORK_POLICY: Kind = ("networking.k8s.io", "NetworkPolicy");
pub(crate) const STORAGE_CLASS: Kind = ("storage.k8s.io", "StorageClass");
pub(crate) const API_SERVICE: Kind = ("apiregistration.k8s.io", "APIService");
pub(crate) const AUTOSCALER: Kind = ("autoscaling", "HorizontalPodAutoscaler");
pub(crate) const GATEWAY_API: &str = "gateway.networking.k8s.io";
pub(crate) const GATEWAY: Kind = (GATEWAY_API, "Gateway");
pub(crate) const VALIDATING_WEBHOOKS: Kind = ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration");
pub(crate) const MUTATING_WEBHOOKS: Kind = ("admissionregistration.k8s.io", "MutatingWebhookConfiguration");
pub(crate) const DEFINITION: Kind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub(crate) const CONFIG_MAP: Kind = ("", "ConfigMap");
const PRIORITY_CLASS: Kind = ("scheduling.k8s.io", "PriorityClass");
const CERTIFICATE: Kind = ("cert-manager.io", "Certificate");
const EXTERNAL_SECRET: Kind = ("external-secrets.io", "ExternalSecret");
/// Stands for every kind of its group that ends so.
pub(crate) const ROUTE: Kind = (GATEWAY_API, "*Route");

/// What fails when the target is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// The API server refuses the Pod.
    Admission,
    /// The Pod gets no node.
    Scheduling,
    /// No container is started.
    Mount,
    /// One container is not started.
    Environment,
    /// Only if the registry asks for credentials.
    Pull,
    /// The object itself cannot work.
    Always,
}

/// The path of a name, in which `[]` is any item; the kind, unless a field beside the name says another; the need.
pub(super) type Edge = (&'static str, Kind, Need);

/// Kinds that run Pods, and where they keep the Pod's spec.
pub(crate) const POD_SPECS: &[(Kind, &str)] = &[
    (("apps", "Deployment"), "spec.template.spec"),
    (("apps", "StatefulSet"), "spec.template.spec"),
    (("apps", "DaemonSet"), "spec.template.spec"),
    (("batch", "CronJob"), "spec.jobTemplate.spec.template.spec"),
    (JOB, "spec.template.spec"),
    (REPLICA_SET, "spec.template.spec"),
    (REPLICATION_CONTROLLER, "spec.template.spec"),
    (POD, "spec"),
];

/// The kinds that people write for long-running Pods, the most common first.
pub(crate) const WORKLOADS: &[Kind] =
    &[("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), ("batch", "CronJob")];

/// Which built-in kind owns which.
pub(crate) const CHILDREN: &[(Kind, Kind)] = &[
    (("apps", "Deployment"), REPLICA_SET),
    (REPLICA_SET, POD),
    (REPLICATION_CONTROLLER, POD),
    (("apps", "StatefulSet"), POD),
    (("apps", "DaemonSet"), POD),
    (("batch", "CronJob"), JOB),
    (JOB, POD),
];

/// From a Pod's spec.
pub(super) const POD_EDGES: &[Edge] = &[
    ("serviceAccountName", ("", "ServiceAccount"), Need::Admission),
    ("priorityClassName", PRIORITY_CLASS, Need::Admission),
    ("runtimeClassName", ("node.k8s.io", "RuntimeClass"), Need::Admission),
    ("imagePullSecrets[].name", SECRET, Need::Pull),
    ("volumes[].persistentVolumeClaim.claimName", PVC, Need::Scheduling),
    ("volumes[].secret.secretName", SECRET, Need::Mount),
    ("volumes[].configMap.name", CONFIG_MAP, Need::Mount),
    ("volumes[].projected.sources[].secret.name", SECRET, Need::Mount),
    ("volumes[].projected.sources[].configMap.name", CONFIG_MAP, Need::Mount),
    ("volumes[].csi.nodePublishSecretRef.name", SECRET, Need::Mount),
];

/// What admission copies into a Pod, so that only its workload goes on needing it.
pub(super) const COPIED_INTO_PODS: &[Kind] = &[PRIORITY_CLASS];

/// From each container, init containers too.
pub(super) const CONTAINER_EDGES: &[Edge] = &[
    ("envFrom[].secretRef.name", SECRET, Need::Environment),
    ("envFrom[].configMapRef.name", CONFIG_MAP, Need::Environment),
    ("env[].valueFrom.secretKeyRef.name", SECRET, Need::Environment),
    ("env[].valueFrom.configMapKeyRef.name", CONFIG_MAP, Need::Environment),
];

/// From the top of an object. All of these are needed always.
pub(super) const EDGES: &[(Kind, &str, Kind)] = &[
    (PVC, "spec.storageClassName", STORAGE_CLASS),
    (PVC, "spec.volumeName", ("", "PersistentVolume")),
    (PVC, "spec.dataSource.name", PVC),
    (("apps", "StatefulSet"), "spec.volumeClaimTemplates[].spec.storageClassName", STORAGE_CLASS),
    (AUTOSCALER, "spec.scaleTargetRef.name", ("apps", "Deployment")),
    (INGRESS, "spec.ingressClassName", ("networking.k8s.io", "IngressClass")),
    (INGRESS, "spec.defaultBackend.service.name", SERVICE),
    (INGRESS, "spec.rules[].http.paths[].backend.service.name", SERVICE),
    (INGRESS, "spec.tls[].secretName", SECRET),
    (GATEWAY, "spec.gatewayClassName", (GATEWAY_API, "GatewayClass")),
    (GATEWAY, "spec.listeners[].tls.certificateRefs[].name", SECRET),
    (ROUTE, "spec.parentRefs[].name", GATEWAY),
    (ROUTE, "spec.rules[].backendRefs[].name", SERVICE),
    (API_SERVICE, "spec.service.name", SERVICE),
    (VALIDATING_WEBHOOKS, "webhooks[].clientConfig.service.name", SERVICE),
    (MUTATING_WEBHOOKS, "webhooks[].clientConfig.service.name", SERVICE),
    (CERTIFICATE, "spec.issuerRef.name", ("cert-manager.io", "Issuer")),
    (("cert-manager.io", "Issuer"), "spec.ca.secretName", SECRET),
    (EXTERNAL_SECRET, "spec.secretStoreRef.name", ("external-secrets.io", "SecretStore")),
];

pub(crate) const APPLICATION: Kind = (ksync_api::GROUP, "Application");
pub(crate) const REPOSITORY: Kind = (ksync_api::GROUP, "Repository");
const SINK: Kind = (ksync_api::GROUP, "NotificationSink");

/// From the top of ksync's own kinds. The controller reports on these itself, so a diagnosis does not follow them.
pub(crate) const OWN_EDGES: &[(Kind, &str, Kind)] = &[
    (APPLICATION, "spec.serviceAccountName", ("", "ServiceAccount")),
    (APPLICATION, "spec.source.repositoryRef.name", REPOSITORY),
    (APPLICATION, "spec.source.render.helm.valuesFrom[].name", SECRET),
    (APPLICATION, "spec.source.render.helm.chart.secretRef.name", SECRET),
    (APPLICATION, "spec.additionalSources[].repositoryRef.name", REPOSITORY),
    (APPLICATION, "spec.decryption.secretRef.name", SECRET),
    (APPLICATION, "spec.dependsOn[].name", APPLICATION),
    (APPLICATION, "spec.notifications[].sinkRef.name", SINK),
    (REPOSITORY, "spec.git.auth.secretRef.name", SECRET),
    (REPOSITORY, "spec.git.verify.secretRef.name", SECRET),
    (REPOSITORY, "spec.oci.secretRef.name", SECRET),
    (REPOSITORY, "spec.oci.verify.secretRef.name", SECRET),
    (REPOSITORY, "spec.helm.secretRef.name", SECRET),
    (REPOSITORY, "spec.imageUpdate.secretRef.name", SECRET),
    (REPOSITORY, "spec.webhook.secretRef.name", SECRET),
    (SINK, "spec.secretRef.name", SECRET),
];

/// Kinds that make a Secret in their own namespace, and the fields that name it; the first that is set counts.
pub(crate) const PRODUCERS: &[(Kind, &[&str])] = &[
    (CERTIFICATE, &["spec.secretName"]),
    (EXTERNAL_SECRET, &["spec.target.name", "metadata.name"]),
    (("bitnami.com", "SealedSecret"), &["spec.template.metadata.name", "metadata.name"]),
];

/// Among the kinds that ksync knows. Any other is read at the scope that discovery gives it.
pub(super) fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    const BY_NAME: [&str; 9] = [
        "Node",
        "Namespace",
        "PersistentVolume",
        "APIService",
        "CustomResourceDefinition",
        "ClusterRole",
        "ClusterRoleBinding",
        "ClusterIssuer",
        "ClusterSecretStore",
    ];
    BY_NAME.contains(&kind) || group.ends_with(".k8s.io") && kind.ends_with("Class")
}

/// The version by which to name an object that does not exist.
pub(super) fn usual_version(group: &str, kind: &str) -> &'static str {
    match (group, kind) {
        ("bitnami.com", _) => "v1alpha1",
        (GATEWAY_API, "ReferenceGrant") => "v1beta1",
        ("autoscaling", _) => "v2",
        _ => "v1",
    }
}
