//! The objects that install Argo CD or Flux.

use ksync_manifest::{ImageRef, Object};

/// Why such an object is left out.
pub const INSTALLATION: &str = "it is part of the old tool's own installation";
const ARGO_DEFINITIONS: [&str; 3] =
    ["applications.argoproj.io", "applicationsets.argoproj.io", "appprojects.argoproj.io"];

/// The note about those of them that an Application's output has, if there are any.
pub fn describe_left_out(names: Vec<String>) -> Option<String> {
    (!names.is_empty()).then(|| format!("the old tool's own installation is left out: {}", ksync_plan::abridged(names)))
}

/// A namespace is not among them, because other objects may be in it.
pub(crate) fn has(object: &Object) -> bool {
    let (name, label) = (object.name(), |key| object.label(&format!("app.kubernetes.io/{key}")));
    match (object.group(), object.kind()) {
        ("", "Namespace") => false,
        ("fluxcd.controlplane.io", "FluxInstance" | "FluxReport") | ("argoproj.io", "ArgoCD") => true,
        ("apiextensions.k8s.io", _) => {
            name.ends_with(".fluxcd.io")
                || name.ends_with(".fluxcd.controlplane.io")
                || ARGO_DEFINITIONS.contains(&name)
        }
        _ => matches!(label("part-of"), Some("flux" | "argocd")) || label("name") == Some("flux-operator"),
    }
}

/// The account that one of Flux's controllers uses for a resource that names none.
pub(crate) fn default_account(object: &Object) -> Option<&str> {
    if object.is("fluxcd.controlplane.io", "FluxInstance") {
        let cluster = &object["spec"]["cluster"];
        return (cluster["multitenant"] == true)
            .then(|| cluster["tenantDefaultServiceAccount"].as_str().unwrap_or("default"));
    }
    let containers = object.items("/spec/template/spec/containers").iter();
    let arguments = containers.filter_map(|container| container["args"].as_array()).flatten();
    let mut accounts = arguments.filter_map(|argument| argument.as_str()?.strip_prefix("--default-service-account="));
    accounts.next().filter(|_| ["kustomize-controller", "helm-controller"].contains(&object.name()))
}

/// Whether a variable without a value is an error, if this is Flux's kustomize-controller.
pub(crate) fn has_strict_variables(object: &Object) -> Option<bool> {
    const STRICT_SINCE: (u32, u32) = (1, 9);
    let container = object.items("/spec/template/spec/containers").first();
    let container = container.filter(|_| object.name() == "kustomize-controller")?;
    let arguments = container["args"].as_array().into_iter().flatten().filter_map(|argument| argument.as_str());
    let mut gates = arguments.filter_map(|argument| argument.split_once("StrictPostBuildSubstitutions="));
    gates.next_back().map(|(_, rest)| rest.starts_with("true")).or_else(|| {
        let tag = ImageRef::split(container["image"].as_str()?).tag?;
        let mut numbers = tag.trim_start_matches('v').split('.').map(|number| number.parse().ok());
        Some((numbers.next()??, numbers.next()??) >= STRICT_SINCE)
    })
}
