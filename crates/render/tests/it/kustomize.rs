//! Kustomizations.

use ksync_testkit::programs::Program;

use crate::{Files, assert_fails, config_map, origins};

const OVERLAY: &str = "
namePrefix: prod-
resources: [../../base, ../../linked/extra.yaml]
components: [../../parts/label]
patches: [{path: ../../patches/a.yaml}]
patchesStrategicMerge: ['{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {inline: \"on\"}}']
replacements: [{path: replace.yaml}]
configMapGenerator: [{name: made, files: [conf=../../conf/app.ini], envs: [vars.env]}]
secretGenerator: [{name: made, literals: [password=hunter22]}]
transformers: [../../plugins]
";

#[test]
fn every_kind_of_reference_gives_what_kustomize_build_gives() {
    let files = Files::new(&[
        ("envs/prod/kustomization.yaml", OVERLAY),
        ("envs/prod/vars.env", "MODE=0644\n"),
        ("envs/prod/ops.json", r#"[{"op": "add", "path": "/data/op", "value": "1"}]"#),
        (
            "envs/prod/replace.yaml",
            "{source: {kind: ConfigMap, name: a, fieldPath: data.value}, targets: [{select: {name: extra}, fieldPaths: [data.value]}]}",
        ),
        ("base/Kustomization", "Resources: [a.yaml]"),
        ("base/a.yaml", &config_map("a", "base")),
        ("base/unused.yaml", "a: b: c"),
        ("real/extra.yaml", &config_map("extra\n  annotations: {keep: me}", "x")),
        (
            "parts/label/kustomization.yml",
            "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, labels: [{pairs: {tier: é}}]}",
        ),
        ("patches/a.yaml", &config_map("a", "patched")),
        ("conf/app.ini", "[a]\r\nb = 1\r\n"),
        ("plugins/kustomization.yaml", "resources: [patch.yaml]"),
        (
            "plugins/patch.yaml",
            "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: ops.json, target: {name: .*extra}}",
        ),
    ]);
    let rendered = files.link("linked", "real").render("envs/prod").unwrap();
    files.assert_same_as(&rendered, Program::Kustomize, "build --load-restrictor=LoadRestrictionsNone envs/prod");
    let generated = "envs/prod/kustomization.yaml";
    assert_eq!(origins(&rendered), ["base/a.yaml", "real/extra.yaml", generated, generated]);
}

#[test]
fn a_generator_reads_its_own_kustomization_as_it_is_written() {
    let own = "resources: [a.yaml]\nconfigMapGenerator: [{name: own, files: [kustomization.yaml]}]\n";
    let files = Files::new(&[("app/kustomization.yaml", own), ("app/a.yaml", &config_map("a", "1"))]);
    files.assert_same_as(&files.render("app").unwrap(), Program::Kustomize, "build app");
}

#[test]
fn a_remote_reference_is_refused_at_any_depth() {
    for reference in [
        "https://example.invalid/all.yaml",
        "github.com/team/repo//base?ref=v1",
        "git@example.invalid:team/repo.git",
        "ssh://git@example.invalid/repo",
        "git::https://example.invalid/repo",
    ] {
        for field in ["resources: [R]", "components: [R]", "patches: [{path: R}]", "configMapGenerator: [{files: [R]}]"]
        {
            let base = format!("# base\n{}", field.replace('R', &format!("'{reference}'")));
            let files =
                Files::new(&[("app/kustomization.yaml", "resources: [../base]"), ("base/kustomization.yaml", &base)]);
            assert_fails(files.render("app"), &format!("base/kustomization.yaml:2: {reference} is remote"));
        }
    }
    let with_token = Files::new(&[("kustomization.yaml", "resources: ['https://me:t0ken@example.invalid/a']")]);
    assert_fails(with_token.render(""), ": https://example.invalid/a is remote");
}

#[test]
fn a_fault_names_its_file() {
    let plugin = "{apiVersion: viaduct.ai/v1, kind: ksops, metadata: {name: a}}";
    let files = Files::new(&[("app/plugin.yaml", plugin), ("app/broken.yaml", "a: 1\nb: c: d\n")]);
    for (kustomization, words) in [
        ("resources:\n- gone.yaml", "app/kustomization.yaml:2: there is no app/gone.yaml"),
        ("resources: [broken.yaml]", "app/broken.yaml:2: invalid YAML"),
        ("resources: [../../outside]", "app/kustomization.yaml:1: ../outside is outside the repository"),
        ("resources: [/outside]", "outside the repository"),
        ("resources: [..]", "has no kustomization.yaml"),
        ("resources: [.]", "cycle"),
        ("resorces: []", "app/kustomization.yaml: invalid Kustomization: json: unknown field \"resorces\""),
        ("generators: [plugin.yaml]", "app/plugin.yaml:1: ksops needs a plugin"),
        ("helmCharts: [{name: a}]", "app/kustomization.yaml:1: helmCharts needs render.fetchRemotes"),
    ] {
        files.write("app/kustomization.yaml", kustomization);
        let message = assert_fails(files.render("app"), words);
        assert_eq!(files.render("app").unwrap_err().message, message, "the same fault reads the same");
    }
}

#[test]
fn an_error_that_quotes_a_secret_is_redacted() {
    let files = Files::new(&[("kustomization.yaml", "secretGenerator: [{name: a, literals: [hunter22]}]")]);
    assert!(!assert_fails(files.render(""), "[redacted]").contains("hunter22"));
}

#[test]
fn a_kustomization_is_empty_when_kustomize_says_so() {
    let head = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
    let render = |rest: &str| Files::new(&[("kustomization.yaml", &format!("{head}{rest}"))]).render("");
    assert_fails(render(""), "is empty");
    assert_fails(render("resources:\n"), "is empty");
    assert!(render("resources: []\n").unwrap().manifests.is_empty());
}

#[test]
fn every_spelling_of_a_field_is_checked() {
    for (text, words) in [
        ("ConfigMapGenerator: []\nconfigMapGenerator: [{name: a, files: [../gone]}]", "yaml:2: ../gone is outside"),
        ("configMapGenerator: [{name: a, Files: [], files: [../gone]}]", "yaml:1: ../gone is outside"),
        ("re\u{17f}ources: [../gone]", "yaml:1: ../gone is outside"),
        ("HelmCharts: []\nhelmCharts: [{name: a}]", "yaml:2: helmCharts needs render.fetchRemotes"),
    ] {
        assert_fails(Files::new(&[("kustomization.yaml", text)]).render(""), words);
    }
}
