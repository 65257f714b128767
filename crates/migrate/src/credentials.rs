//! The Secrets that a new object has the controller send somewhere.

use ksync_manifest::Object;
use ksync_source::GitAddress;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Credential {
    /// Empty if it may be any.
    pub secret: String,
    /// With its port. Empty if the Secret itself says where it goes.
    pub host: String,
}

const PLACES: [(&str, &str); 7] = [
    ("/git/auth/secretRef/name", "/git/url"),
    ("/imageUpdate/secretRef/name", "/git/url"),
    ("/oci/secretRef/name", "/oci/url"),
    ("/helm/secretRef/name", "/helm/url"),
    ("/render/helm/chart/secretRef/name", "/render/helm/chart/repository"),
    ("/tokenRef/secretName", "/api"),
    ("/appSecretName", "/api"),
];

pub fn credentials_of(object: &Object) -> Vec<Credential> {
    let (spec, mut found) = (&object["spec"], Vec::new());
    match object.kind() {
        "Repository" => collect(spec, "", &mut found),
        "Application" => [&spec["source"]]
            .into_iter()
            .chain(object.items("/spec/additionalSources"))
            .for_each(|source| collect(source, "", &mut found)),
        "ApplicationSet" => in_generators(spec, &mut found),
        "ImagePolicy" | "RemoteCluster" => found.extend(spec["secretRef"]["name"].as_str().map(|secret| {
            Credential {
                secret: secret.to_owned(),
                host: spec["image"]
                    .as_str()
                    .map(|image| {
                        if image.split('/').next().is_some_and(|first| first.contains(['.', ':'])) {
                            host_of(image)
                        } else {
                            "docker.io".to_owned()
                        }
                    })
                    .unwrap_or_default(),
            }
        })),
        _ => {}
    }
    found
}

fn collect(value: &Value, default_address: &str, found: &mut Vec<Credential>) {
    for (secret, address) in PLACES {
        let [secret, address] = [secret, address].map(|pointer| value.pointer(pointer).and_then(Value::as_str));
        let host = || host_of(address.filter(|address| !address.is_empty()).unwrap_or(default_address));
        found.extend(secret.map(|secret| Credential { secret: secret.to_owned(), host: host() }));
    }
}

fn in_generators(parent: &Value, found: &mut Vec<Credential>) {
    for generator in parent["generators"].as_array().into_iter().flatten() {
        ["matrix", "merge"].iter().for_each(|kind| in_generators(&generator[kind], found));
        for (host, public) in [("github", "api.github.com"), ("gitlab", "gitlab.com"), ("gitea", "none")] {
            collect(&generator["pullRequest"][host], public, found);
        }
        found
            .extend(generator["plugin"].is_object().then(|| Credential { secret: String::new(), host: String::new() }));
    }
}

fn host_of(address: &str) -> String {
    match address.split_once("://") {
        Some(("ssh", _)) | None if address.contains('@') => {
            GitAddress::parse(address).map_or_else(|_| address.to_owned(), |own| own.host().to_owned())
        }
        split => split.map_or(address, |(_, rest)| rest).split('/').next().unwrap_or_default().to_lowercase(),
    }
}
