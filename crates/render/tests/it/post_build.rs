//! `render.kustomize`, `render.substitute` and Helm's parameters, against the programs that they stand in for.

use std::collections::BTreeMap;
use std::process::Command;

use ksync_render::{Request, ValuesText, VariablesText};
use ksync_testkit::programs::{Program, path_of};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::{CHART, Files, assert_fails, config_map, objects, render, with_settings};

const DEPLOYMENT: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: api}, spec: {selector: {matchLabels: {app: api}},
  template: {metadata: {labels: {app: api}}, spec: {containers: [{name: api, image: 'shop/api:1'}]}}}}";

fn expression() -> impl Strategy<Value = String> {
    let name = || proptest::sample::select(&["A", "PATHS", "EMPTY", "UNSET"][..]);
    let word = prop_oneof!["[a-c.*?]{1,3}", name().prop_map(|name| format!("${{{name}}}"))];
    let operator = proptest::sample::select(&[":=", ":-", "=", ":+", ":?", "#", "##", "%", "%%"][..]);
    let rest = prop_oneof![
        r"(|\^|\^\^|,|,,|:[0-9]|:[0-9]:[0-9]|/(/|#|%|)[a-c.]{1,2}/[x-z]{0,2})",
        (operator, word).prop_map(|(operator, word)| format!("{operator}{word}")),
    ];
    let variable = (name(), rest).prop_map(|(name, rest)| format!("${{{name}{rest}}}"));
    let piece = prop_oneof![4 => variable, 1 => r"(\$A |\$\$\{A\}|\$\{#A\}|a\\b|\$\$ |[a-z ]{1,3})"];
    proptest::collection::vec(piece, 1..4).prop_map(|pieces| format!("x{}x", pieces.concat()))
}

#[test]
fn substitution_agrees_with_flux_envsubst() {
    let values = BTreeMap::from([("A", "abCabc"), ("PATHS", "a.b/c.a"), ("EMPTY", "")]);
    let (mut runner, strategy) = (TestRunner::deterministic(), expression());
    let lines: Vec<_> = (0..2000).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect();
    let text = config_map("a", &format!("|\n    {}", lines.join("\n    ")));
    let files = Files::new(&[("app/a.yaml", &text)]);
    let mut flux = Command::new(path_of(Program::Flux));
    let input = std::fs::File::open(files.path().join("app/a.yaml")).unwrap();
    let printed = flux.arg("envsubst").env_clear().envs(&values).stdin(input).output().unwrap();
    assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    let theirs = ksync_manifest::read_documents("flux", &printed.stdout).unwrap().remove(0).value;
    let ours =
        render(&with_settings(files.request("app"), json!({"substitute": {"values": values, "allowUnset": true}})));
    let [ours, theirs] =
        [&objects(&ours.unwrap())[0], &theirs].map(|object| object["data"]["value"].as_str().unwrap().to_owned());
    assert_eq!(ours.lines().count(), lines.len());
    for ((line, ours), theirs) in lines.iter().zip(ours.lines()).zip(theirs.lines()) {
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
fn an_unset_variable_is_named_with_its_line_and_one_from_a_secret_is_secret() {
    let files = Files::new(&[("app/a.yaml", &config_map("a", "is-${TOKEN}"))]);
    let request = with_settings(files.request("app"), json!({"substitute": {"values": {"OTHER": "1"}}}));
    assert!(assert_fails(render(&request), "app/a.yaml:6").contains("TOKEN"));
    let entries = [("TOKEN".to_owned(), "hunter22".to_owned())].into();
    let variables_from = vec![VariablesText { name: "Secret/a".into(), entries, is_secret: true }];
    let rendered = render(&Request { variables_from, ..request }).unwrap();
    assert_eq!(objects(&rendered)[0]["data"]["value"], "is-hunter22");
    assert_eq!(rendered.secret_fields[&0].iter().collect::<Vec<_>>(), ["/data/value"]);
}

#[test]
fn patches_and_variables_give_what_flux_builds() {
    let opted_out = "{apiVersion: v1, kind: ConfigMap, metadata: {name: script, annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}, data: {run: 'echo ${HOME}'}}";
    let component = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {tier: gold}}";
    let files = Files::new(&[
        ("app/a.yaml", DEPLOYMENT),
        ("app/b.yaml", &config_map("b", "${REGION}-${ZONE:=a}")),
        ("app/c.yaml", opted_out),
        ("gold/kustomization.yaml", component),
    ]);
    let patches = json!([
        {"patch": "- {op: add, path: /spec/replicas, value: '${COUNT}'}", "target": {"kind": "Deployment"}},
        {"patch": "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {more: here}}"},
    ]);
    let (images, values) = (json!([{"name": "shop/api", "newTag": "2"}]), json!({"REGION": "eu", "COUNT": "3"}));
    let spec = json!({"targetNamespace": "live", "namePrefix": "eu-", "patches": patches, "images": images, "components": ["../gold"], "postBuild": {"substitute": values}});
    let overlay = json!({"namespace": "live", "namePrefix": "eu-", "patches": patches, "images": images, "components": ["../gold"]});
    let ours =
        render(&with_settings(files.request("app"), json!({"kustomize": overlay, "substitute": {"values": values}})));
    let ours = by_name(objects(&ours.unwrap()));
    assert_eq!(ours, built_by_flux(&files, &spec));
    assert_eq!(ours[0]["spec"]["replicas"], 3);
}

fn by_name(mut objects: Vec<Value>) -> Vec<Value> {
    objects.sort_by_key(|one| one["metadata"]["name"].to_string());
    objects
}

/// What a Kustomization with this spec makes of the folder `app`.
fn built_by_flux(files: &Files, spec: &Value) -> Vec<Value> {
    let metadata = json!({"name": "app", "namespace": "flux-system"});
    let theirs = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec});
    files.write("flux.yaml", theirs.to_string());
    let printed =
        files.run(Program::Flux, "build kustomization app --path app --kustomization-file flux.yaml --dry-run");
    let without_marks = |mut document: ksync_manifest::Document| {
        document.value["metadata"].as_object_mut().unwrap().remove("labels");
        document.value
    };
    by_name(ksync_manifest::read_documents("flux", &printed).unwrap().into_iter().map(without_marks).collect())
}

#[test]
fn a_folder_from_flux_is_built_and_patched_in_one_run() {
    let release = "apiVersion: example.com/v1\nkind: Release\nmetadata: {name: db}\nspec:\n  blank:\n  removed: null\n";
    let reader = "{apiVersion: v1, kind: Pod, metadata: {name: reader}, spec: {volumes: [{name: a, configMap: {name: settings}}]}}";
    let files = Files::new(&[
        ("app/db.yaml", release),
        ("app/more/reader.yml", reader),
        ("app/config/kustomization.yaml", "configMapGenerator: [{name: settings, literals: [a=1]}]"),
    ]);
    let patches = json!([
        {"patch": "{apiVersion: example.com/v1, kind: Release, metadata: {name: db}, spec: {retries: 2}}"},
        {"patch": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {b: '2'}}"},
    ]);
    let settings = json!({"convertedFrom": {"tool": "flux"}, "kustomize": {"patches": patches}});
    let ours = by_name(objects(&render(&with_settings(files.request("app"), settings)).unwrap()));
    assert_eq!(ours, built_by_flux(&files, &json!({"patches": patches})));
    assert_eq!(ours[0]["spec"], json!({"removed": null, "retries": 2}));
    assert_eq!(ours[1]["spec"]["volumes"][0]["configMap"]["name"], ours[2]["metadata"]["name"]);
}

#[test]
fn without_any_variable_the_text_can_stay_as_under_flux() {
    let files = Files::new(&[("app/a.yaml", &config_map("a", "${HOME}:$${PATH}"))]);
    let ours = |values: Value| {
        let substitute = json!({"values": values, "allowUnset": true, "skipWithoutVariables": true});
        objects(&render(&with_settings(files.request("app"), json!({"substitute": substitute}))).unwrap())
    };
    let [none, one] = [json!({}), json!({"OTHER": "x"})];
    assert_ne!(ours(none.clone()), ours(one.clone()));
    for values in [none, one] {
        assert_eq!(ours(values.clone()), built_by_flux(&files, &json!({"postBuild": {"substitute": values}})));
    }
}

#[test]
fn a_patched_chart_keeps_its_hooks_and_its_random_fields() {
    let hook = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-, annotations: {helm.sh/hook: pre-install}}}";
    let files = Files::new(&[
        ("web/Chart.yaml", CHART),
        ("web/templates/a.yaml", &config_map("a", "x{{ randAlpha 20 }}")),
        ("web/templates/b.yaml", hook),
    ]);
    let rendered =
        render(&with_settings(files.request("web"), json!({"kustomize": {"commonAnnotations": {"team": "shop"}}})))
            .unwrap();
    let position = |kind: &str| objects(&rendered).iter().position(|object| object["kind"] == kind).unwrap();
    assert_eq!(objects(&rendered)[position("ConfigMap")]["metadata"]["annotations"]["team"], "shop");
    assert_eq!(objects(&rendered)[position("Job")]["metadata"]["generateName"], "migrate-");
    assert_eq!(rendered.volatile[&position("ConfigMap")], ["/data/value"]);
}

#[test]
fn parameters_have_the_types_that_set_gives() {
    let template = config_map(
        "a",
        "{{ range $name, $value := .Values }}{{ $name }}={{ typeOf $value }}/{{ toJson $value | b64enc }},{{ end }}",
    );
    let files =
        Files::new(&[("web/Chart.yaml", CHART), ("web/values.yaml", "{gone: 1}"), ("web/templates/a.yaml", &template)]);
    let set = [
        "a=1",
        "b=007",
        "c=1.5",
        "d=true",
        "e=TRUE",
        "gone=null",
        "f=",
        "g={x,2}",
        "h[1].i=3",
        r"j\.k=-4",
        "l=9007199254740993",
        "m=0",
        "n=a=b",
    ];
    let parameter = |text: &&str| text.split_once('=').map(|(name, value)| json!({"name": name, "value": value}));
    let forced = json!({"name": "s", "value": "12", "forceString": true});
    let parameters: Value = set.iter().filter_map(parameter).chain([forced]).collect();
    let rendered = render(&with_settings(files.request("web"), json!({"helm": {"parameters": parameters}}))).unwrap();
    files.assert_same_as(
        &rendered,
        Program::Helm,
        &format!("template shop web --set {} --set-string s=12", set.join(" --set ")),
    );
}

#[test]
fn a_value_can_go_to_one_path_and_crds_and_missing_files_can_be_left_out() {
    let definition =
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.example.com}}";
    let files = Files::new(&[
        ("web/Chart.yaml", CHART),
        ("web/crds/a.yaml", definition),
        ("web/templates/a.yaml", &config_map("a", "{{ .Values.db.password }}")),
    ]);
    let mut settings = json!({"helm": {"skipCrds": true, "valuesFiles": ["web/absent.yaml"]}});
    assert_fails(render(&with_settings(files.request("web"), settings.clone())), "absent.yaml");
    settings["helm"]["ignoreMissingValuesFiles"] = true.into();
    let value = ValuesText {
        name: "Secret/db".into(),
        text: "hunter,22".into(),
        is_secret: true,
        target_path: Some("db.password".into()),
    };
    let rendered =
        render(&Request { values_from: vec![value], ..with_settings(files.request("web"), settings) }).unwrap();
    assert_eq!(objects(&rendered).iter().map(|object| &object["data"]["value"]).collect::<Vec<_>>(), ["hunter,22"]);
    assert!(!rendered.secrets.redact("hunter,22").contains("hunter"));
}

#[test]
fn a_list_for_a_target_path_keeps_its_large_numbers() {
    let template = config_map("a", "TEXT").replace("TEXT", "{{ join ` ` .Values.ids }}");
    let files = Files::new(&[
        ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("web/templates/a.yaml", &template),
    ]);
    for is_secret in [false, true] {
        let value = ValuesText {
            name: "ids".into(),
            text: "{123456789012,a}".into(),
            is_secret,
            target_path: Some("ids".into()),
        };
        let request = with_settings(files.request("web"), json!({"convertedFrom": {"tool": "flux"}}));
        let rendered = render(&Request { values_from: vec![value], ..request }).unwrap();
        assert_eq!(objects(&rendered)[0]["data"]["value"], "123456789012 a");
    }
}

#[test]
fn an_image_is_merged_with_the_kustomizations_own_as_by_each_tool() {
    let own = "{resources: [a.yaml], images: [{name: shop/api, newName: mirror/api, newTag: '2'}]}";
    let files = Files::new(&[("app/a.yaml", DEPLOYMENT), ("app/kustomization.yaml", own)]);
    for (tool, mut image, wanted) in [
        ("flux", json!({"newTag": "3"}), "mirror/api:3"),
        ("flux", json!({"newName": "other"}), "other:2"),
        ("flux", json!({"digest": "sha256:abc"}), "mirror/api@sha256:abc"),
        ("argocd", json!({"newTag": "3"}), "shop/api:3"),
        ("argocd", json!({"newName": "other"}), "other:1"),
        ("argocd", json!({"newName": "*", "newTag": "3"}), "mirror/api:3"),
        ("argocd", json!({"newName": "other", "newTag": "*"}), "other:2"),
    ] {
        image["name"] = "shop/api".into();
        let settings = json!({"convertedFrom": {"tool": tool}, "kustomize": {"images": [image]}});
        let rendered = render(&with_settings(files.request("app"), settings)).unwrap();
        assert_eq!(
            objects(&rendered)[0]["spec"]["template"]["spec"]["containers"][0]["image"],
            wanted,
            "{tool} {image}"
        );
    }
}

#[test]
fn argo_cds_common_labels_win_over_the_kustomizations_own() {
    let own = "{resources: [a.yaml], commonLabels: {zone: old, team: shop}}";
    let files = Files::new(&[("app/a.yaml", DEPLOYMENT), ("app/kustomization.yaml", own)]);
    let labels = json!([{"pairs": {"zone": "new"}, "includeSelectors": true}]);
    let settings = json!({"convertedFrom": {"tool": "argocd"}, "kustomize": {"labels": labels}});
    let rendered = render(&with_settings(files.request("app"), settings)).unwrap();
    assert_eq!(
        objects(&rendered)[0]["spec"]["selector"]["matchLabels"],
        json!({"app": "api", "zone": "new", "team": "shop"})
    );
}

#[test]
fn ranges_mean_what_they_mean_to_helm() {
    let versions = [
        "0.0.3",
        "0.0.4",
        "0.2.0",
        "0.2.5",
        "1.0.0",
        "1.2.0-rc.1",
        "1.2.0",
        "1.2.9",
        "1.3.0",
        "v1.10.1",
        "2.0.0-beta",
        "2.0.0",
        "2.1.0+b7",
    ];
    let bounds =
        ["0", "0.0", "0.0.3", "0.2", "0.2.1", "1", "1.x", "1.2", "1.2.x", "1.2.0", "v1.2.9", "1.2.0-0", "2.0.0-0", "*"];
    let simple = ["", "=", ">", ">=", "<", "<= ", "~", "^"]
        .into_iter()
        .flat_map(|operator| bounds.map(|bound| format!("{operator}{bound}")));
    let ranges = simple.chain(
        [">=1.0.0 <2.0.0", ">1, <=2.0", "1.0 - 1.2", "^0.2 || ~1.2", ">=1.2.0-0 <1.2.9", "!=1.2.0"].map(str::to_owned),
    );
    let pairs: Vec<_> = ranges.flat_map(|range| versions.map(|version| (range.clone(), version))).collect();
    let template = config_map("a", "{{ range .Values.pairs }}{{ semverCompare (first .) (last .) }} {{ end }}");
    let files = Files::new(&[
        ("web/Chart.yaml", CHART),
        ("web/values.yaml", &json!({"pairs": pairs}).to_string()),
        ("web/templates/a.yaml", &template),
    ]);
    let answers = objects(&files.render("web").unwrap())[0]["data"]["value"].as_str().unwrap().to_owned();
    assert_eq!(answers.split(' ').count(), pairs.len());
    let differs = |((range, version), theirs): &(&(String, &str), &str)| {
        range.parse::<ksync_api::VersionRange>().unwrap().highest([*version]).is_some().to_string() != *theirs
    };
    assert_eq!(pairs.iter().zip(answers.split(' ')).filter(differs).collect::<Vec<_>>(), []);
}
