//! Keeps the random values that the cluster already has, such as a chart's generated passwords.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::Operation;
use ksync_manifest::Object;
use serde_json::Value;

use super::{Requests, lookup};
use crate::desired::{Desired, DesiredObject};
use crate::marks::Owner;
use crate::observations::Observations;
use crate::request::Request;
use crate::step::Step;

/// A shorter random text may occur inside another by chance.
const SHORTEST_SHARED: usize = 8;

/// `desired` with the live value in each field that differs on every render. `None` if it has those already.
pub fn keep_random_values(desired: &Desired, seen: &Observations) -> Result<Option<Desired>, Vec<Request>> {
    let (mut requests, mut live) = (Requests::default(), HashMap::new());
    for DesiredObject { object, .. } in desired.objects.iter().filter(|one| !one.volatile.is_empty()) {
        match lookup::live(seen, &object.id(), object) {
            Ok(Some((found, _))) if Owner::labelled_on(found).as_ref() == Some(seen.owner()) => {
                live.insert(object.id(), found.clone());
            }
            Ok(_) => {}
            Err(stop) => requests.settle(&mut Step::default(), stop),
        }
    }
    requests.or(())?;
    Ok(with_values_of(desired, |object| live.get(&object.id())))
}

/// A value that the render uses in several fields stays one value: the live one of the earliest stage.
fn with_values_of<'a>(desired: &Desired, live: impl Fn(&Object) -> Option<&'a Object>) -> Option<Desired> {
    let mut shared: Vec<(String, String)> = Vec::new();
    for one in desired.stages(Operation::Unchanged).into_iter().flat_map(|(_, objects)| objects).chain(&desired.objects)
    {
        let Some(live) = live(&one.object) else { continue };
        for pointer in &one.volatile {
            let text = |value: Option<&Value>| text_at(&one.object, pointer, value?);
            let pair = text(one.object.value().pointer(pointer)).zip(text(counterpart(&one.object, pointer, live)));
            shared.extend(
                pair.filter(|(own, _)| own.len() >= SHORTEST_SHARED && shared.iter().all(|(known, _)| known != own)),
            );
        }
    }
    let mut kept = desired.clone();
    for (one, original) in kept.objects.iter_mut().zip(&desired.objects) {
        for pointer in &original.volatile {
            let own =
                original.object.value().pointer(pointer).and_then(|value| text_at(&original.object, pointer, value));
            let encoded = |text: String| if is_encoded(&original.object, pointer) { BASE64.encode(text) } else { text };
            let same = shared.iter().find(|(known, _)| Some(known) == own.as_ref()).map(|(_, live)| live.clone());
            let inside =
                || own.clone().map(|text| shared.iter().fold(text, |text, (known, live)| text.replace(known, live)));
            let at_same_place = || counterpart(&original.object, pointer, live(&original.object)?).cloned();
            let value = same
                .map(encoded)
                .map(Value::from)
                .or_else(at_same_place)
                .or_else(|| inside().map(encoded).map(Value::from));
            if let Some((place, value)) = one.object.value_mut().pointer_mut(pointer).zip(value) {
                *place = value;
            }
        }
    }
    kept.objects.iter().zip(&desired.objects).any(|(new, old)| new.object != old.object).then_some(kept)
}

fn is_encoded(object: &Object, pointer: &str) -> bool {
    object.is("", "Secret") && pointer.starts_with("/data/")
}

fn text_at(object: &Object, pointer: &str, value: &Value) -> Option<String> {
    let text = value.as_str()?;
    if is_encoded(object, pointer) { String::from_utf8(BASE64.decode(text).ok()?).ok() } else { Some(text.to_owned()) }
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
    // A whole map or list may also hold what is not random, and the server's defaults.
    (!other.is_object() && !other.is_array()).then_some(other)
}

#[cfg(test)]
mod tests {
    use ksync_manifest::Origin;
    use serde_json::json;

    use super::*;

    fn object(kind: &str, name: &str, wave: &str, data: Value) -> Object {
        let metadata = json!({"name": name, "annotations": {"sync.kuvryn.io/sync-wave": wave}});
        Object::new(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data}))
    }

    fn kept(rendered: &[(Object, &str)], live: &[Object]) -> Option<Vec<Value>> {
        let desired = |(object, pointer): &(Object, &str)| {
            DesiredObject::new(object.clone(), Origin::default(), vec![(*pointer).to_owned()], Vec::new()).unwrap()
        };
        let desired = Desired { objects: rendered.iter().map(desired).collect(), ..Desired::default() };
        let kept = with_values_of(&desired, |object| live.iter().find(|live| live.id() == object.id()))?;
        Some(kept.objects.iter().map(|one| one.object["data"].clone()).collect())
    }

    #[test]
    fn a_password_in_several_places_stays_that_of_the_first_wave() {
        let secret = |name, wave, text: &str| object("Secret", name, wave, json!({"key": BASE64.encode(text)}));
        let url = |text: &str| object("ConfigMap", "url", "2", json!({"key": format!("db://{text}@host")}));
        let all = |text| [secret("late", "1", text), secret("early", "0", text), url(text)];
        let live = [secret("late", "1", "even-older"), secret("early", "0", "live-password")];
        let expected = all("live-password").map(|object| object["data"].clone());
        assert_eq!(kept(&all("new-password").map(|object| (object, "/data/key")), &live).unwrap(), expected);
        assert_eq!(kept(&all("live-password").map(|object| (object, "/data/key")), &live), None);
    }

    #[test]
    fn an_item_is_found_by_its_name_and_other_fields_stay_as_rendered() {
        let env = |items| object("Pod", "api", "0", items);
        let rendered = env(json!([{"name": "PIN", "value": "1", "more": "new"}]));
        let live = env(json!([{"name": "FIRST", "value": "2"}, {"name": "PIN", "value": "3", "more": "old"}]));
        assert_eq!(
            kept(&[(rendered, "/data/0/value")], &[live]).unwrap(),
            [json!([{"name": "PIN", "value": "3", "more": "new"}])]
        );
    }
}
