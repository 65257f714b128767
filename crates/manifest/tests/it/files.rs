//! Files as people save them, broken ones, and hostile ones.

use ksync_manifest::{is_clearly_not_a_manifest, read_documents, read_subtree};
use proptest::prelude::*;
use serde_json::json;

use crate::{manifests, seeded};

const SAMPLE: &str = "# head\n---\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: é\ndata:\n  a/b: |\n    one\n    two\nlist:\n- 1\n- k: v\n";

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, start: &str) {
    let message = manifests(text).unwrap_err().to_string();
    assert!(message.starts_with(start), "{message}");
}

#[test]
fn marks_utf_16_and_crlf_change_nothing() {
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let expected = manifests(SAMPLE).unwrap();
    assert_eq!(expected[0].origin.to_string(), "app.yaml:4");
    for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(manifests(bytes).unwrap(), expected);
    }
}

#[test]
fn every_field_has_its_line() {
    let document = read_documents("app.yaml", SAMPLE.as_bytes()).unwrap().remove(0);
    let pointers = ["", "/metadata", "/metadata/name", "/data/a~1b", "/list/1/k", "/metadata/absent/deeper"];
    assert_eq!(pointers.map(|pointer| document.line_of(pointer)), [4, 6, 7, 9, 14, 6]);
    let json = read_documents("app.json", b"{\n\t\"a\": 1\n}\n{\n\t\"b\": [\n\t\t2\n\t]\n}").unwrap();
    assert_eq!((json[1].line, json[1].line_of("/b/0")), (4, 6));
}

#[test]
fn json_is_read_as_a_json_parser_reads_it() {
    let object = r#"{"a": "\ud83d\ude00 \uD55C \\ud800 \/ # ---", "<<": [1, -2.5, true, null, {}, []], "b": -1}"#;
    let expected: serde_json::Value = serde_json::from_str(object).unwrap();
    for space in ["", " ", "\t", "\n", "\n\t", "\t\n", "\r\n\t\t"] {
        let spaced = object.replace(": ", &format!(":{space}")).replace(", ", &format!("{space},{space}"));
        let text = format!("{space}{spaced}{space}{spaced}{space}");
        let documents = read_documents("", text.as_bytes()).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(documents.iter().map(|document| &document.value).collect::<Vec<_>>(), [&expected; 2], "{text:?}");
    }
    assert_eq!(read_documents("", b"{\"a\": 1}\n---\nb: 2").unwrap().len(), 2);
    assert_refused("{}\n{\n\"a\": [}\n", "app.yaml:3: invalid YAML");
}

#[test]
fn bytes_that_are_not_text_are_refused_with_their_line() {
    assert_refused("a: 1\n\0b: 2", "app.yaml:2: this is not UTF-8");
    assert_refused(b"a\0:\0 \0b\0", "app.yaml:1: this is not UTF-8");
    assert_refused(b"\xff\xfea\0\n\0\x00\xd8a\0", "app.yaml:2: this is not UTF-8");
    assert_eq!(read_documents("", "a: \u{fffd}".as_bytes()).unwrap()[0].value["a"], "\u{fffd}");
}

#[test]
fn a_broken_manifest_is_refused_with_its_line_and_cause() {
    assert_refused(SAMPLE.replace("kind", "Kind"), "app.yaml:4: the object has no kind");
    assert_refused(SAMPLE.replace("  name: é", "  name: 404"), "app.yaml:7: metadata.name is not text");
    assert_refused(SAMPLE.replace("é", "a\n  labels: {on-call: no}"), "app.yaml:8: \"on-call\" in metadata.labels");
    assert_refused(SAMPLE.replace("  name", "\tname"), "app.yaml:7: invalid YAML");
    assert_refused("kind: List\napiVersion: v1\nitems:\n- 1\n", "app.yaml:4: this is not a Kubernetes object");
    assert_refused("kind: List\nitems:\n- 1\n", "app.yaml:1: the object has no apiVersion");
    assert_refused(b"a: 1\nb: caf\xe9\n", "app.yaml:2: this is not UTF-8");
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, advice) in [
        (format!("```yaml\n{SAMPLE}```\n"), "Markdown fence"),
        (SAMPLE.replace(": ", ":\u{a0}"), "no-break spaces"),
        ("// settings\n{\n  \"kind\": \"List\"\n}".to_owned(), "// comments"),
    ] {
        let message = manifests(text).unwrap_err().message;
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn only_what_is_clearly_something_else_may_be_skipped() {
    let skipped = |text: &str| is_clearly_not_a_manifest(&read_documents("", text.as_bytes()).unwrap()[0]);
    for other in [
        "{replicas: 2, kind: Deployment, image: {tag: v1}}",
        "{extends: default, rules: {}, items: [{name: a}]}",
        "{name: CI, on: push, jobs: {}}",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
        "{apiVersion: 1, datasources: []}",
        "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}",
        "[{op: add, path: /a, value: 1}]",
    ] {
        assert!(skipped(other), "{other}");
    }
    for broken in [
        "{apiVersion: v1}",
        "{kind: Service}",
        "{apiversion: v1, Kind: Service}",
        "{kind: Service, metadata: {name: a}}",
        "{metadata: {name: a}, spec: {}}",
        "{metadata: {name: a}, rules: []}",
        "{metadata: {name: a}, subjects: []}",
        "{metadata: {name: a}, roleRef: {}}",
        "{metadata: {name: a}, webhooks: []}",
        "{kind: List, items: [{apiVersion: v1, kind: Service}]}",
        "{items: [{apiVersion: v1, kind: Service}]}",
        "[{apiVersion: v1, kind: Service}]",
        "apiVersion:v1 kind:Service",
    ] {
        assert!(!skipped(broken), "{broken}");
    }
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
    let ladder = format!("a0: &a0 x\n{}", (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect::<String>());
    for (text, words) in [
        (bomb, "aliases expand"),
        (ladder, "nested more than"),
        ("- ".repeat(100_000), "nested more than"),
        ("[".repeat(100_000), "app.yaml:1: "),
        ("{\"a\":".repeat(100_000) + "1" + &"}".repeat(100_000), "app.yaml:1: "),
    ] {
        let message = manifests(text).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn files_share_a_budget_and_one_that_is_refused_takes_nothing_from_it() {
    let (budget, text) = (ksync_manifest::Budget::new(1 << 20), "- a: b\n".repeat(700));
    let read = |path, text: &str| ksync_manifest::read_documents_within(path, text.as_bytes(), &budget);
    read("one.yaml", &text).unwrap();
    let error = read("two.yaml", &text).unwrap_err();
    assert!(error.path == "two.yaml" && error.message.contains("limit of 1 MiB"), "{error}");
    read("three.yaml", &text[..700]).unwrap();
}

#[test]
fn a_branch_is_read_by_itself() {
    let text = b"entries:\n  a: [{v: &one 1}]\n  b: [{v: *one}]\ngenerated: now\n";
    assert_eq!(read_subtree("", text, &["entries", "b"]).unwrap(), json!([{"v": 1}]));
    assert_eq!(read_subtree("", text, &["entries", "c"]).unwrap(), json!(null));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_text_causes_a_panic(
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[-:&*!|>'\"%?,#{}\\[\\]\n\r\t \\\\a0é\u{feff}]{1,3}|<<: |&a |\\*a|---\n|!!binary "), 1..8),
        is_json: bool,
    ) {
        let mut text = if is_json { r#"{"kind": "List", "items": [{"a": "\ud83d\ude00"}]} {}"# } else { SAMPLE }.to_owned();
        for (place, insertion) in edits {
            text.insert_str(text.floor_char_boundary(place.index(text.len())), &insertion);
        }
        if let Err(error) = manifests(&text) {
            prop_assert!((1..=text.len() + 1).contains(&error.line), "{}", error);
        }
    }
}
