//! The fields that depend on a secret input are found, whatever a renderer does to the value.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_manifest::{Object, fingerprint};
use ksync_render::{ApiKind, ClusterReader, Limits, Rendered, Request, Result, ValuesText};
use ksync_testkit::Cluster;
use serde_json::{Value, json};

use crate::sops::Vault;
use crate::{CHART, Files, config_map, objects, render, renderer};

/// A chart of the ConfigMap `a`, which has a key for each expression, and of one that depends on nothing.
fn chart(expressions: &[(&str, &str)]) -> Files {
    let entries: String =
        expressions.iter().map(|(key, text)| format!("\n  {key}: {{{{ {text} | quote }}}}")).collect();
    let template = config_map("a", &format!("public{entries}"));
    Files::new(&[("Chart.yaml", CHART), ("templates/a.yaml", &template), ("templates/z.yaml", &config_map("z", "x"))])
}

fn with_secret(files: &Files, values: Value) -> Request {
    let values =
        ValuesText { name: "Secret/db".into(), text: values.to_string().into(), target_path: None, is_secret: true };
    Request { values_from: vec![values], ..files.request("") }
}

/// Each as the object's name and the pointer.
fn fields(rendered: &Rendered) -> Vec<String> {
    let of_object = |(at, pointers): (&usize, &Vec<String>)| {
        let name = rendered.manifests[*at].object.name();
        pointers.iter().map(|pointer| format!("{name}{pointer}")).collect::<Vec<_>>()
    };
    rendered.secret_fields.iter().flat_map(of_object).collect()
}

#[test]
fn a_value_is_found_however_a_template_reshapes_it() {
    let expressions = [
        ("b64enc", "print \"u:\" .Values.password | b64enc"),
        ("json", "toJson .Values.nested"),
        ("number", "add .Values.number 1"),
        ("pin", ".Values.pin"),
        ("replace", "replace \" \" \"%20\" .Values.password"),
        ("sha256sum", "sha256sum .Values.password"),
        ("signs", ".Values.signs"),
        ("trunc", "trunc 1 .Values.password"),
        ("upper", "upper .Values.password"),
        ("urlquery", "urlquery .Values.password"),
    ];
    let files = chart(&[&expressions[..], &[("overridden", ".Values.host"), ("switch", ".Values.on")]].concat());
    let values = json!({"password": "correct horse", "pin": "42", "number": 7, "nested": {"list": ["x"]}, "signs": "!?", "host": "a", "on": true});
    let mut request = with_secret(&files, values);
    request.render.helm = serde_json::from_value(json!({"values": {"host": "db.example"}})).unwrap();
    let rendered = render(&request).unwrap();
    assert_eq!(fields(&rendered), expressions.map(|(key, _)| format!("a/data/{key}")));
    assert_eq!(objects(&rendered)[0]["data"]["replace"], "correct%20horse");
    let message = r#"Invalid value: "correct%20horse", CORRECT HORSE, public"#;
    assert_eq!(rendered.secrets.redact(message), r#"Invalid value: "[redacted]", [redacted], public"#);
    assert!(rendered.notes.is_empty(), "{:?}", rendered.notes);

    request.values_from[0].is_secret = false;
    let public = render(&request).unwrap();
    assert!(public.secret_fields.is_empty());
    assert_eq!(public.input_key, rendered.input_key);
}

#[test]
fn a_secret_key_hides_its_map_and_a_secret_length_its_list() {
    let files = chart(&[]);
    let rest = "x\n  {{ .Values.user }}: x\nlist: {{ until (int .Values.count) | toJson }}";
    files.write("templates/a.yaml", config_map("a", rest));
    let rendered = render(&with_secret(&files, json!({"user": "alice", "count": 2}))).unwrap();
    assert_eq!(fields(&rendered), ["a/data", "a/list"]);
}

#[test]
fn values_that_cannot_keep_their_shape_are_altered_inside_base64_or_left_out() {
    let files = chart(&[
        ("decoded", "(mustFromJson (b64dec .Values.encoded)) | first"),
        ("mode", ".Values.mode"),
        ("password", "upper .Values.password"),
    ]);
    files.write("values.schema.json", json!({"properties": {"mode": {"enum": ["fast", "safe"]}}}).to_string());
    let values = json!({"encoded": BASE64.encode(r#"["token"]"#), "mode": "safe", "password": "hunter22"});
    let rendered = render(&with_secret(&files, values)).unwrap();
    assert_eq!(fields(&rendered), ["a/data/decoded", "a/data/mode", "a/data/password"]);
    assert!(rendered.notes.is_empty(), "{:?}", rendered.notes);
}

#[test]
fn an_object_that_exists_only_with_the_real_value_is_hidden_whole() {
    let files = chart(&[("password", ".Values.password")]);
    files.write(
        "templates/b.yaml",
        format!("{{{{ if eq .Values.mode \"ha\" }}}}\n{}{{{{ end }}}}", config_map("b", "x")),
    );
    let rendered = render(&with_secret(&files, json!({"mode": "ha", "password": "hunter22"}))).unwrap();
    assert_eq!(fields(&rendered), ["a/data/password", "b"]);
    assert!(rendered.notes[0].contains("mode in Secret/db"), "{:?}", rendered.notes);
}

#[test]
fn if_no_other_value_renders_all_templated_objects_are_hidden_and_the_key_is_named() {
    let files = chart(&[("mode", "upper .Values.db.mode")]);
    let schema = json!({"properties": {"db": {"required": ["mode"], "properties": {"mode": {"const": "hunter22"}}}}});
    files.write("values.schema.json", schema.to_string()).write("crds/c.yaml", config_map("c", "x"));
    let rendered = render(&with_secret(&files, json!({"db": {"mode": "hunter22"}, "other": "value"}))).unwrap();
    assert_eq!(fields(&rendered), ["a", "z"]);
    let notes = rendered.notes.join("\n");
    assert!(notes.contains("db.mode in Secret/db") && !notes.contains("hunter22"), "{notes}");
    assert_eq!(rendered.secrets.redact("ConfigMap HUNTER22"), "ConfigMap [redacted]");
}

#[test]
fn random_fields_and_names_do_not_hide_other_fields() {
    let files = chart(&[("mixed", "print (randAlpha 9) .Values.password"), ("password", "upper .Values.password")]);
    files.write("templates/b.yaml", config_map("run-{{ randAlpha 9 | lower }}", "x"));
    let rendered = render(&with_secret(&files, json!({"password": "hunter22"}))).unwrap();
    assert_eq!(fields(&rendered), ["a/data/mixed", "a/data/password"]);
    assert_eq!(rendered.volatile, [(0, vec!["/data/mixed".to_owned()])].into());
}

#[test]
fn only_the_encrypted_part_of_a_values_file_is_secret() {
    let template = config_map("a", "{{ .Values.host }}\n  pin: p{{ .Values.pin }}");
    let vault = Vault::new(&[("Chart.yaml", CHART), ("templates/a.yaml", &template), ("v.yaml", "host: db\npin: 12")]);
    let mut request = vault.encrypt("--encrypted-regex=^pin$ v.yaml").request("");
    request.render.helm = serde_json::from_value(json!({"valuesFiles": ["v.yaml"]})).unwrap();
    assert_eq!(fields(&render(&request).unwrap()), ["a/data/pin"]);
}

#[test]
fn in_plain_yaml_every_decrypted_value_is_secret_except_the_identity() {
    let list = "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: b}\n- metadata: {name: c}\n  data: {pin: '1', host: db}\n";
    let vault = Vault::new(&[("a.yaml", &config_map("a", "x\nlist:\n# comment\n- 1")), ("b.yaml", list)]);
    let rendered = render(&vault.encrypt("a.yaml").encrypt("--encrypted-regex=^pin$ b.yaml").request("")).unwrap();
    assert_eq!(fields(&rendered), ["a/data/value", "a/list/0", "c/data/pin"]);
}

#[test]
fn kustomize_is_followed_through_replacements_and_generators() {
    let source = json!({"name": "source", "fieldPath": "data.value", "options": {"delimiter": ":", "index": 1}});
    let kustomization = json!({
        "resources": ["source.yaml", "rest.yaml"],
        "configMapGenerator": [{"name": "made", "envs": ["a.env"], "files": ["b.txt"], "literals": ["PUBLIC=1"]}],
        "replacements": [{"source": source, "targets": [{"select": {"name": "target"}, "fieldPaths": ["data.value"]}]}],
    });
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {volumes: [{configMap: {name: made}}]}}";
    let vault = Vault::new(&[
        ("kustomization.yaml", &kustomization.to_string()),
        ("source.yaml", &config_map("source", "user:pw")),
        ("rest.yaml", &format!("{}---\n{pod}", config_map("target", "unset\n  other: pw"))),
        ("a.env", "PIN=7\n"),
        ("b.txt", "ab"),
    ]);
    let rendered = render(&vault.encrypt("source.yaml").encrypt("a.env").encrypt("b.txt").request("")).unwrap();
    let made = rendered.manifests.iter().map(|each| each.object.name()).find(|name| name.starts_with("made-")).unwrap();
    let mut found: Vec<_> = fields(&rendered).iter().map(|field| field.replace(made, "made")).collect();
    found.sort();
    assert_eq!(found, ["made/data/PIN", "made/data/b.txt", "source/data/value", "target/data/value"]);
}

/// Reads the Secrets of the real test cluster.
struct Secrets;

impl ClusterReader for Secrets {
    fn version(&self) -> Result<String> {
        Ok(Cluster::shared().request("GET", "/version", None).body["gitVersion"].as_str().unwrap().to_owned())
    }

    fn kinds(&self, _: bool) -> Result<Arc<Vec<ApiKind>>> {
        let (api_version, kind, plural) = ("v1".into(), "Secret".into(), "secrets".into());
        Ok(Arc::new(vec![ApiKind { api_version, kind, plural, namespaced: true }]))
    }

    fn read(&self, _: &ApiKind, namespace: &str, name: &str) -> Result<Vec<Object>> {
        let found = Cluster::shared().get(namespace, &format!("secret/{name}"));
        Ok(found.map(Object::new).into_iter().collect())
    }
}

#[test]
fn secrets_that_lookup_finds_are_followed_and_the_extra_run_looks_up_nothing_new() {
    let namespace = Cluster::shared().namespace("secret-fields");
    for name in ["foreign", "own"] {
        namespace
            .apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{pin: '12'}}}}"));
    }
    let pin =
        |name: &str| format!("lookup \"v1\" \"Secret\" .Release.Namespace {name} | dig \"data\" \"pin\" \"\" | b64dec");
    let files = chart(&[("foreign", &pin("\"foreign\"")), ("none", &pin(".Values.name")), ("own", &pin("\"own\""))]);
    files.write("templates/own.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: own}}");
    let request = Request { namespace: namespace.name().to_owned(), ..with_secret(&files, json!({"name": "absent"})) };
    let rendered = renderer(Limits::default()).render(&request, Some(&Secrets)).unwrap();
    assert_eq!(fields(&rendered), ["a/data/foreign", "a/data/own"]);
    assert_eq!(Vec::from_iter(rendered.lookups.iter().map(|id| &*id.name)), ["absent", "foreign", "own"]);
    let foreign = fingerprint(&Object::new(namespace.get("secret/foreign").unwrap()));
    let read: Vec<_> = rendered.read.iter().map(|(id, found)| (&*id.name, found.as_ref())).collect();
    assert_eq!(read, [("absent", None), ("foreign", Some(&foreign))]);
}
