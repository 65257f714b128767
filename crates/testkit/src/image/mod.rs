//! ksync's container image, built with no daemon. The same files give the same bytes.

mod files;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use self::files::Tar;
pub use self::files::layer;

/// What a container of the image starts with. The Dockerfile says the same.
pub fn runtime_settings() -> Value {
    json!({
        "User": "65532:65532",
        "Env": ["PATH=/usr/local/bin"],
        "Entrypoint": ["/usr/local/bin/ksync"],
        "Cmd": ["controller"],
    })
}

/// The tag of an image's name. Tools disagree on what a name without a registry means, so it must have one.
pub fn tag_of(name: &str) -> Result<&str> {
    let (host, rest) = name.split_once('/').unwrap_or_default();
    let (path, tag) = rest.split_once(':').unwrap_or_default();
    let consists = |text: &str, more: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c) || more.contains(c))
    };
    let is_host = consists(host, ":") && (host == "localhost" || host.contains(['.', ':']));
    ensure!(
        is_host && consists(path, "/") && path == path.to_lowercase() && consists(tag, ""),
        "{name:?} is not REGISTRY/NAME:TAG with a lower-case name, as registry.example.com/ksync:1 is"
    );
    Ok(tag)
}

/// An OCI image layout as a tar file, which `docker load` reads too.
pub fn archive(layer: &[u8], name: &str) -> Result<Vec<u8>> {
    let tag = tag_of(name)?;
    let mut tar = Tar::default();
    let mut blob = |kind: &str, content: &[u8]| -> Result<(Value, String)> {
        let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, content));
        let path = format!("blobs/sha256/{hash}");
        tar.file(&path, 0o644, content)?;
        let kind = format!("application/vnd.oci.image.{kind}");
        Ok((json!({"mediaType": kind, "digest": format!("sha256:{hash}"), "size": content.len()}), path))
    };
    // Not compressed: a push does that, and a load would only undo it.
    let (layer, layer_path) = blob("layer.v1.tar", layer)?;
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": runtime_settings(),
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    });
    let (config, config_path) = blob("config.v1+json", config.to_string().as_bytes())?;
    let kind = "application/vnd.oci.image.manifest.v1+json";
    let manifest = json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]});
    let (mut manifest, _) = blob("manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": tag});
    for (path, content) in [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
        ("manifest.json", json!([{"Config": config_path, "RepoTags": [name], "Layers": [layer_path]}])),
    ] {
        tar.file(path, 0o644, content.to_string().as_bytes())?;
    }
    tar.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_needs_a_registry_and_a_tag() {
        assert_eq!(tag_of("localhost/ksync:0.1.0").unwrap(), "0.1.0");
        assert_eq!(tag_of("host:5000/team/ksync:RC-1").unwrap(), "RC-1");
        for name in ["", "ksync:1", "team/ksync:1", "a.io/ksync", "a.io/Ksync:1", "a.io/ksync:", "a.io/k@sha256:ab"] {
            tag_of(name).unwrap_err();
        }
    }

    #[test]
    fn the_dockerfile_starts_a_container_in_the_same_way() {
        let last_stage = include_str!("../../../../Dockerfile").rsplit("\nFROM ").next().unwrap();
        let values = |word: &'static str| last_stage.lines().filter_map(move |line| line.strip_prefix(word));
        let list = |word| serde_json::from_str::<Value>(values(word).next().unwrap()).unwrap();
        let found = json!({
            "User": values("USER ").next(),
            "Env": values("ENV ").collect::<Vec<_>>(),
            "Entrypoint": list("ENTRYPOINT "),
            "Cmd": list("CMD "),
        });
        assert_eq!(found, runtime_settings());
    }
}
