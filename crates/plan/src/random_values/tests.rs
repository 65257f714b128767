use ksync_manifest::Origin;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

/// The name of a ConfigMap, its text in two renders, and its live text unless that is empty.
type Case<'a> = (&'a str, [&'a str; 3]);

fn object(name: &str, text: &str) -> Object {
    Object::new(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": text}}))
}

fn keep(pointer: &str, all: impl Iterator<Item = (Object, String, Option<Object>)>, restarts: Restarts) -> Desired {
    let (mut desired, mut present) = (Desired::default(), BTreeMap::new());
    for (object, sample, live) in all {
        present.extend(live.map(|live| (live.id(), live)));
        let mut one = DesiredObject::new(object, Origin::default(), vec![pointer.to_owned()], Vec::new()).unwrap();
        one.samples.insert(pointer.to_owned(), sample);
        desired.objects.push(one);
    }
    let kept = keep_random_values(&desired, None, &present, restarts).unwrap_or(desired);
    assert!(keep_random_values(&kept, None, &present, restarts).is_none(), "a second time changes {kept:?}");
    kept
}

/// The texts, and whether they need approval.
fn kept(cases: &[Case<'_>]) -> (Vec<String>, bool) {
    let all = cases.iter().map(|(name, [own, sample, live])| {
        (object(name, own), (*sample).to_owned(), (!live.is_empty()).then(|| object(name, live)))
    });
    let kept = keep("/data/key", all, Restarts::Allowed);
    let texts = kept.objects.iter().map(|one| one.object["data"]["key"].as_str().unwrap().to_owned());
    (texts.collect(), kept.review.is_some())
}

fn pem(body: &str) -> String {
    format!("-----BEGIN KEY-----\n{body}\n-----END KEY-----\n")
}

#[test]
fn a_password_stays_one_value_in_old_and_new_fields_and_in_base64() {
    let [own, sample, live] = ["Rendered00", "Sample0000", "LiveValue0"];
    let (encoded, url) = (|text| BASE64.encode(text), |text| format!("db://me:{text}@host"));
    let cases: [Case<'_>; 4] = [
        ("first", [own, sample, live]),
        ("second", [own, sample, "EvenOlder0"]),
        ("url", [&url(own), &url(sample), ""]),
        ("encoded", [&encoded(own), &encoded(sample), ""]),
    ];
    assert_eq!(kept(&cases), (vec![live.into(), live.into(), url(live), encoded(live)], false));
}

#[test]
fn the_text_around_a_random_value_follows_git() {
    for (rendered, live, expected) in [
        ("db://me:*@new:5432", "db://me:LiveValue0@old", "db://me:LiveValue0@new:5432"),
        (
            "port: 2\npassword: *\nmore: 1\n",
            "port: 1\npassword: LiveValue0\n",
            "port: 2\npassword: LiveValue0\nmore: 1\n",
        ),
        ("*.new.example", "LiveValue0.old.example", "LiveValue0.new.example"),
        ("password=*", "password=Short", "password=Short"),
        ("*", "set by hand!", "set by hand!"),
    ] {
        let [own, sample] = ["Rendered00", "Sample0000"].map(|random| rendered.replace('*', random));
        assert_eq!(kept(&[("a", [&own, &sample, live])]), (vec![expected.to_owned()], false), "{rendered}");
    }
}

#[test]
fn a_value_that_cannot_be_told_from_other_changes_needs_approval() {
    let case = ("a", ["user=new,key=Rendered00", "user=new,key=Sample0000", "user=Different0,key=LiveValue0"]);
    assert_eq!(kept(&[case]), (vec![case.1[0].to_owned()], true));
}

#[test]
fn a_new_password_needs_no_approval_and_a_new_hash_beside_a_kept_password_does() {
    let password = ("password", ["Rendered00", "Sample0000", "LiveValue0"]);
    assert!(!kept(&[password, ("other", ["Another000", "Another111", ""])]).1);
    let (texts, needs_approval) = kept(&[password, ("hash", ["me:$2a$10$abcdefghij", "me:$2a$10$klmnopqrst", ""])]);
    assert_eq!((&*texts[0], needs_approval), ("LiveValue0", true));
}

#[test]
fn a_password_inside_base64_is_kept_and_the_rest_follows_git() {
    let auth = |user: &str, password: &str| format!(r#"{{"auth":"{}"}}"#, BASE64.encode(format!("{user}:{password}")));
    // The base64 of the last has a plus sign before the random part.
    for (user, old_user) in [("me", ""), ("new", "old"), ("ab>cd?", "")] {
        let live = if old_user.is_empty() { String::new() } else { auth(old_user, "LiveValue0") };
        let [own, sample] = ["Rendered00", "Sample0000"].map(|password| auth(user, password));
        let cases = [("password", ["Rendered00", "Sample0000", "LiveValue0"]), ("auth", [&own, &sample, &live])];
        assert_eq!(kept(&cases), (vec!["LiveValue0".to_owned(), auth(user, "LiveValue0")], false));
    }
}

#[test]
fn a_renamed_password_needs_approval_and_so_does_another_spelling_of_a_kept_one() {
    let with = |name: &str| {
        let pointers = vec!["/data/key".to_owned()];
        let one = DesiredObject::new(object(name, "Rendered00"), Origin::default(), pointers, Vec::new()).unwrap();
        Desired { objects: vec![one], ..Desired::default() }
    };
    let review = |earlier| keep_random_values(&with("new"), Some(&with(earlier)), &BTreeMap::new(), Restarts::Allowed);
    assert!(review("old").unwrap().review.unwrap().contains("ConfigMap/old at /data/key goes"));
    assert!(review("new").is_none());
    let password = ("password", ["Rendered00", "Sample0000", "LiveValue0"]);
    assert!(kept(&[password, ("upper", ["RENDERED0", "SAMPLE000", ""])]).1);
}

#[test]
fn certificates_are_kept_or_renewed_as_a_set() {
    let [authority, key, sample, live_authority, live_key] = ["a+1", "k/1", "s", "A+0", "K/0"].map(pem);
    let encoded = [&authority, &sample].map(|text| BASE64.encode(text));
    let bundle = ("bundle", [&*encoded[0], &*encoded[1], ""]);
    let all =
        |live_key| [("ca", [&*authority, &*sample, &*live_authority]), ("key", [&*key, &*sample, live_key]), bundle];
    let whole_set = vec![live_authority.clone(), live_key.clone(), BASE64.encode(&live_authority)];
    assert_eq!(kept(&all(&live_key)), (whole_set, false));
    assert_eq!(kept(&all("")), (vec![authority.clone(), key.clone(), encoded[0].clone()], true));
}

#[test]
fn a_pod_annotation_is_kept_only_where_no_restart_is_meant() {
    let pod = |text: &str| Object::new(json!({"spec": {"template": {"metadata": {"annotations": {"roll": text}}}}}));
    for (restarts, expected) in [(Restarts::Allowed, "new"), (Restarts::Avoided, "old")] {
        let one = std::iter::once((pod("new"), "other".to_owned(), Some(pod("old"))));
        assert_eq!(keep("/spec/template/metadata/annotations/roll", one, restarts).objects[0].object, pod(expected));
    }
}

#[test]
fn an_item_is_found_by_its_name_and_other_fields_stay_as_rendered() {
    let env = |items| Object::new(json!({"env": items}));
    let own = env(json!([{"name": "PIN", "value": 1, "more": "new"}]));
    let live = env(json!([{"name": "FIRST", "value": 2}, {"name": "PIN", "value": 3, "more": "old"}]));
    let kept = keep("/env/0/value", std::iter::once((own, String::new(), Some(live))), Restarts::Allowed);
    assert_eq!(kept.objects[0].object["env"], json!([{"name": "PIN", "value": 3, "more": "new"}]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn unchanged_text_keeps_its_random_values(
        around in prop::array::uniform3("[a-z]{1,5}[ :@\né][a-z]{0,3}[ =\n]"),
        random in prop::array::uniform6("[A-Za-z0-9]{12}"),
    ) {
        let [own, sample, live] = [0, 2, 4].map(|at| format!("{}{} {}{}@{}", around[0], random[at], around[1], random[at + 1], around[2]));
        prop_assert_eq!(kept(&[("a", [&own, &sample, &live])]), (vec![live.clone()], false));
    }

    #[test]
    fn no_text_causes_a_panic(texts in prop::array::uniform3("(-----BEGIN |-----END |-----|[ab1é:=\n ]){0,12}")) {
        let parts = random_parts(&texts[0], Some(&texts[1]));
        prop_assert_eq!(counterparts(&texts[0], &parts, &texts[2]).len(), parts.len());
    }
}
