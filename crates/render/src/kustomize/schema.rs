//! A small replacement for Kustomize's built-in OpenAPI schema.
//!
//! Kustomize parses 3 MB of schema before its first patch, which takes ten times as long as a typical build. All that
//! a build takes from it is which lists are merged, and by which keys. These tables say the same, and no more: a kind
//! that is newer than that schema is left out, because the output must stay Kustomize's own.

use std::sync::LazyLock;

use ksync_manifest::Object;
use serde_json::{Map, Value, json};

use self::Field::{List, Opaque, Struct};

/// What `kustomize openapi info` prints for the schema that the tables stand for.
pub(super) const REPLACES: &str = "{title:Kubernetes,version:v1.21.2}";

pub(super) static TEXT: LazyLock<String> = LazyLock::new(|| swagger().to_string());

#[derive(Clone, Copy)]
enum Field {
    /// The name of a type.
    Struct(&'static str),
    /// A merged list, with its keys and the type of its items. Both may be empty.
    List(&'static [&'static str], &'static str),
    /// Without this, Kustomize would take an object that is embedded there for one of its kind.
    Opaque,
}

type Fields = &'static [(&'static str, Field)];

const NAMED: Field = List(&["name"], "");
const METADATA: (&str, Field) = ("metadata", Struct("Metadata"));
const CONDITIONS: (&str, Field) = ("status.conditions", List(&["type"], ""));
const TEMPLATE: (&str, Field) = ("spec.template", Struct("PodTemplate"));
const ENV: (&str, Field) = ("env", NAMED);
const MOUNTS: (&str, Field) = ("volumeMounts", List(&["mountPath"], ""));
const DEVICES: (&str, Field) = ("volumeDevices", List(&["devicePath"], ""));

const TYPES: &[(&str, Fields)] = &[
    ("Metadata", &[("finalizers", List(&[], "")), ("ownerReferences", List(&["uid"], ""))]),
    ("PodTemplate", &[METADATA, ("spec", Struct("PodSpec"))]),
    (
        "PodSpec",
        &[
            ("containers", List(&["name"], "Container")),
            ("initContainers", List(&["name"], "Container")),
            ("ephemeralContainers", List(&["name"], "EphemeralContainer")),
            ("volumes", List(&["name"], "Volume")),
            ("hostAliases", List(&["ip"], "")),
            ("imagePullSecrets", NAMED),
            ("topologySpreadConstraints", List(&["topologyKey", "whenUnsatisfiable"], "")),
        ],
    ),
    ("Container", &[ENV, MOUNTS, DEVICES, ("ports", List(&["containerPort", "protocol"], ""))]),
    ("EphemeralContainer", &[ENV, MOUNTS, DEVICES]),
    ("Volume", &[("ephemeral.volumeClaimTemplate.metadata", Struct("Metadata"))]),
];

/// Each line names API versions, and after a colon the kinds that all of them have. Every kind has metadata too.
const KINDS: &[(&[&str], Fields)] = &[
    (&["apps/v1: DaemonSet Deployment ReplicaSet StatefulSet", "batch/v1: Job"], &[TEMPLATE, CONDITIONS]),
    (&["v1: ReplicationController"], &[TEMPLATE, CONDITIONS]),
    (
        &["batch/v1 batch/v1beta1: CronJob"],
        &[("spec.jobTemplate.metadata", Struct("Metadata")), ("spec.jobTemplate.spec.template", Struct("PodTemplate"))],
    ),
    (&["v1: Pod"], &[("spec", Struct("PodSpec")), CONDITIONS, ("status.podIPs", List(&["ip"], ""))]),
    (&["v1: PodTemplate"], &[("template", Struct("PodTemplate"))]),
    (&["v1: Service"], &[("spec.ports", List(&["port", "protocol"], "")), CONDITIONS]),
    (&["v1: ServiceAccount"], &[("secrets", NAMED)]),
    (&["v1: Node"], &[("spec.podCIDRs", List(&[], "")), CONDITIONS, ("status.addresses", List(&["type"], ""))]),
    (&["v1: ComponentStatus"], &[("conditions", List(&["type"], ""))]),
    (&["apps/v1: ControllerRevision"], &[("data", Opaque)]),
    (&["storage.k8s.io/v1 storage.k8s.io/v1beta1: CSINode"], &[("spec.drivers", NAMED)]),
    (
        &["admissionregistration.k8s.io/v1 admissionregistration.k8s.io/v1beta1: \
           MutatingWebhookConfiguration ValidatingWebhookConfiguration"],
        &[("webhooks", NAMED)],
    ),
    (
        &[
            "v1: Namespace PersistentVolumeClaim",
            "policy/v1 policy/v1beta1: PodDisruptionBudget",
            "apiregistration.k8s.io/v1 apiregistration.k8s.io/v1beta1: APIService",
        ],
        &[CONDITIONS],
    ),
    (
        &[
            "v1: Binding ConfigMap Endpoints Event LimitRange PersistentVolume ResourceQuota Secret",
            "apiextensions.k8s.io/v1 apiextensions.k8s.io/v1beta1: CustomResourceDefinition",
            "authentication.k8s.io/v1: TokenRequest",
            "authentication.k8s.io/v1 authentication.k8s.io/v1beta1: TokenReview",
            "authorization.k8s.io/v1 authorization.k8s.io/v1beta1: \
             LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
            "autoscaling/v1: Scale",
            "autoscaling/v1 autoscaling/v2beta1 autoscaling/v2beta2: HorizontalPodAutoscaler",
            "certificates.k8s.io/v1 certificates.k8s.io/v1beta1: CertificateSigningRequest",
            "coordination.k8s.io/v1 coordination.k8s.io/v1beta1: Lease",
            "discovery.k8s.io/v1 discovery.k8s.io/v1beta1: EndpointSlice",
            "events.k8s.io/v1 events.k8s.io/v1beta1: Event",
            "extensions/v1beta1: Ingress",
            "flowcontrol.apiserver.k8s.io/v1beta1: FlowSchema PriorityLevelConfiguration",
            "networking.k8s.io/v1: NetworkPolicy",
            "networking.k8s.io/v1 networking.k8s.io/v1beta1: Ingress IngressClass",
            "node.k8s.io/v1 node.k8s.io/v1beta1: RuntimeClass",
            "policy/v1beta1: Eviction PodSecurityPolicy",
            "rbac.authorization.k8s.io/v1 rbac.authorization.k8s.io/v1beta1: \
             ClusterRole ClusterRoleBinding Role RoleBinding",
            "scheduling.k8s.io/v1 scheduling.k8s.io/v1beta1: PriorityClass",
            "storage.k8s.io/v1 storage.k8s.io/v1beta1: CSIDriver StorageClass VolumeAttachment",
            "storage.k8s.io/v1beta1: CSIStorageCapacity",
        ],
        &[],
    ),
];

/// Whether a file may have a comment that names a type of the built-in schema, which Kustomize would then use.
pub(super) fn may_be_named_in(content: &[u8]) -> bool {
    memchr::memmem::find(content, b"/definitions").is_some()
}

fn swagger() -> Value {
    let mut definitions: Map<_, _> = TYPES.iter().map(|(name, fields)| ((*name).into(), definition(fields))).collect();
    for (number, (lines, fields)) in KINDS.iter().enumerate() {
        let mut schema = definition(&[&[METADATA], *fields].concat());
        schema["x-kubernetes-group-version-kind"] = lines.iter().flat_map(|line| kinds_in(line)).collect();
        definitions.insert(format!("Kinds{number}"), schema);
    }
    json!({"definitions": definitions})
}

fn kinds_in(line: &str) -> impl Iterator<Item = Value> {
    let (api_versions, kinds) = line.split_once(": ").unwrap_or_default();
    api_versions.split(' ').flat_map(move |api_version| {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        kinds.split(' ').map(move |kind| json!({"group": group, "version": version, "kind": kind}))
    })
}

fn definition(fields: &[(&str, Field)]) -> Value {
    let mut schema = Object::new(json!({}));
    for (path, field) in fields {
        schema.set(&path.split('.').flat_map(|name| ["properties", name]).collect::<Vec<_>>(), schema_of(*field));
    }
    schema.into_value()
}

fn schema_of(field: Field) -> Value {
    match field {
        Opaque | Struct("") => json!({"type": "object"}),
        Struct(name) => json!({"$ref": format!("#/definitions/{name}")}),
        List(keys, items) => {
            let mut list =
                json!({"type": "array", "items": schema_of(Struct(items)), "x-kubernetes-patch-strategy": "merge"});
            if let [first, ..] = keys {
                list["x-kubernetes-patch-merge-key"] = (*first).into();
                list["x-kubernetes-list-map-keys"] = keys.into();
            }
            list
        }
    }
}

#[cfg(test)]
mod tests {
    use ksync_testkit::programs::{Program, path_of};

    /// With any other schema, builds are still right, but several times slower.
    #[test]
    fn the_kustomize_of_the_image_has_the_schema_that_is_replaced() {
        let info = std::process::Command::new(path_of(Program::Kustomize)).args(["openapi", "info"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&info.stdout).trim(), super::REPLACES);
    }
}
