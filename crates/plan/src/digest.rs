//! Keyed hashes. They cover secret values, so a plain hash would let a reader test guesses.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use ksync_manifest::Manifest;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::hook::{self, Role};

/// A keyed hash has 64 hex digits: the HMAC, the ID of its key, and this.
const FORMAT: &str = "00000002";
const MAC_DIGITS: usize = 48;
const ID_DIGITS: usize = 8;

/// A value is hashed with the seed, and the result with the secret key. The seed need not be secret. Release 0.1.0
/// stored the first result, so the second step alone makes its hashes safe, without the values that they cover.
#[derive(Clone)]
pub struct Key {
    seeded: Hmac<Sha256>,
    secret: Hmac<Sha256>,
    id: String,
}

impl Key {
    pub fn new(seed: &[u8], secret: &[u8]) -> Self {
        let secret = keyed(secret);
        let id = hex::encode(secret.clone().chain_update("id").chain_update(seed).finalize().into_bytes());
        Self { seeded: keyed(seed), secret, id: id[..ID_DIGITS].to_owned() }
    }

    /// The order of a map's entries makes no difference.
    pub fn hash(&self, value: &Value) -> String {
        self.protect(&hash_with(&self.seeded, value))
    }

    pub fn has_made(&self, hash: &str) -> bool {
        hash.strip_suffix(FORMAT).is_some_and(|rest| rest.ends_with(&self.id))
    }

    /// What a hash of release 0.1.0 is under this key. `None` for any other text.
    pub fn rekeyed(&self, hash: &str) -> Option<String> {
        (hash.len() == 64 && !hash.ends_with(FORMAT)).then(|| self.protect(hash))
    }

    fn protect(&self, seeded: &str) -> String {
        let mac = hex::encode(self.secret.clone().chain_update(seeded).finalize().into_bytes());
        format!("{}{}{FORMAT}", &mac[..MAC_DIGITS], self.id)
    }
}

/// For a value that owes nothing to secrets.
pub fn public_hash(value: &Value) -> String {
    hash_with(&keyed(b""), value)
}

pub fn keyed(key: &[u8]) -> Hmac<Sha256> {
    let mut block = hmac::digest::Key::<Hmac<Sha256>>::default();
    block[..32].copy_from_slice(&Sha256::digest(key));
    Hmac::new(&block)
}

fn hash_with(mac: &Hmac<Sha256>, value: &Value) -> String {
    let mut mac = mac.clone();
    feed(&mut mac, value);
    hex::encode(mac.finalize().into_bytes())
}

fn feed(mac: &mut Hmac<Sha256>, value: &Value) {
    match value {
        Value::Object(entries) => {
            mac.update(b"{");
            for (key, entry) in entries.iter().collect::<BTreeMap<_, _>>() {
                feed(mac, &Value::from(key.as_str()));
                feed(mac, entry);
            }
            mac.update(b"}");
        }
        Value::Array(items) => {
            mac.update(b"[");
            items.iter().for_each(|item| feed(mac, item));
            mac.update(b"]");
        }
        scalar => {
            mac.update(scalar.to_string().as_bytes());
            mac.update(b",");
        }
    }
}

/// What the hash of a state covers besides the objects of its rollouts.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    /// The hashes that ksync 0.1.0 has stored leave the failure hooks and delete hooks out.
    pub event_hooks: bool,
    /// Whether `input_key` counts even if no field is random.
    pub inputs: bool,
}

/// Stands for what a render asks of the cluster. Moving an object to another file does not change it.
///
/// Fields that differ on every render are left out, and `input_key` stands in for them.
pub fn state_hash(
    key: &Key,
    manifests: &[Manifest],
    volatile: &BTreeMap<usize, Vec<String>>,
    input_key: &str,
    (namespace, coverage): (&str, Coverage),
) -> String {
    let mut hashes = Vec::new();
    let mut inputs = if coverage.inputs { input_key } else { "" };
    for (index, Manifest { object, .. }) in manifests.iter().enumerate() {
        match hook::role(object) {
            Ok(Role::Skipped) => continue,
            Ok(Role::Hook(hook)) if hook.runs_only_on_events() && !coverage.event_hooks => continue,
            _ => {}
        }
        let Some(pointers) = volatile.get(&index) else {
            hashes.push(hash_with(&key.seeded, object.value()));
            continue;
        };
        let mut masked = object.value().clone();
        for pointer in pointers {
            masked.pointer_mut(pointer).map(Value::take);
        }
        hashes.push(hash_with(&key.seeded, &masked));
        inputs = input_key;
    }
    hashes.sort_unstable();
    key.hash(&serde_json::json!([namespace, inputs, hashes]))
}

#[cfg(test)]
mod tests {
    use ksync_manifest::{Object, Origin};
    use serde_json::json;

    use super::*;

    fn key() -> Key {
        Key::new(b"key", b"secret")
    }

    fn hash(objects: &[Value], volatile: &[&str], input_key: &str) -> String {
        let manifest = |object: &Value| Manifest { object: Object::new(object.clone()), origin: Origin::default() };
        let manifests: Vec<_> = objects.iter().map(manifest).collect();
        let volatile = volatile.iter().map(|pointer| (0, vec![(*pointer).to_owned()])).collect();
        state_hash(&key(), &manifests, &volatile, input_key, ("shop", Coverage::default()))
    }

    /// Stored Revisions hold this hash: changing it would roll every Application out again.
    #[test]
    fn the_hash_of_a_state_never_changes() {
        let released = "82ee9d3ff6959368626982641f19da9ad0b2e37d2757843e864cf08bdc03811c";
        let now = hash(&[json!({"a": [1, "b", null]})], &[], "");
        assert_eq!(now, "578230222867f48afafe127de6787f3723d5ade1e14063b5abf711c600000002");
        assert_eq!((key().rekeyed(released), key().rekeyed(&now)), (Some(now), None));
    }

    #[test]
    fn only_the_objects_matter_and_not_their_order_or_files() {
        let (a, b) = (json!({"a": 1}), json!({"b": 1}));
        assert_eq!(hash(&[a.clone(), b.clone()], &[], "one"), hash(&[b, a.clone()], &[], "two"));
        assert_ne!(hash(&[a], &[], ""), hash(&[json!({"a": "1"})], &[], ""));
    }

    #[test]
    fn a_random_field_counts_through_the_inputs() {
        let first = hash(&[json!({"password": "x"})], &["/password"], "one");
        assert_eq!(first, hash(&[json!({"password": "y"})], &["/password"], "one"));
        assert_ne!(first, hash(&[json!({"password": "x"})], &["/password"], "two"));
    }

    #[test]
    fn another_key_gives_another_hash_and_knows_that_it_has_not_made_this_one() {
        let own = key().hash(&json!(1));
        assert!(key().has_made(&own));
        for other in [Key::new(b"key", b"other"), Key::new(b"other", b"secret")] {
            assert!(other.hash(&json!(1))[..MAC_DIGITS] != own[..MAC_DIGITS] && !other.has_made(&own));
        }
    }
}
