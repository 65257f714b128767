//! One object to convert.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_manifest::{
    Document, Manifest, Object, Origin, ReadError, is_clearly_not_a_manifest, manifests_of, read_documents,
};
use serde_json::Value;

use crate::field::Field;
use crate::installation;
use crate::report::Note;

pub(crate) const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

/// In the order of conversion. Sources come early, so that they keep their names, unless their use must be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    ArgoCluster,
    AppProject,
    GitRepository,
    OciRepository,
    Bucket,
    ArtifactGenerator,
    Provider,
    Alert,
    ImagePolicy,
    ImageAutomation,
    ArgoApplication,
    ApplicationSet,
    Kustomization,
    HelmRelease,
    HelmRepository,
    HelmChart,
    ImageRepository,
    ArgoRepository,
    Receiver,
    OtherOfTheTools,
    Installation,
    Secret,
    Foreign,
}

impl Kind {
    fn of(object: &Object) -> Self {
        match (object.group(), object.kind()) {
            ("", "Secret") if object.label(SECRET_TYPE) == Some("cluster") => Self::ArgoCluster,
            ("", "Secret") if object.label(SECRET_TYPE).is_some() => Self::ArgoRepository,
            ("argoproj.io", "Application") => Self::ArgoApplication,
            ("argoproj.io", "ApplicationSet") => Self::ApplicationSet,
            ("argoproj.io", "AppProject") => Self::AppProject,
            ("source.toolkit.fluxcd.io", "GitRepository") => Self::GitRepository,
            ("source.toolkit.fluxcd.io", "OCIRepository") => Self::OciRepository,
            ("source.toolkit.fluxcd.io", "Bucket") => Self::Bucket,
            ("source.toolkit.fluxcd.io", "HelmRepository") => Self::HelmRepository,
            ("source.toolkit.fluxcd.io", "HelmChart") => Self::HelmChart,
            ("source.extensions.fluxcd.io", "ArtifactGenerator") => Self::ArtifactGenerator,
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Self::Kustomization,
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Self::HelmRelease,
            ("image.toolkit.fluxcd.io", "ImageRepository") => Self::ImageRepository,
            ("image.toolkit.fluxcd.io", "ImagePolicy") => Self::ImagePolicy,
            ("image.toolkit.fluxcd.io", "ImageUpdateAutomation") => Self::ImageAutomation,
            ("notification.toolkit.fluxcd.io", "Provider") => Self::Provider,
            ("notification.toolkit.fluxcd.io", "Alert") => Self::Alert,
            ("notification.toolkit.fluxcd.io", "Receiver") => Self::Receiver,
            _ if installation::has(object) => Self::Installation,
            (group, _) if group.ends_with(".fluxcd.io") || group == "fluxcd.controlplane.io" => Self::OtherOfTheTools,
            ("", "Secret") => Self::Secret,
            _ => Self::Foreign,
        }
    }

    pub(crate) fn is_secret(self) -> bool {
        matches!(self, Self::ArgoCluster | Self::ArgoRepository | Self::Secret)
    }

    pub(crate) fn is_application(self) -> bool {
        matches!(self, Self::ArgoApplication | Self::Kustomization | Self::HelmRelease)
    }
}

/// Whether a conversion replaces the object, or leaves it out.
pub fn is_convertible(object: &Object) -> bool {
    Kind::of(object) < Kind::Secret
}

/// Whether it installs Argo CD or Flux.
pub fn is_installation(object: &Object) -> bool {
    Kind::of(object) == Kind::Installation
}

pub(crate) struct Input {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// Empty if neither the object nor the options name one.
    pub(crate) namespace: String,
    pub(crate) object: Object,
    pub(crate) origin: Origin,
    /// With where the object is in the document, which may be a List.
    document: Option<(Rc<Document>, String)>,
    pub(crate) used: RefCell<BTreeSet<String>>,
    pub(crate) notes: RefCell<BTreeSet<Note>>,
}

impl Input {
    pub(crate) fn of(Manifest { object, origin }: &Manifest, default_namespace: &str) -> Self {
        let namespace = Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(default_namespace);
        Self {
            kind: Kind::of(object),
            name: object.name().to_owned(),
            namespace: namespace.to_owned(),
            object: object.clone(),
            origin: origin.clone(),
            document: None,
            used: RefCell::default(),
            notes: RefCell::default(),
        }
    }

    pub(crate) fn read(file: &str, content: &[u8], default_namespace: &str) -> Result<Vec<Self>, ReadError> {
        let mut inputs = Vec::new();
        for document in read_documents(file, content)? {
            if !is_clearly_not_a_manifest(&document) {
                // For its errors, which say what keeps a document from being an object.
                manifests_of(file, document.clone())?;
            }
            let document = Rc::new(document);
            for (pointer, object) in objects_in(&document.value, String::new()) {
                let origin = Origin { path: file.to_owned(), line: Some(document.line_of(&pointer)) };
                let input = Self::of(&Manifest { object: Object::new(object.clone()), origin }, default_namespace);
                inputs.push(Self { document: Some((document.clone(), pointer)), ..input });
            }
        }
        Ok(inputs)
    }

    pub(crate) fn root(&self) -> Field<'_> {
        Field::root_of(self)
    }

    pub(crate) fn spec(&self) -> Field<'_> {
        self.root().get("spec")
    }

    pub(crate) fn line_of(&self, pointer: &str) -> usize {
        let line = self.document.as_ref().map(|(document, start)| document.line_of(&format!("{start}{pointer}")));
        line.or(self.origin.line).unwrap_or_default()
    }

    /// An entry of a Secret.
    pub(crate) fn entry(&self, key: &str) -> Option<String> {
        let decoded = || String::from_utf8(BASE64_STANDARD.decode(self.object["data"][key].as_str()?).ok()?).ok();
        let text = self.object["stringData"][key].as_str().map(str::to_owned).or_else(decoded)?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&titled(self.object["kind"].as_str().unwrap_or("Document"), &self.namespace, &self.name))
    }
}

pub(crate) fn titled(kind: &str, namespace: &str, name: &str) -> String {
    match (namespace, name) {
        (_, "") => kind.to_owned(),
        ("", _) => format!("{kind} {name}"),
        _ => format!("{kind} {namespace}/{name}"),
    }
}

fn objects_in(value: &Value, pointer: String) -> Vec<(String, &Value)> {
    match value["items"].as_array().filter(|_| value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))) {
        Some(items) => {
            items.iter().enumerate().flat_map(|(at, item)| objects_in(item, format!("{pointer}/items/{at}"))).collect()
        }
        None => vec![(pointer, value)],
    }
}
