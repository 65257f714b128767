//! Signatures that cosign has made with a key, in its older format and as Sigstore bundles.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::http::Method;

use super::{MANIFESTS, MAX_DOCUMENT_BYTES, Manifest, Registry};
use crate::tls::CRYPTOGRAPHY;
use crate::{Result, SecretEntries, http};

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// Other statements, such as a list of packages, vouch for nothing.
const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";
const MAX_SIGNATURES: usize = 32;

/// A text that vouches for the artifact, with somebody's signature of it. Both are in base64.
#[derive(Serialize, Deserialize)]
pub(super) struct Signed {
    message: String,
    signature: String,
}

pub(super) fn download(registry: &mut Registry, digest: &str) -> Result<Vec<Signed>> {
    let (tag, mut found) = (digest.replace(':', "-"), Vec::new());
    for layer in registry.manifest(&format!("{tag}.sig"))?.iter().flat_map(Manifest::layers).take(MAX_SIGNATURES) {
        let Some(signature) = layer["annotations"][SIGNATURE].as_str() else { continue };
        let message = registry.blob(layer, MAX_DOCUMENT_BYTES)?;
        let claim: Value = serde_json::from_slice(&message).unwrap_or_default();
        if claim["critical"]["image"]["docker-manifest-digest"] == digest {
            found.push(Signed { message: BASE64_STANDARD.encode(message), signature: signature.to_owned() });
        }
    }
    let index = match registry.ask(&Method::GET, &format!("referrers/{digest}"), MANIFESTS)? {
        Some((url, response)) if !response.status().is_client_error() => {
            Some(Manifest::of(http::read_body(&url, response, MAX_DOCUMENT_BYTES)?))
        }
        // A registry without that API has the list under a tag.
        _ => registry.manifest(&tag)?,
    };
    for referrer in index.iter().filter_map(|index| index.value["manifests"].as_array()).flatten().take(MAX_SIGNATURES)
    {
        let Some(manifest) = registry.manifest(referrer["digest"].as_str().unwrap_or_default())? else { continue };
        let is_bundle = |layer: &&Value| layer["mediaType"].as_str().is_some_and(|kind| kind.starts_with(BUNDLE));
        if let Some(layer) = manifest.layers().find(is_bundle) {
            let bundle = serde_json::from_slice(&registry.blob(layer, MAX_DOCUMENT_BYTES)?).unwrap_or_default();
            found.extend(in_bundle(&bundle, digest));
        }
    }
    Ok(found)
}

fn in_bundle(bundle: &Value, digest: &str) -> Option<Signed> {
    let envelope = &bundle["dsseEnvelope"];
    let (kind, payload) =
        (envelope["payloadType"].as_str()?, BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?);
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let is_it = |subject: &Value| subject["digest"]["sha256"].as_str() == digest.strip_prefix("sha256:");
    if statement["predicateType"] != SIGNING || !statement["subject"].as_array()?.iter().any(is_it) {
        return None;
    }
    let message = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).into_bytes(), payload].concat();
    let signature = envelope["signatures"][0]["sig"].as_str()?.to_owned();
    Some(Signed { message: BASE64_STANDARD.encode(message), signature })
}

/// Whether one of the Secret's public keys has made one of the signatures.
pub(super) fn is_trusted(signatures: &[Signed], secret: &SecretEntries) -> Result<bool> {
    let keys: Vec<_> =
        secret.iter().flat_map(|(_, pem)| SubjectPublicKeyInfoDer::pem_slice_iter(pem).flatten()).collect();
    if keys.is_empty() {
        return Err(secret.invalid("has no public key. Store the cosign.pub that `cosign generate-key-pair` writes"));
    }
    let is_by = |signed: &Signed, key: &SubjectPublicKeyInfoDer<'_>| {
        let [message, signature] =
            [&signed.message, &signed.signature].map(|text| BASE64_STANDARD.decode(text).unwrap_or_default());
        let mut algorithms = CRYPTOGRAPHY.signature_verification_algorithms.all.iter();
        webpki::RawPublicKeyEntity::try_from(key)
            .is_ok_and(|key| algorithms.any(|algorithm| key.verify_signature(*algorithm, &message, &signature).is_ok()))
    };
    Ok(signatures.iter().any(|signed| keys.iter().any(|key| is_by(signed, key))))
}
