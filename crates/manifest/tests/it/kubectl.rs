//! The same text gives ksync and kubectl the same objects, or both refuse it.

use std::io::Write;
use std::process::{Command, Stdio};

use ksync_testkit::programs::{Program, path_of};
use proptest::prelude::*;
use serde_json::Value;

use crate::{manifests, seeded};

const HEAD: &str = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a, labels: {a: b}}\n";

fn read_by_kubectl(text: &str) -> Option<Vec<Value>> {
    let mut command = Command::new(path_of(Program::Kubectl));
    command
        .args(["label", "--local", "--overwrite", "--filename=-", "--output=json", "a=b"])
        .env("KUBECONFIG", "/dev/null");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap);
    output.status.success().then(|| objects.map(comparable).collect())
}

fn read_by_ksync(text: &str) -> Option<Vec<Value>> {
    Some(manifests(text).ok()?.into_iter().map(|manifest| comparable(manifest.object.into_value())).collect())
}

/// Floats are compared at single precision, because serde_json reads kubectl's output only to within a bit.
fn comparable(value: Value) -> Value {
    match value {
        Value::Number(number) if !number.is_i64() => format!("float {:e}", number.as_f64().unwrap() as f32).into(),
        Value::Array(items) => items.into_iter().map(comparable).collect(),
        Value::Object(entries) => {
            Value::Object(entries.into_iter().map(|(key, entry)| (key, comparable(entry))).collect())
        }
        other => other,
    }
}

#[test]
fn awkward_documents_are_read_as_kubectl_reads_them() {
    let bodies = [
        "v: [0644, 0o17, 0x1F, 0b11, -0x1f, 1_000, 09, 1e3, 1.10, 1., .5, +1, 1:30, 0x, 1e999, 9223372036854775808]",
        "v: [yes, No, on, OFF, y, n, ~, Null, nULL, tRUE, 2001-12-14, 2001-12-14T21:59:43Z, =, <<, '1', \"on\"]",
        "v: {1: a, 0x10: b, on: c, 1.50: d, 1e7: e, 2001-12-14: f, \"<<\": g, .inf: h}",
        "v: {~: a}",
        "v: {[a]: b}",
        "v: .nan",
        "v: 1\nv: 2",
        "v: [!!str 1, !!int '2', !!float 3, !!binary aGk=, !custom 4, !!bool 'yes', !!null '', ! 5]",
        "v: !!int a",
        "a: &a {p: 1}\nb:\n  !!merge <<: *a\nc: {!!merge '<<': [*a]}\nd: {! <<: *a}\ne: {!!str <<: *a}\nf: {!!merge g: *a}",
        "a: &a {p: 1}\nb: {!<tag:yaml.org,2002:merge> <<: *a}\nc: {!custom <<: *a}\nd: {! '<<': *a}\ne: !!merge <<",
        "v: [!!map {a: 1}, !!seq [1], !!set {a, b}, !!omap [a: 1], !!pairs [a: 1], !!str {a: 1}, !custom [1], !!null {}]",
        "v: [!!timestamp 2001-12-14, !!timestamp '2001-12-14T21:59:43Z', !!value =, !!yaml a, !!str , !!str ~]",
        "v: [!!int 0x1F, !!int '0644', !!int 1_000, !!float '1e3', !!float 0x10, !!bool 'Off', !!null ~, !!null 'null']",
        "v: [! true, ! '1', ! ~, !<tag:yaml.org,2002:int> '1', !<!local> 1]",
        "v: {!!str 1: a, !!int '2': b, !!bool 'on': c, !!binary aGk=: d, !custom 0x1: e}",
        "v: !!binary |\n  aGVs\n  bG8=\nw: !!str |\n  1\nx: !!int |-\n  1",
        "v: !!timestamp soon",
        "v: !!int 1.5",
        "v: !!bool 1",
        "v: !!null a",
        "v: !!binary '*'",
        "v: !e!unknown a",
        "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 0, <<: [*a, *b], r: 3}\nd:\n  <<: *a\n  q: 4",
        "a: &k name\n*k : 1",
        "v: {<<: 1}",
        "v: *nowhere",
        "v: &a [*a]",
        "v: |\n  no line break at the end",
        "v: |+\n  kept\n\n\nw: >-\n  folded\n  text\n\n   indented\nx: |2\n    deeper\n",
        "v: \"\\x41\\u00e9\\U0001F600\\t\\e\\N\\_ \\\n  joined\"",
        "v: 'it''s\n\n  two'",
        "v: plain\n  goes on # comment\nw: a#b\nx: a:b\nz: http://host:80/?a=b",
        "v: [a, b,]\nw: {a, b: }\nx: [a: b]\nz: {\"a\":1}",
        "v: [\n1,\n2\n]",
        "v:\n- a\n-\n- - b\n? w\n: c",
        "v:\t1\t# tabs",
        "v:\n\t- 1",
        "v: a: b",
        "v: {{ template }}",
        "v: @at",
        "v: \"open",
        "v: 1\n...\n",
        "v: 1\n--- # nothing\n# more\n---\n",
        "v: |\r\n  crlf\r\n  lines\r\n",
    ];
    let json = r#"{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a", "labels": {"a": "b"}}, "v": ["\ud83d\ude00\/", 1.5]}"#;
    let whole = [
        format!("\u{feff}{HEAD}---\n\u{feff}{HEAD}"),
        format!("{json}\n\t{json}{}", json.replace("\\ud83d\\ude00", "").replace("1.5", "1e3")),
        format!("{{apiVersion: v1, kind: List, items: [{}]}}", json.replace("\\ud83d\\ude00\\/", "")),
        "apiVersion: v1\nkind: RoleList\nitems:\n- metadata: {name: a, labels: {a: b}}".to_owned(),
    ];
    let texts = bodies.map(|body| format!("{HEAD}{body}")).into_iter().chain(whole);
    let compared = texts.map(|text| (read_by_ksync(&text), read_by_kubectl(&text), text));
    let differing = compared.filter(|(ours, theirs, _)| ours != theirs);
    let report: String = differing
        .map(|(ours, theirs, text)| format!("{text}\n ksync {}\n kubectl {}\n", Value::from(ours), Value::from(theirs)))
        .collect();
    assert!(report.is_empty(), "{report}");
}

fn scalar() -> impl Strategy<Value = String> {
    prop_oneof![
        "[-+]?[0-9_.][0-9_.eE+-]{0,6}",
        "[-+]?0[xXoObB]?[0-9a-fA-F_]{0,5}",
        "[-+]?[0-9]{15,22}(\\.0)?",
        "(?i:y|n|yes|no|on|off|true|false|null)|~|[0-9]{1,2}:[0-9]{2}|20[0-9]{2}-0[1-9]-[0-2][1-9]",
        "[a-zé][a-z0-9 /@*&!|>%,'\"#{}=-]{0,8}",
        "'[a-z0-9 :#\"\\\\]{0,6}'",
        "[|>][+-]?\n    [a-z]{1,3}(\n{1,2} {4,6}[a-z#:]{1,3}){0,3}\n?",
    ]
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn random_scalars_are_read_as_kubectl_reads_them(values in prop::collection::vec(scalar(), 0..400)) {
        let text = format!("{HEAD}v:\n{}", values.iter().map(|value| format!("- k: {value}\n")).collect::<String>());
        let theirs = read_by_kubectl(&text);
        prop_assert!(theirs.is_some());
        prop_assert_eq!(read_by_ksync(&text), theirs);
    }
}
