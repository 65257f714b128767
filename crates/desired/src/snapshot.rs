//! Seals a desired state for a Revision, and opens it again.

use std::io::{BufReader, BufWriter};

use aes_gcm::aead::{Aead, Payload};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use ksync_api::{Failure, Snapshot, reason};
use ksync_plan::{DesiredState, Owner};

use crate::keys::{Keys, random};

const FORMAT: i32 = 1;
/// A snapshot up to this size is a part of its Revision.
const MOST_INLINE_BYTES: usize = 6 * 1024;
/// In base64, this still fits into the annotation in which `kubectl apply` keeps a copy when it restores a backup.
const CHUNK_BYTES: usize = 180 * 1024;

pub struct Sealed {
    pub snapshot: Snapshot,
    /// The data of each RevisionChunk.
    pub chunks: Vec<String>,
}

/// A snapshot opens only for the Application and the state that it was sealed for.
fn context(application: &Owner, hash: &str) -> String {
    format!("{FORMAT} {application} {hash}")
}

pub fn seal(keys: &Keys, application: &Owner, state: &DesiredState) -> Result<Sealed, String> {
    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
    state.write_to(&mut writer)?;
    let encoder = writer.into_inner().map_err(|error| error.to_string())?;
    let compressed = encoder.finish().map_err(|error| error.to_string())?;
    let (nonce, context) = (random::<12>().map_err(|error| error.to_string())?, context(application, &state.hash));
    let payload = Payload { msg: &compressed, aad: context.as_bytes() };
    let sealed = keys.seal.encrypt(&nonce.into(), payload).map_err(|error| error.to_string())?;
    let (data, chunks) = match sealed.len() {
        ..=MOST_INLINE_BYTES => (BASE64.encode(sealed), Vec::new()),
        _ => (String::new(), sealed.chunks(CHUNK_BYTES).map(|chunk| BASE64.encode(chunk)).collect()),
    };
    let snapshot = Snapshot {
        format: FORMAT,
        key_id: keys.seal_id.clone(),
        nonce: hex::encode(nonce),
        data,
        chunks: chunks.len().try_into().unwrap_or(i32::MAX),
        secret_fields: state.desired.secret_fields(),
    };
    Ok(Sealed { snapshot, chunks })
}

/// `hash` is the Revision's desired-state hash.
pub fn open(
    keys: &Keys,
    application: &Owner,
    hash: &str,
    snapshot: &Snapshot,
    chunks: &[String],
) -> Result<DesiredState, Failure> {
    let unavailable = |why: &str| Failure::new(reason::SNAPSHOT_UNAVAILABLE, format!("its snapshot {why}"));
    if snapshot.format != FORMAT {
        return Err(unavailable(&format!(
            "has the format {}, which this version of ksync cannot read",
            snapshot.format
        )));
    }
    if snapshot.key_id != keys.seal_id || !keys.hash.has_made(hash) {
        return Err(unavailable("was made with keys that the controller no longer has"));
    }
    let decrypted = || {
        let parts: Option<Vec<_>> =
            [&snapshot.data].into_iter().chain(chunks).map(|part| BASE64.decode(part).ok()).collect();
        let (nonce, context) = (hex::decode(&snapshot.nonce).ok()?, context(application, hash));
        let payload = Payload { msg: &parts?.concat(), aad: context.as_bytes() };
        keys.seal.decrypt(nonce.as_slice().try_into().ok()?, payload).ok()
    };
    let compressed = decrypted().ok_or_else(|| unavailable("is incomplete, or has been changed"))?;
    // The decoder's message could quote a secret.
    DesiredState::read_from(BufReader::new(GzDecoder::new(&*compressed)), hash)
        .map_err(|_| unavailable("cannot be read"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use ksync_manifest::{Manifest, Object, Origin, Redactor};
    use ksync_plan::{Desired, Pointers, RenderInputs, Target};
    use serde_json::json;

    use super::*;

    fn keys() -> Keys {
        Keys::new(b"seed", b"hash", b"seal")
    }

    fn web() -> Owner {
        Owner::new("shop", "web")
    }

    fn state(filler: &str) -> DesiredState {
        let metadata = json!({"name": "db", "annotations": {"helm.sh/hook": "pre-install"}});
        let data = json!({"url": "db://hunter22", "pin": "7", "filler": filler, "third": 1.0 / 3.0});
        let object = Object::new(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
        let manifests = [Manifest { object, origin: Origin { path: "a.yaml".to_owned(), line: Some(3) } }];
        let [volatile, secret] =
            ["/data/pin", "/data/url"].map(|pointer| Pointers::from([(0, vec![pointer.to_owned()])]));
        let (owner, scopes) = (web(), BTreeMap::new());
        let target = Target::new(&owner, "shop", &scopes);
        let desired = Desired::prepare(&manifests, (&volatile, &Default::default()), &secret, &target).unwrap();
        let (mut secrets, read) =
            (Redactor::default(), [(desired.objects[0].object.id(), Some("1".to_owned()))].into());
        secrets.add("hunter22");
        DesiredState {
            inputs: Arc::new(RenderInputs { secrets, read, ..RenderInputs::default() }),
            ..DesiredState::new(desired, keys().hash.hash(&json!(1)))
        }
    }

    fn assert_same(opened: &DesiredState, state: &DesiredState) {
        let (one, other) = (&opened.desired.objects[0], &state.desired.objects[0]);
        assert!(one.object == other.object && one.hook.is_some() && one.hook == other.hook);
        assert_eq!(
            (&one.origin, &one.volatile, &one.secret_fields),
            (&other.origin, &other.volatile, &other.secret_fields)
        );
        assert_eq!(
            (&opened.inputs.read, &*opened.inputs.secrets.redact("hunter22")),
            (&state.inputs.read, "[redacted]")
        );
    }

    #[test]
    fn a_small_state_is_inline_and_a_large_one_is_in_chunks_and_both_come_back_whole() {
        let noise: String = (0..12_000).map(|number| keys().hash.hash(&json!(number))).collect();
        for (state, chunks) in [(state(""), 0), (state(&noise), 2)] {
            let sealed = seal(&keys(), &web(), &state).unwrap();
            assert_eq!((sealed.snapshot.chunks, sealed.snapshot.data.is_empty()), (chunks, chunks > 0));
            assert_eq!(sealed.snapshot.secret_fields[0].paths, ["/data/pin", "/data/url"]);
            assert_same(&open(&keys(), &web(), &state.hash, &sealed.snapshot, &sealed.chunks).unwrap(), &state);
        }
    }

    #[test]
    fn a_snapshot_opens_only_unchanged_with_its_keys_and_for_its_own_application_and_state() {
        let (hash, snapshot) = (state("").hash, seal(&keys(), &web(), &state("")).unwrap().snapshot);
        let changed = Snapshot { data: format!("AAAA{}", &snapshot.data[4..]), ..snapshot.clone() };
        for (keys, application, hash, snapshot, why) in [
            (Keys::new(b"seed", b"hash", b"other"), web(), &hash, &snapshot, "no longer has"),
            (Keys::new(b"seed", b"other", b"seal"), web(), &hash, &snapshot, "no longer has"),
            (keys(), Owner::new("other", "web"), &hash, &snapshot, "has been changed"),
            (keys(), web(), &keys().hash.hash(&json!(2)), &snapshot, "has been changed"),
            (keys(), web(), &hash, &changed, "has been changed"),
        ] {
            let failure = open(&keys, &application, hash, snapshot, &[]).unwrap_err();
            assert!(failure.message.contains(why), "{failure}");
        }
    }

    /// Users keep snapshots across upgrades.
    #[test]
    fn a_stored_snapshot_of_format_1_still_opens() {
        let snapshot = serde_json::from_str(include_str!("../testdata/snapshot-1.json")).unwrap();
        assert_same(&open(&keys(), &web(), &state("").hash, &snapshot, &[]).unwrap(), &state(""));
    }
}
