//! Which files of a folder count, and Jsonnet.

use serde_json::{Value, json};

use crate::{Files, assert_fails, config_map, objects, origins, render, with_settings};

#[test]
fn recurse_include_and_exclude_choose_the_files() {
    let files = Files::new(&[]);
    for (name, path) in [("a", "a.yaml"), ("b", "b.yml"), ("c", "eu/c.yaml"), ("d", "us/d.yaml")] {
        files.write(&format!("app/{path}"), config_map(name, "x"));
    }
    let names = |directory: Value| {
        let rendered = render(&with_settings(files.request("app"), json!({"directory": directory}))).unwrap();
        rendered.manifests.iter().map(|manifest| manifest.object.name()).collect::<String>()
    };
    assert_eq!(names(json!({})), "abcd");
    assert_eq!(names(json!({"recurse": false})), "ab");
    assert_eq!(names(json!({"include": "*.yaml"})), "acd");
    assert_eq!(names(json!({"exclude": "{a.yaml,us/*}"})), "bc");
}

#[test]
fn jsonnet_takes_variables_arguments_and_libraries() {
    let library =
        "{map(name, value): {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}, data: {value: value}}}";
    let program = "local k = import 'k.libsonnet';\nfunction(count) [k.map('a%d' % n, std.extVar('env') + importstr 'end.txt') for n in std.range(1, count)]";
    let files = Files::new(&[("vendor/k.libsonnet", library), ("app/main.jsonnet", program), ("app/end.txt", "!")]);
    let jsonnet = json!({"libs": ["vendor"], "extVars": [{"name": "env", "value": "prod"}], "tlas": [{"name": "count", "value": "1 + 1", "code": true}]});
    let rendered = render(&with_settings(files.request("app"), json!({"jsonnet": jsonnet}))).unwrap();
    assert_eq!(objects(&rendered).iter().map(|object| &object["data"]["value"]).collect::<Vec<_>>(), ["prod!"; 2]);
    assert!(origins(&rendered)[0].starts_with("app/main.jsonnet"));
    assert_fails(files.render("app"), "app/main.jsonnet");
}

#[test]
fn jsonnet_reads_nothing_outside_the_repository() {
    let outside = Files::new(&[("key", "hunter22")]);
    let program = format!(
        "{{apiVersion: 'v1', kind: 'ConfigMap', metadata: {{name: 'a'}}, data: {{a: importstr '{}/key'}}}}",
        outside.path().display()
    );
    assert!(
        !assert_fails(Files::new(&[("app/main.jsonnet", &program)]).render("app"), "app/main.jsonnet:1")
            .contains("hunter22")
    );
}

#[test]
fn a_folder_that_cannot_be_evaluated_is_an_error() {
    assert_fails(Files::new(&[("app/main.cue", "a: 1")]).render("app"), "main.cue");
    assert_fails(Files::new(&[("app/main.jsonnet", "{a: 1}")]).render("app"), "is in no Kubernetes object");
}
