//! Keeps the random values that the cluster already has, such as a chart's generated passwords and certificates.

mod parts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::Operation;
use ksync_manifest::{Object, ObjectId};
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde_json::Value;

use self::parts::{SHORTEST_SHARED, Span, counterparts, is_pem, random_parts};
use crate::desired::{Desired, DesiredObject};

const RENEW: &str = "To renew all of them, change render.helm.renewRandomValues";

/// What happens to a random annotation or label of a Pod template.
#[derive(Clone, Copy, PartialEq)]
pub enum Restarts {
    /// It gets its new value, because the chart's author wants each rollout to restart the Pods.
    Allowed,
    Avoided,
}

/// A random field that holds a text.
struct Field<'a> {
    /// In the desired objects.
    index: usize,
    object: &'a Object,
    pointer: &'a str,
    is_encoded: bool,
    text: String,
    parts: Vec<Span>,
    restarts_pods: bool,
    /// For each part, its present value if that can be told. `None` if the field is new.
    present: Option<Vec<Option<String>>>,
}

/// `desired` with the values that its random fields have in `present`, and a `review` if that is not possible for all.
/// `None` if that changes nothing. A review stays, since its evidence may be gone the next time. `earlier` is what was last rolled out.
pub fn keep_random_values(
    desired: &Desired,
    earlier: Option<&Desired>,
    present: &BTreeMap<ObjectId, Object>,
    restarts: Restarts,
) -> Option<Desired> {
    let (mut kept, mut fields) = (desired.clone(), Vec::new());
    for (index, one) in in_order(desired) {
        for pointer in &one.volatile {
            let restarts_pods = restarts == Restarts::Allowed && restarts_pods(one, pointer);
            let live = present.get(&one.object.id()).filter(|_| !restarts_pods);
            match (one.object.value().pointer(pointer), live.and_then(|live| counterpart(&one.object, pointer, live))) {
                (Some(Value::String(text)), live) => {
                    fields.push(Field {
                        restarts_pods,
                        ..Field::new(index, one, pointer, text, live.and_then(Value::as_str))
                    });
                }
                // A whole map or list may also hold what is not random, and the server's defaults.
                (Some(own @ (Value::Object(_) | Value::Array(_))), Some(live)) if own != live => {
                    kept.review = kept.review.or_else(|| lost_value(&one.object, pointer));
                }
                (_, Some(live)) => set(&mut kept.objects[index].object, pointer, live.clone()),
                (_, None) => {}
            }
        }
    }
    let mut known = known_values(&fields);
    if let Some(why) = why_certificates_do_not_fit(&fields, &known) {
        kept.review = Some(format!("{why}, so the chart's certificates and keys are all renewed. That needs approval"));
        known.retain(|(own, _)| !is_pem(own));
        fields.retain(|field| !field.texts().any(is_pem));
    }
    let dropped = earlier.and_then(|earlier| dropped_field(earlier, desired));
    for field in &fields {
        kept.review = kept.review.or_else(|| field.problem(&known, dropped.as_deref()));
        set(&mut kept.objects[field.index].object, field.pointer, field.kept(&known).into());
    }
    let has_changed = kept.objects.iter().zip(&desired.objects).any(|(new, old)| new.object != old.object);
    (has_changed || kept.review != desired.review).then_some(kept)
}

/// Those with random values, the earliest stage first and hooks last.
fn in_order(desired: &Desired) -> Vec<(usize, &DesiredObject)> {
    let stages = desired.stages(Operation::Unchanged);
    let stage =
        |one: &DesiredObject| stages.iter().position(|(_, all)| all.iter().any(|other| std::ptr::eq(*other, one)));
    let mut random: Vec<_> = desired.objects.iter().enumerate().filter(|(_, one)| !one.volatile.is_empty()).collect();
    random.sort_by_cached_key(|(_, one)| (stage(one).unwrap_or(usize::MAX), !one.object.is("", "Secret")));
    random
}

fn restarts_pods(one: &DesiredObject, pointer: &str) -> bool {
    let is_selected_by = || one.volatile.iter().any(|other| other.starts_with("/spec/selector"));
    pointer.contains("/template/metadata/annotations")
        || (pointer.contains("/template/metadata/labels") && !is_selected_by())
}

fn set(object: &mut Object, pointer: &str, value: Value) {
    if object.value().pointer(pointer) != Some(&value) {
        object.value_mut().pointer_mut(pointer).into_iter().for_each(|place| place.clone_from(&value));
    }
}

/// A random text in an annotation or a label is a time or a checksum, as a rule.
fn lost_value(object: &Object, pointer: &str) -> Option<String> {
    (!pointer.contains("/metadata/")).then(|| {
        format!("the random value of {object} at {pointer} cannot be kept, because what surrounds it has changed. A new value needs approval")
    })
}

/// A random field of `earlier` that `desired` no longer has.
fn dropped_field(earlier: &Desired, desired: &Desired) -> Option<String> {
    earlier.objects.iter().filter(|one| one.hook.is_none()).find_map(|DesiredObject { object, volatile, .. }| {
        let stays = |pointer| desired.get(&object.id()).and_then(|new| counterpart(object, pointer, new)).is_some();
        let pointer = volatile.iter().find(|pointer| !pointer.contains("/metadata/") && !stays(pointer))?;
        Some(format!("{object} at {pointer}"))
    })
}

fn replace_all(text: &str, known: &[(String, String)]) -> Option<String> {
    let held = || known.iter().filter(|(own, _)| text.contains(own));
    held().next().map(|_| held().fold(text.to_owned(), |text, (own, present)| text.replace(own, present)))
}

/// Whether a text looks like a hash, or like a piece or another case of a value that is kept.
fn may_be_derived(text: &str, known: &[(String, String)]) -> bool {
    let is_digest = [32, 40, 64, 128].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let lower = text.to_lowercase();
    let shares_a_piece = |(own, _): &(String, String)| {
        let own = own.to_lowercase();
        let mut pieces = own.as_bytes().windows(SHORTEST_SHARED).flat_map(str::from_utf8);
        !is_pem(text)
            && pieces.any(|piece| piece.bytes().all(|byte| byte.is_ascii_alphanumeric()) && lower.contains(piece))
    };
    is_digest || known.iter().any(shares_a_piece)
}

/// Each rendered value with its present one. A value that is used in several fields stays one value: the first's.
fn known_values(fields: &[Field<'_>]) -> Vec<(String, String)> {
    let mut known: Vec<(String, String)> = Vec::new();
    let pairs = fields.iter().flat_map(|field| field.texts().zip(field.present.iter().flatten()));
    let mut pairs: Vec<_> = pairs.filter_map(|(own, present)| Some((own, present.as_ref()?))).collect();
    // One that holds another is made from it, so the shortest come first.
    pairs.sort_by_key(|(own, _)| own.len());
    for (own, present) in pairs.into_iter().filter(|(own, _)| own.len() >= SHORTEST_SHARED) {
        if known.iter().all(|(other, _)| other != own) {
            known.extend([(own.to_owned(), present.clone()), (BASE64.encode(own), BASE64.encode(present))]);
        }
    }
    known
}

/// A certificate works only with its key, and with the authority that has signed it.
fn why_certificates_do_not_fit(fields: &[Field<'_>], known: &[(String, String)]) -> Option<String> {
    let present = |own: &str| known.iter().find(|(other, _)| other == own).map(|(_, present)| present);
    let mut blocks =
        fields.iter().flat_map(|field| field.texts().filter(|own| is_pem(own)).map(move |own| (field, own)));
    let keeps_others = blocks.clone().any(|(_, own)| present(own).is_some_and(|present| present != own));
    blocks.find_map(|(Field { object, pointer, .. }, own)| match present(own) {
        None if keeps_others => {
            Some(format!("{object} gets a new certificate or key at {pointer}, which may belong to the others"))
        }
        Some(present) if host_names(own) != host_names(present) => {
            Some(format!("the certificate of {object} at {pointer} is for other host names now"))
        }
        _ => None,
    })
}

fn host_names(pem: &str) -> Option<BTreeSet<String>> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    Some(webpki::EndEntityCert::try_from(&der).ok()?.valid_dns_names().map(str::to_owned).collect())
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64.decode(text).ok()?).ok()
}

impl<'a> Field<'a> {
    fn new(index: usize, one: &'a DesiredObject, pointer: &'a str, raw: &str, live: Option<&str>) -> Self {
        let is_secret_data = one.object.is("", "Secret") && pointer.starts_with("/data/");
        let plain = decoded(raw)
            .filter(|plain| (is_secret_data || is_pem(plain)) && live.is_none_or(|live| decoded(live).is_some()));
        let is_encoded = plain.is_some();
        let read = |text: &str| if is_encoded { decoded(text) } else { Some(text.to_owned()) };
        // Bytes that are no text have no parts.
        let sample = one.samples.get(pointer).filter(|_| is_encoded || !is_secret_data).and_then(|sample| read(sample));
        let text = plain.unwrap_or_else(|| raw.to_owned());
        let parts = random_parts(&text, sample.as_deref());
        let present = live.filter(|live| !live.is_empty()).and_then(read);
        let present = present
            .map(|live| counterparts(&text, &parts, &live).into_iter().map(|one| one.map(str::to_owned)).collect());
        Self { index, object: &one.object, pointer, is_encoded, text, parts, restarts_pods: false, present }
    }

    fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.parts.iter().map(|part| &self.text[part.clone()])
    }

    /// What the part with this index becomes, unless it is a new value.
    fn value_of(&self, index: usize, known: &[(String, String)]) -> Option<String> {
        let own = &self.text[self.parts[index].clone()];
        let same = known.iter().find(|(other, _)| other == own).map(|(_, present)| present.clone());
        // As in the base64 of `user:password`, whose user must follow git.
        let encoded = decoded(own).and_then(|plain| replace_all(&plain, known)).map(|plain| BASE64.encode(plain));
        encoded.or(same).or_else(|| self.present.as_ref()?[index].clone()).or_else(|| replace_all(own, known))
    }

    fn kept(&self, known: &[(String, String)]) -> String {
        let mut text = self.text.clone();
        for (index, part) in self.parts.iter().enumerate().rev() {
            self.value_of(index, known).into_iter().for_each(|value| text.replace_range(part.clone(), &value));
        }
        if self.is_encoded { BASE64.encode(text) } else { text }
    }

    fn problem(&self, known: &[(String, String)], dropped: Option<&str>) -> Option<String> {
        let new = (0..self.parts.len())
            .find(|index| self.value_of(*index, known).is_none())
            .filter(|_| !self.restarts_pods)?;
        if self.present.is_some() {
            return lost_value(self.object, self.pointer);
        }
        let (object, pointer, own) = (self.object, self.pointer, &self.text[self.parts[new].clone()]);
        if pointer.contains("/metadata/") {
            return None;
        }
        let is_bcrypt = ["$2a$", "$2b$", "$2y$"].iter().any(|start| self.text.contains(start));
        let is_derived = [Some(own.to_owned()), decoded(own)].iter().flatten().any(|text| may_be_derived(text, known));
        if (is_bcrypt || is_derived) && !known.is_empty() {
            return Some(format!(
                "{object} gets a value at {pointer} that may be made from another random value. It would not match the \
                 one that is kept, so it needs approval. {RENEW}"
            ));
        }
        dropped.map(|dropped| {
            format!(
                "the random value of {dropped} goes, and {object} gets a new one at {pointer}. If that is a rename, it \
                 rotates the value, so it needs approval"
            )
        })
    }
}

/// The live value for a field of `object`. A list item with a name is found by that name.
fn counterpart<'a>(object: &Object, pointer: &str, live: &'a Object) -> Option<&'a Value> {
    let (mut own, mut other) = (object.value(), live.value());
    for step in pointer.split('/').skip(1).map(|step| format!("/{step}")) {
        let inner = own.pointer(&step)?;
        other = match (other, inner.get("name").filter(|_| own.is_array())) {
            (Value::Array(items), Some(name)) => items.iter().find(|item| item["name"] == *name)?,
            _ => other.pointer(&step)?,
        };
        own = inner;
    }
    Some(other)
}
