use ksync_diagnosis::Proposal;
use ksync_manifest::Object;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::world::*;

/// The first four are the subject.
fn troubled_world() -> Vec<Value> {
    let backend = json!({"service": {"name": "front", "port": {"number": 81}}});
    let ingress = json!({"defaultBackend": backend, "tls": [{"secretName": "tls"}]});
    let failing = json!({"conditions": [{"type": "Ready", "status": "False", "reason": "Failed", "message": "no"}]});
    let issued_by = json!({"secretName": "tls", "issuerRef": {"name": "ca"}});
    vec![
        deployment(5, 0),
        service(),
        object("networking.k8s.io/v1", "Ingress", "shop", None, ingress, json!({})),
        object("cert-manager.io/v1", "Certificate", "tls", None, issued_by, failing.clone()),
        // It needs the Secret that it should issue.
        object("cert-manager.io/v1", "Issuer", "ca", None, json!({"ca": {"secretName": "tls"}}), failing),
        replica_set(),
        crashing("a"),
        crashing("b"),
        unconfigured("c"),
        pending("d", 1),
    ]
}

fn pointers(value: &Value, here: String, found: &mut Vec<String>) {
    match value {
        Value::Object(entries) => {
            entries.iter().for_each(|(key, value)| pointers(value, format!("{here}/{key}"), found))
        }
        Value::Array(items) => {
            items.iter().zip(0..).for_each(|(item, index)| pointers(item, format!("{here}/{index}"), found))
        }
        _ => {}
    }
    found.push(here);
}

fn junk() -> impl Strategy<Value = Value> {
    let long = "é\u{1b}\n".repeat(2000);
    select(vec![
        json!(null),
        json!(i64::MAX),
        json!(i64::MIN),
        json!(""),
        json!(long),
        json!([[]]),
        json!({}),
        json!(true),
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_order_of_the_objects_does_not_matter(
        own in Just(troubled_world()[..4].to_vec()).prop_shuffle(),
        all in Just(troubled_world()).prop_shuffle(),
    ) {
        let world = troubled_world();
        let expected = judge(&subject(&world[..4]), &world, 100).0.causes;
        prop_assert!(expected.len() >= 5, "{expected:#?}");
        prop_assert_eq!(judge(&subject(&own), &all, 100).0.causes, expected);
    }

    #[test]
    fn junk_in_any_field_gives_bounded_plain_text_and_no_panic(
        changes in proptest::collection::vec((any::<Index>(), any::<Index>(), junk()), 1..12),
    ) {
        let mut world = troubled_world();
        for (object, field, junk) in changes {
            let (object, mut fields) = (object.get_mut(&mut world), Vec::new());
            pointers(object, String::new(), &mut fields);
            *object.pointer_mut(field.get::<String>(&fields)).unwrap() = junk;
        }
        let mut proposal = Proposal::default();
        for (after, before) in world[..4].iter().zip(troubled_world()) {
            proposal.change(Object::new(after.clone()), Some(Object::new(before)), 0);
        }
        proposal.prune(Object::new(world[4].clone()));
        for (workload, pod) in proposal.pods_to_try().collect::<Vec<_>>() {
            proposal.record_trial(workload, Ok(pod));
        }
        let predictions = predict(&proposal, &world).0.causes;
        for cause in judge(&subject(&world[..4]), &world, 100).0.causes.into_iter().chain(predictions) {
            let links = cause.chain.iter().flat_map(|link| [&link.api_version, &link.kind, &link.namespace, &link.name]);
            for text in [&cause.reason, &cause.message, &cause.hint, &cause.field].into_iter().chain(links) {
                prop_assert!(text.chars().count() <= 1100 && !text.contains(char::is_control), "{text:?}");
            }
        }
    }
}
