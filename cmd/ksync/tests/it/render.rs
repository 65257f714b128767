//! `ksync render`, which needs no cluster.

use ksync_testkit::GitRepo;
use ksync_testkit::programs::{Program, path_of, search_path};

use crate::support::*;

/// Runs in a folder of the work tree.
pub(crate) fn render(git: &GitRepo, folder: &str, args: &str) -> Run {
    let mut command = ksync_command(&format!("render {args}"));
    command.env("PATH", search_path(Program::RENDER).unwrap()).env_remove("SOPS_AGE_KEY_FILE");
    Run::of(command.current_dir(git.path().join(folder)))
}

#[test]
fn uncommitted_files_are_rendered_with_bases_from_above_and_without_secret_values() {
    let git = GitRepo::new();
    git.write("base/all.yaml", config_map("settings", "on") + &secret("login", "hunter22"));
    git.write("base/kustomization.yaml", "resources: [all.yaml]");
    git.write("prod/kustomization.yaml", "{resources: [../base], namePrefix: prod-}");
    let list = render(&git, "prod", ". -o json").ok().never_says("hunter22").json();
    assert_eq!(list["kind"], "List");
    assert_eq!(list["items"][0]["metadata"]["name"], "prod-settings");
    assert_eq!(list["items"][1]["stringData"], json!({"value": "[redacted]"}));
    render(&git, "", "base --type yaml").ok().says("value: \"on\"").notes("skipped base/kustomization.yaml");
}

#[test]
fn a_chart_takes_values_a_release_name_and_a_namespace() {
    let git = GitRepo::new();
    git.write("My_Chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}").write("prod.yaml", "size: large");
    let value = "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Values.size }} {{ uuidv4 }}";
    git.write("My_Chart/templates/a.yaml", config_map("a", value));
    render(&git, "", "My_Chart")
        .ok()
        .says("my-chart default")
        .notes("ConfigMap/a differs on every render in /data/value");
    render(&git, "", "My_Chart -n shop -f prod.yaml --release-name own").ok().says("own shop large");
}

#[test]
fn a_fault_is_named_and_nothing_is_printed() {
    let git = GitRepo::new();
    git.write("app/a.yaml", config_map("a", "1")).write("app/b.yaml", "kind: Service\nmetadata:\n\tname: b\n");
    assert_eq!(render(&git, "", "app").exits(2).notes("app/b.yaml:3").notes("not tabs").stdout, "");
    render(&git, "", "gone").exits(2).notes("cannot read gone");
}

#[test]
fn a_field_that_depends_on_a_decrypted_value_is_not_printed() {
    let git = GitRepo::new();
    git.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}").write("secret.yaml", "pin: ab");
    git.write("chart/templates/a.yaml", config_map("a", "{{ upper .Values.pin }}"));
    let run = |program, args: &str| {
        let mut command = std::process::Command::new(path_of(program));
        Run::of(command.args(args.split(' ')).current_dir(git.path())).ok().stdout
    };
    run(Program::AgeKeygen, "-o key.txt");
    let recipient = run(Program::AgeKeygen, "-y key.txt");
    run(Program::Sops, &format!("--encrypt --in-place --age {} secret.yaml", recipient.trim()));
    let list = render(&git, "", "chart -f secret.yaml --age-key-file key.txt -o json").ok().json();
    assert_eq!(list["items"][0]["data"]["value"], "[redacted]");
}

/// Fills every list that the schema has, to any depth. With `item`, lists of two versions share one key and differ in another.
fn example(definitions: &Value, schema: &Value, item: u32, depth: usize) -> Option<Value> {
    let named = schema["$ref"].as_str().map(|name| &definitions[name.rsplit('/').next().unwrap()]);
    let schema = named.unwrap_or(schema);
    if schema["type"] == "array" {
        let keys = schema["x-kubernetes-list-map-keys"].as_array().cloned();
        let keys = keys.or_else(|| schema.get("x-kubernetes-patch-merge-key").map(|key| vec![key.clone()]));
        let Some(keys) = keys.filter(|_| depth > 0) else {
            let text = format!("k{item}");
            return Some(if schema["items"]["$ref"].is_null() { json!([text]) } else { json!([{"name": text}]) });
        };
        let keyed = |number: u32, mut fields: Value| {
            keys.iter().for_each(|key| fields[key.as_str().unwrap()] = format!("k{number}").into());
            fields
        };
        let shared = example(definitions, &schema["items"], item, depth - 1).unwrap_or_default();
        // The last one differs only in its second key, if there is one.
        let mut twin = keyed(0, json!({"from": item}));
        twin[keys.last().unwrap().as_str().unwrap()] = format!("twin{item}").into();
        return Some(json!([keyed(0, shared), keyed(item, json!({})), twin]));
    }
    let fields = schema["properties"].as_object().filter(|_| depth > 0)?.iter();
    let fields = fields.filter_map(|(name, field)| Some((name.clone(), example(definitions, field, item, depth - 1)?)));
    Some(fields.collect::<serde_json::Map<_, _>>()).filter(|fields| !fields.is_empty()).map(Value::Object)
}

/// ksync gives Kustomize a smaller schema than its own. The API server's says which lists there are to compare.
#[test]
fn a_patch_merges_every_list_of_every_kind_as_kustomize_alone_does() {
    let definitions = &cluster().request("GET", "/openapi/v2", None).success().unwrap()["definitions"];
    let version = |item: u32| -> String {
        let built_in = definitions.as_object().unwrap().iter().filter(|(name, _)| name.starts_with("io.k8s."));
        let objects = built_in.filter(|(name, _)| !name.ends_with("List")).filter_map(|(_, schema)| {
            let [kind] = &schema["x-kubernetes-group-version-kind"].as_array()?[..] else { return None };
            let [group, version, kind] = ["group", "version", "kind"].map(|part| kind[part].as_str().unwrap());
            let mut object = example(definitions, schema, item, 12).filter(|object| object["metadata"].is_object())?;
            object["apiVersion"] = format!("{group}/{version}").trim_start_matches('/').into();
            (object["kind"], object["metadata"]["name"]) = (kind.into(), version.into());
            Some(format!("---\n{object}\n"))
        });
        objects.collect()
    };
    let git = GitRepo::new();
    git.write("objects.yaml", version(1)).write("patches.yaml", version(2));
    git.write("kustomization.yaml", "{resources: [objects.yaml], patches: [{path: patches.yaml}]}");
    let theirs = Run::of(std::process::Command::new(path_of(Program::Kustomize)).arg("build").arg(git.path())).ok();
    let theirs = ksync_manifest::read_documents("output", theirs.stdout.as_bytes()).unwrap();
    let ours = render(&git, "", ". -o json").ok().json();
    assert!(theirs.len() > 50 && theirs.len() == ours["items"].as_array().unwrap().len());
    for object in theirs.iter().map(|document| &document.value) {
        let is_same = |own: &&Value| own["kind"] == object["kind"] && own["apiVersion"] == object["apiVersion"];
        assert_eq!(ours["items"].as_array().unwrap().iter().find(is_same), Some(object));
    }
}
