//! The names of the new objects.

use sha2::{Digest, Sha256};

use crate::input::Kind;

pub(crate) const LONGEST: usize = 63;
/// Where the old tools are installed by default. What they hold needs no namespace in its name.
pub(crate) const FLUX_HOME: &str = "flux-system";
pub(crate) const ARGO_HOME: &str = "argocd";

pub(crate) fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// `NAME.NAMESPACE`, and for most kinds a third part. No two resources get the same.
pub(crate) fn qualified(kind: Kind, namespace: &str, name: &str) -> String {
    let suffix = match kind {
        Kind::HelmRelease => ".helm",
        Kind::ArgoApplication | Kind::ApplicationSet => ".argo",
        Kind::OciRepository => ".oci",
        Kind::HelmRepository => ".charts",
        Kind::Bucket => ".bucket",
        Kind::ArtifactGenerator => ".artifact",
        Kind::ImageAutomation => ".images",
        Kind::OtherOfTheTools => ".other",
        _ => "",
    };
    let whole = format!("{name}.{namespace}{suffix}");
    if whole.len() <= LONGEST && !name.contains('.') {
        return whole;
    }
    with_hash(name, &format!("{namespace}/{name}{suffix}"))
}

pub(crate) fn with_hash(stem: &str, identity: &str) -> String {
    format!("{}.{}", plain(&stem[..stem.floor_char_boundary(LONGEST - 11)]), &hash(identity)[..10])
}

/// Only lower-case letters, digits and dashes.
pub(crate) fn plain(text: &str) -> String {
    let name = text.to_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    name[..name.len().min(LONGEST)].trim_matches('-').to_owned()
}

/// With a number if it is taken.
pub(crate) fn free(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = |number: usize| {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let stem = &wanted[..wanted.floor_char_boundary(LONGEST - suffix.len())];
        format!("{}{suffix}", stem.trim_end_matches(['-', '.']))
    };
    (1..usize::MAX).map(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
