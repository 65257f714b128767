//! Folders of YAML and JSON.

use crate::{CHART, Files, assert_fails, config_map, origins};

#[test]
fn manifests_are_found_at_any_depth_and_other_files_are_skipped_with_a_note() {
    let list = r#"{"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}]}"#;
    let files = Files::new(&[
        ("app/a.YAML", &format!("{}---\n{}", config_map("a", "x"), config_map("b", "x"))),
        ("app/deep/er/c.yml", &config_map("c", "x")),
        ("app/list.json", list),
        ("app/empty.yaml", "# nothing\n"),
        ("app/README.md", "a: b: c"),
        ("app/values.yaml", "replicas: 2"),
        ("app/.ksync.yaml", "{apiVersion: sync.kuvryn.io/v1alpha1, kind: Application, metadata: {name: a}}"),
        ("shared/d.yaml", &config_map("d", "x")),
        ("elsewhere/broken.yaml", "a: b: c"),
    ]);
    let rendered = files.link("app/shared", "../shared").render("./app/").unwrap();
    assert_eq!(
        origins(&rendered),
        ["app/a.YAML:1", "app/a.YAML:8", "app/deep/er/c.yml:1", "app/list.json:2", "shared/d.yaml:1"]
    );
    assert_eq!(
        rendered.notes,
        [".ksync.yaml", "values.yaml"].map(|name| format!("skipped app/{name}, which is not a Kubernetes manifest"))
    );
}

#[test]
fn what_might_be_a_manifest_is_never_skipped() {
    let good = config_map("a", "x");
    for (content, words) in [
        (good.replace("kind: ConfigMap\n", ""), "app/a.yaml:1: the object has no kind"),
        (good.replace("\ndata:", "\n---\ndata:"), "app/a.yaml:6: the object has no apiVersion"),
        (format!("<<<<<<< HEAD\n{good}=======\n"), "merge conflict"),
    ] {
        assert_fails(Files::new(&[("app/a.yaml", &content)]).render("app"), words);
    }
    assert_fails(Files::new(&[("app/web/Chart.yaml", CHART)]).render("app"), "./app/web is a Helm chart");
    assert_fails(Files::new(&[]).link("a.yaml", "gone").render(""), "a.yaml is a symbolic link that leads nowhere");
    assert_fails(Files::new(&[]).render("apps/web"), "the repository has no apps/web");
}

#[test]
fn an_object_defined_twice_names_both_places() {
    let files = Files::new(&[("a.yaml", &config_map("a", "x")), ("b.yaml", &config_map("a\n  namespace: test", "x"))]);
    assert_eq!(files.render("").unwrap().manifests.len(), 2);
    files.write("b.yaml", format!("\n{}", config_map("a\n  namespace: prod", "x")));
    assert_fails(files.render(""), "ConfigMap/a is defined twice: in a.yaml:1 and in b.yaml:2");
}

#[test]
fn a_file_of_five_megabytes_with_five_thousand_objects_is_read() {
    let all: Vec<_> = (0..5000).map(|index| config_map(&format!("c{index}"), &"x".repeat(1024))).collect();
    assert_eq!(Files::new(&[("all.yaml", &all.join("---\n"))]).render("").unwrap().manifests.len(), 5000);
}

#[test]
fn a_link_to_a_folder_that_is_gone_is_an_error() {
    let files = Files::new(&[("plain/a.yaml", &config_map("a", "x"))]);
    assert_fails(files.link("plain/common", "../shared").render("plain"), "plain/common is a symbolic link that leads");
    for link in ["templates", "crds", "charts/part"] {
        let files = Files::new(&[("Chart.yaml", CHART), ("charts/.keep", "")]);
        assert_fails(files.link(link, "gone").render(""), &format!("{link} is a symbolic link that leads nowhere"));
    }
}

#[test]
fn json_with_comments_is_skipped_unless_it_may_be_a_manifest() {
    for text in
        ["// Settings\n{\n  \"strict\": true\n}", "{\n  // On: always\n  \"strict\": true, /* yes */\n}", "// None\n{}"]
    {
        let rendered = Files::new(&[("tsconfig.json", text)]).render("").unwrap();
        assert_eq!(rendered.notes, ["skipped tsconfig.json, which is not a Kubernetes manifest"]);
    }
    assert_fails(Files::new(&[("a.json", "// Mine\n{\n  \"kind\": \"Service\"\n}")]).render(""), "a.json:");
    let unnamed = r#"{"metadata": {"name": "a"}, "spec": {}}"#;
    assert_fails(Files::new(&[("a.json", unnamed)]).render(""), "a.json:1: the object has no apiVersion");
}
