//! Charts in the repository.

use std::sync::Arc;

use ksync_api::Helm;
use ksync_manifest::Object;
use ksync_render::{ApiKind, ClusterReader, Limits, Request, Result, ValuesText};
use ksync_testkit::programs::Program;
use serde_json::json;

use crate::{CHART, Files, assert_fails, config_map, objects, origins, render, renderer};

fn chart(value: &str) -> Files {
    Files::new(&[("app/Chart.yaml", CHART), ("app/templates/a.yaml", &config_map("a", value))])
}

fn with_helm(request: Request, helm: serde_json::Value) -> Request {
    let helm: Helm = serde_json::from_value(helm).unwrap();
    Request { render: ksync_api::Render { helm: Some(helm), ..Default::default() }, ..request }
}

/// Vendors the chart `part`, with this template, as an archive.
fn vendor(files: &Files, template: &str) {
    files.write("part/Chart.yaml", CHART.replace("web", "part")).write("part/templates/p.yaml", template);
    files.write("app/Chart.yaml", CHART.replace('}', ", dependencies: [{name: part, version: 1.0.0}]}"));
    files.run(Program::Helm, "package part --destination app/charts");
}

#[test]
fn a_chart_gives_what_helm_template_gives() {
    let files =
        chart("{{ list .Release.Name .Release.Namespace .Values (.Files.Glob \"conf/*\").AsConfig | toJson | quote }}");
    vendor(&files, &config_map("hook\n  annotations: {helm.sh/hook: pre-install}", "x"));
    files.write("app/crds/c.yaml", format!("# two\n---\n{}---\n{}", config_map("c1", "x"), config_map("c2", "x")));
    files.write("app/conf/read.txt", "text").write("app/conf/ignored.bak", "").write("app/.helmignore", "*.bak\n");
    files.write("app/values.yaml", "{kept: 1, dropped: 1, deep: {a: 1}}");
    files.write(
        "one.yaml",
        "dropped: null\ndeep: {b: 0644, c: yes}\nlist: [1, 2]\nlarge: 12345678901\nodd: \"\\x7f\\u0085é😀\"",
    );
    files.write("two.yaml", "deep: {b: 2}\nlist: [3]");
    let rendered = render(&with_helm(files.request("app"), json!({"valuesFiles": ["one.yaml", "two.yaml"]}))).unwrap();
    files.assert_same_as(&rendered, Program::Helm, "template shop app -n prod --include-crds -f one.yaml -f two.yaml");
    assert_eq!(
        origins(&rendered),
        ["app/charts/part/templates/p.yaml", "app/crds/c.yaml", "app/crds/c.yaml", "app/templates/a.yaml"]
    );
    assert!(rendered.volatile.is_empty());
}

#[test]
fn values_come_from_files_then_values_from_then_inline() {
    let files = chart("{{ .Release.Name }}-{{ .Values.a }}-{{ .Values.b }}-{{ .Values.c }}");
    files.write("values.yaml", "{a: file, b: file, c: file}");
    let settings = json!({"releaseName": "own", "valuesFiles": ["values.yaml"], "values": {"c": "inline"}});
    let mut request = with_helm(files.request("app"), settings);
    request.values_from.push(ValuesText {
        name: "Secret/a".into(),
        text: "{b: from, c: from}".into(),
        target_path: None,
        is_secret: true,
    });
    assert_eq!(objects(&render(&request).unwrap())[0]["data"]["value"], "own-file-from-inline");
}

#[test]
fn a_fault_names_its_file_and_keeps_secret_values_out() {
    let files = chart("{{ fail .Values.password }}");
    let mut request = files.request("app");
    request.values_from.push(ValuesText {
        name: "Secret/a".into(),
        text: "password: hunter22".into(),
        target_path: None,
        is_secret: true,
    });
    assert_fails(render(&request), "(app/templates/a.yaml:6:12): [redacted]");

    assert_fails(chart("{{ .Values.a.b }}").render("app"), "app/templates/a.yaml:6:");
    assert_fails(chart("{{ nosuch }}").render("app"), "app/templates/a.yaml:6");
    assert_fails(render(&with_helm(files.request("app"), json!({"valuesFiles": ["gone.yaml"]}))), "no file gone.yaml");
    assert_fails(files.write("app/values.yaml", "a: 1\nb: c: d").render("app"), "app/values.yaml:2: invalid YAML");
    files
        .write("app/values.yaml", "")
        .write("app/Chart.yaml", CHART.replace('}', ", dependencies: [{name: part, version: 1.0.0}]}"));
    assert_fails(
        files.render("app"),
        "not in charts/: part. Set render.fetchRemotes, or run `helm dependency build ./app`",
    );
}

#[test]
fn fields_from_chance_or_the_clock_are_named() {
    let template = "x
  password: {{ randAlphaNum 20 | quote }}
  ca.crt: {{ (genCA \"a\" 1).Cert | quote }}
  year: {{ now | date \"2006\" | quote }}
  from-values: {{ tpl .Values.stamp . | quote }}
  a/b: {{ randInt 0 1000000 | quote }}";
    let files = chart(template);
    files.write("app/values.yaml", "stamp: '{{ dateInZone \"2006-01\" now \"UTC\" }}'");
    files.write("app/templates/steady.yaml", config_map("steady", "x"));
    vendor(&files, &config_map("p", "d{{ now | date \"20060102\" }}"));
    let rendered = files.render("app").unwrap();
    let fields = ["a~1b", "ca.crt", "from-values", "password", "year"].map(|key| format!("/data/{key}"));
    assert_eq!(rendered.volatile, [(0, vec!["/data/value".to_owned()]), (1, fields.into())].into());
    let year = std::process::Command::new("date").arg("+%Y").output().unwrap().stdout;
    assert_eq!(
        objects(&rendered)[1]["data"]["year"],
        str::from_utf8(&year).unwrap().trim(),
        "the output has the real time"
    );
}

#[test]
fn the_same_definition_from_two_subcharts_is_one_object() {
    let files = chart("x");
    vendor(&files, &config_map("a", "x"));
    assert_eq!(files.render("app").unwrap().manifests.len(), 1);
    vendor(&files, &config_map("a", "other"));
    assert_fails(files.render("app"), "defined twice");
}

#[test]
fn a_random_name_changes_only_with_the_chart_and_what_refers_to_it_follows() {
    let name = "{{ $name := printf \"run-%s-job\" (randAlphaNum 6 | lower) }}";
    let both = format!("{name}\n{}---\n{}", config_map("{{ $name }}", "x"), config_map("user", "uses {{ $name }}"));
    let files = chart("x");
    files.write("app/templates/a.yaml", both);
    let first = objects(&files.render("app").unwrap());
    let name = first[0]["metadata"]["name"].as_str().unwrap();
    assert!(name.starts_with("run-") && name.ends_with("-job") && name.len() == 14, "{name}");
    assert_eq!(first[1]["data"]["value"], format!("uses {name}"));
    assert_eq!(objects(&files.render("app").unwrap()), first);
    assert_ne!(objects(&files.write("app/values.yaml", "a: 1").render("app").unwrap())[0]["metadata"]["name"], name);
}

#[test]
fn only_files_that_the_chart_may_read_call_for_new_random_values() {
    let counts = |template: &str, path: &str| {
        let files = chart(template);
        files.write("app/app.conf", "{{ $.Files.Get `inner.conf` }}").write("app/README.md", "{{ .Files.Glob `*` }}");
        let before = files.render("app").unwrap().input_key.clone();
        files.write(&format!("app/{path}"), "changed").render("app").unwrap().input_key != before
    };
    let named = r#"{{ tpl (.Files.Get "app.conf") . | quote }}"#;
    let paths = ["app.conf", "inner.conf", "README.md", "values-staging.yaml"];
    assert_eq!(paths.map(|path| counts(named, path)), [true, true, false, false]);
    assert!(counts(r#"{{ .Files.Get (print "app" ".conf") | quote }}"#, "README.md"));
    assert!(counts(r#"x{{ .Files.Glob "*.conf" | len }}"#, "README.md"));
}

/// A cluster with the one ConfigMap `settings`.
struct OneConfigMap;

impl ClusterReader for OneConfigMap {
    fn version(&self) -> Result<String> {
        Ok("v1.34.3-eks-1".into())
    }

    fn kinds(&self, _: bool) -> Result<Arc<Vec<ApiKind>>> {
        let (api_version, kind, plural) = ("v1".into(), "ConfigMap".into(), "configmaps".into());
        Ok(Arc::new(vec![ApiKind { api_version, kind, plural, namespaced: true }]))
    }

    fn read(&self, _: &ApiKind, namespace: &str, name: &str) -> Result<Vec<Object>> {
        let metadata = json!({"name": name, "namespace": namespace});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "found"}});
        // The controller blocks on its runtime here, which panics on a thread that drives another one.
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        Ok(runtime.block_on(async { (name == "settings").then(|| Object::new(object)).into_iter().collect() }))
    }
}

#[test]
fn helm_reads_the_cluster_through_ksync() {
    let files = chart(
        r#"{{ (lookup "v1" "ConfigMap" "prod" "settings").data.a }}-{{ len (lookup "v1" "ConfigMap" "prod" "absent") }}-{{ .Capabilities.KubeVersion.Minor }}"#,
    );
    let rendered = renderer(Limits::default()).render(&files.request("app"), Some(&OneConfigMap)).unwrap();
    assert_eq!(objects(&rendered)[0]["data"]["value"], "found-0-34");
}
