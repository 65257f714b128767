//! What one Application parses is bounded as a whole.

use ksync_render::ValuesText;
use serde_json::json;

use crate::{CHART, Files, assert_fails, config_map, render};

const LIMIT: &str = "more than the limit of 192 MiB of memory";

/// About 300 bytes that take 40 MiB, which is within the limit on aliases for one file.
fn aliases(name: &str) -> String {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(7));
    format!("{}a0: &a0 {{a: b}}\n{}", config_map(name, "x"), (1..6).map(level).collect::<String>())
}

#[test]
fn small_files_with_aliases_are_refused_together_by_every_renderer() {
    let (files, names) = (Files::new(&[]), Vec::from_iter((0..150).map(|at| format!("f{at}.yaml"))));
    for name in &names {
        files.write(&format!("plain/{name}"), aliases(name)).write(&format!("chart/crds/{name}"), aliases(name));
    }
    files.render("plain/f0.yaml").unwrap();
    assert!(assert_fails(files.render("plain"), LIMIT).starts_with("plain/f"));

    let paths: Vec<_> = names.iter().map(|name| format!("plain/{name}")).collect();
    files.write("kustomization.yaml", json!({"resources": paths}).to_string());
    assert!(assert_fails(files.render(""), LIMIT).starts_with("plain/f"));

    let mut request = files.write("chart/Chart.yaml", CHART).request("chart");
    assert!(assert_fails(render(&request), LIMIT).starts_with("chart/crds/f"));
    request.render.helm = serde_json::from_value(json!({"valuesFiles": paths})).unwrap();
    assert!(assert_fails(render(&request), LIMIT).starts_with("plain/f"));
}

#[test]
fn dense_json_is_refused() {
    let items = r#"{"a":1},"#.repeat(400_000);
    let text = format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"a"}},"list":[{items}1]}}"#);
    assert!(assert_fails(Files::new(&[("a.json", &text)]).render(""), LIMIT).starts_with("a.json:1: "));
}

#[test]
fn repeated_runs_of_helm_take_memory_only_for_the_objects_that_differ() {
    let files = Files::new(&[
        ("Chart.yaml", CHART),
        ("templates/a.yaml", &config_map("a", "x{{ randAlpha 9 }}{{ .Values.a }}")),
    ]);
    for at in 0..6 {
        files.write(&format!("crds/{at}.yaml"), aliases(&format!("f{at}")));
    }
    let mut request = files.request("");
    request.values_from.push(ValuesText {
        name: "Secret/a".into(),
        text: "a: hunter22".into(),
        target_path: None,
        is_secret: true,
    });
    assert_eq!(render(&request).unwrap().secret_fields, [(6, vec!["/data/value".to_owned()])].into());
}

#[test]
fn twenty_thousand_ordinary_objects_fit() {
    let objects = |at: usize| {
        let (labels, ports) = (json!({"app": format!("app-{at}")}), json!([{"name": "http", "port": 80}]));
        let metadata = json!({"name": format!("app-{at}"), "labels": labels});
        let resources = json!({"requests": {"cpu": "10m"}, "limits": {"memory": "64Mi"}});
        let container = json!({"name": "app", "image": "example/app:1.0", "ports": [{"containerPort": 80}], "resources": resources});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
        let all = [
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels, "ports": ports}}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "one", "b": "two"}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        ];
        all.map(|object| format!("{object}\n---\n"))
    };
    let text: String = (0..5000).flat_map(objects).collect();
    assert_eq!(Files::new(&[("all.yaml", &text)]).render("").unwrap().manifests.len(), 20_000);
}
