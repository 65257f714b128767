//! Keyed hashes. They cover secret values, so a plain hash would let a reader test guesses.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use ksync_manifest::Manifest;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::hook::{self, Role};

#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    pub fn new(secret: &str) -> Self {
        let mut block = hmac::digest::Key::<Hmac<Sha256>>::default();
        block[..32].copy_from_slice(&Sha256::digest(secret));
        Self(Hmac::new(&block))
    }

    /// 64 hex digits. The order of a map's entries makes no difference.
    pub fn hash(&self, value: &Value) -> String {
        let mut mac = self.0.clone();
        feed(&mut mac, value);
        hex::encode(mac.finalize().into_bytes())
    }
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

/// Stands for what a render asks of the cluster. Moving an object to another file does not change it.
///
/// Fields that differ on every render are left out, and `input_key` stands in for them.
pub fn state_hash(
    key: &Key,
    manifests: &[Manifest],
    volatile: &BTreeMap<usize, Vec<String>>,
    input_key: &str,
    namespace: &str,
) -> String {
    let mut hashes = Vec::new();
    let mut inputs = "";
    for (index, Manifest { object, .. }) in manifests.iter().enumerate() {
        if matches!(hook::role(object), Ok(Role::Skipped | Role::Unsupported(_))) {
            continue;
        }
        let Some(pointers) = volatile.get(&index) else {
            hashes.push(key.hash(object.value()));
            continue;
        };
        let mut masked = object.value().clone();
        for pointer in pointers {
            masked.pointer_mut(pointer).map(Value::take);
        }
        hashes.push(key.hash(&masked));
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

    fn hash(objects: &[Value], volatile: &[&str], input_key: &str) -> String {
        let manifest = |object: &Value| Manifest { object: Object::new(object.clone()), origin: Origin::default() };
        let manifests: Vec<_> = objects.iter().map(manifest).collect();
        let volatile = volatile.iter().map(|pointer| (0, vec![(*pointer).to_owned()])).collect();
        state_hash(&Key::new("key"), &manifests, &volatile, input_key, "shop")
    }

    /// Stored Revisions hold this hash: changing it would roll every Application out again.
    #[test]
    fn the_hash_of_a_state_never_changes() {
        assert_eq!(
            hash(&[json!({"a": [1, "b", null]})], &[], ""),
            "82ee9d3ff6959368626982641f19da9ad0b2e37d2757843e864cf08bdc03811c"
        );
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
    fn another_key_gives_another_hash() {
        assert_ne!(Key::new("one").hash(&json!(1)), Key::new("two").hash(&json!(1)));
    }
}
