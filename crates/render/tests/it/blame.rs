//! From a field back to its line and its commit.

use ksync_api::{Cause, Helm, ResourceRef, reason};
use ksync_render::{Limits, Question, Request};
use ksync_source::{History, Tree};
use ksync_testkit::GitRepo;
use serde_json::json;

use crate::{CHART, config_map, renderer, request};

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: api
          image: shop/api:1.0
          args:
            - |
              serve
              --fast
          envFrom:
            - secretRef: {name: db}
            - configMapRef: {name: settings}
";
const CONTAINER: &str = "spec.template.spec.containers[name=api]";

fn in_container(field: &str) -> Cause {
    Cause { field: format!("{CONTAINER}{field}"), ..Cause::default() }
}

fn refusal(problem: &str) -> Cause {
    let message = format!("failed to create typed patch object (prod/api; apps/v1, Kind=Deployment): .{problem}");
    Cause { reason: reason::APPLY_REFUSED.to_owned(), message, ..Cause::default() }
}

fn request_for(git: &GitRepo, path: &str) -> Request {
    request(Tree::of_folder(git.path()), path)
}

/// `PATH:LINE SUBJECT` for each cause, which is taken to be about the one Deployment.
fn origins<const N: usize>(git: &GitRepo, request: &Request, causes: [Cause; N]) -> [String; N] {
    let (renderer, history) = (renderer(Limits::default()), History::of_folder(git.path(), "HEAD"));
    let rendered = renderer.render(request, None).unwrap();
    let object = &rendered.manifests.iter().find(|made| made.object.kind() == "Deployment").unwrap().object;
    let chain = vec![ResourceRef { namespace: "prod".to_owned(), ..object.reference() }];
    let blame = renderer.blame(request, &rendered, history.as_ref(), None).defined_in(Some(".ksync.yaml"));
    causes.map(|cause| {
        let origin = blame.origin(&Question::of_cause(&Cause { chain: chain.clone(), ..cause })).unwrap();
        format!("{origin} {}", origin.subject).trim().to_owned()
    })
}

#[test]
fn in_plain_yaml_it_is_the_line_of_the_field() {
    let (git, first) = (GitRepo::new(), config_map("settings", "1") + "---\n");
    git.write("app/all.yaml", DEPLOYMENT).commit("Add");
    let renamed = DEPLOYMENT.replace("name: db", "name: dbx");
    git.write("app/all.yaml", &renamed).commit("Rename");
    git.write("app/all.yaml", first + &renamed.replace("--fast", "--slow")).commit("Slow down");
    let causes = [".envFrom[0].secretRef.name", ".image", ".args", ".resources.limits"].map(in_container);
    assert_eq!(
        origins(&git, &request_for(&git, "app"), causes),
        ["app/all.yaml:24 Rename", "app/all.yaml:18 Add", "app/all.yaml:19 Slow down", "app/all.yaml:17 Slow down"]
    );
}

#[test]
fn an_item_of_a_list_has_its_own_lines_and_a_subject_keeps_no_secret() {
    let git = GitRepo::new();
    let secret = "- {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {key: hunter2222}}\n";
    let item = format!("- {}", DEPLOYMENT.replace('\n', "\n  "));
    git.write("app/list.yaml", format!("apiVersion: v1\nkind: List\nitems:\n{secret}{item}")).commit("Use hunter2222");
    assert_eq!(origins(&git, &request_for(&git, "app"), [in_container(".image")]), ["app/list.yaml:15 Use [redacted]"]);
}

#[test]
fn with_kustomize_it_is_the_resource_patch_or_setting_that_set_the_value() {
    let git = GitRepo::new();
    let overlay = "\
resources: [../base]
namePrefix: prod-
images:
  - {name: shop/api, newTag: '2.0'}
replicas:
  - name: api
    count: 3
configMapGenerator:
  - {name: settings, literals: [MODE=fast]}
patches:
  - path: limits.yaml
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/envFrom/0/secretRef/name
        value: other
      - {op: add, path: /spec/pausd, value: true}
  - target: {kind: StatefulSet}
    patch: '- {op: replace, path: /spec/replicas, value: 3}'
";
    let patch = |memory: &str| {
        let head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: api}\nspec:\n  template:\n    spec:\n";
        let container = "      containers:\n        - name: api\n          resourcez:\n";
        format!("{head}{container}            memory: {memory}\n")
    };
    git.write("base/kustomization.yaml", "resources: [api.yaml]").write("base/api.yaml", DEPLOYMENT).commit("Base");
    git.write("prod/kustomization.yaml", overlay).write("prod/limits.yaml", patch("1Gi")).commit("Overlay");
    git.write("prod/limits.yaml", patch("1Mi")).commit("Shrink");
    let causes = [
        in_container(".image"),
        Cause { field: "spec.replicas".to_owned(), ..Cause::default() },
        in_container(".envFrom[0].secretRef.name"),
        in_container(".envFrom[1].configMapRef.name"),
        in_container(".args"),
        in_container(""),
        refusal(&format!("{CONTAINER}.resourcez: field not declared in schema")),
        refusal("spec.pausd: field not declared in schema"),
        in_container(".livenessProbe"),
    ];
    let expected = [
        "prod/kustomization.yaml:4 Overlay",
        "prod/kustomization.yaml:7 Overlay",
        "prod/kustomization.yaml:16 Overlay",
        "base/api.yaml:18 Base",
        "base/api.yaml:15 Base",
        "prod/limits.yaml:10 Shrink",
        "prod/limits.yaml:9 Overlay",
        "prod/kustomization.yaml:17 Overlay",
        "base/api.yaml",
    ];
    assert_eq!(origins(&git, &request_for(&git, "prod"), causes), expected);
}

#[test]
fn with_helm_it_is_the_values_line_that_wins_or_else_the_template() {
    let git = GitRepo::new();
    let template = DEPLOYMENT
        .replace("replicas: 1", "replicas: {{ .Values.replicas }}")
        .replace("shop/api:1.0", "{{ .Values.image.name }}:{{ .Values.image.tag }}\n          imagee: {{ .Values.db }}")
        .replace("name: db", "name: {{ .Values.db }}");
    let defaults = "image:\n  name: shop/api\n  tag: v1\ndb: db\nreplicas: 2\nunused: db\n";
    git.write("chart/Chart.yaml", CHART).write("chart/values.yaml", defaults);
    git.write("chart/templates/api.yaml", template).write("prod.yaml", "image: {tag: v2}\ndb: db\n").commit("Add");
    git.write("chart/values.yaml", format!("{defaults}decoys: [db, v2, settings, 2]\n")).commit("Mislead");
    let mut request = request_for(&git, "chart");
    let values = json!({"replicas": 2}).as_object().unwrap().clone();
    request.render.helm = Some(Helm { values_files: vec!["prod.yaml".to_owned()], values, ..Helm::default() });
    let causes = [
        in_container(".image"),
        in_container(".envFrom[0].secretRef.name"),
        in_container(".envFrom[1].configMapRef.name"),
        refusal(&format!("{CONTAINER}.imagee: field not declared in schema")),
        // The Application's own values win, although values.yaml says the same.
        Cause { field: "spec.replicas".to_owned(), ..Cause::default() },
    ];
    let expected = [
        "prod.yaml:1 Add",
        "prod.yaml:2 Add",
        "chart/templates/api.yaml:19 Add",
        "chart/templates/api.yaml:12 Add",
        "chart/templates/api.yaml:6",
    ];
    assert_eq!(origins(&git, &request, causes), expected);

    git.write("chart/values.yaml", defaults.replace("shop/api", "shop/apx")).commit("Slip");
    request.tree = Some(Tree::of_folder(git.path()));
    assert_eq!(origins(&git, &request, [in_container(".image")]), ["chart/values.yaml:2 Slip"]);
}

#[test]
fn values_in_the_file_that_defines_the_application_have_their_lines() {
    let git = GitRepo::new();
    let app = |name: &str| {
        format!("  - metadata: {{name: {name}}}\n    spec:\n      source:\n        render:\n          helm:\n")
            + "            values:\n              db: typo\n"
    };
    git.write("chart/Chart.yaml", CHART)
        .write("chart/templates/api.yaml", DEPLOYMENT.replace(": db", ": {{ .Values.db }}"));
    git.write(".ksync.yaml", format!("applications:\n{}{}", app("other"), app("shop"))).commit("Add");
    let mut request = request_for(&git, "chart");
    request.render.helm = Some(Helm { values: json!({"db": "typo"}).as_object().unwrap().clone(), ..Helm::default() });
    let causes = [in_container(".envFrom[0].secretRef.name"), Cause { field: "kind".to_owned(), ..Cause::default() }];
    assert_eq!(origins(&git, &request, causes), [".ksync.yaml:15 Add", "chart/templates/api.yaml:2 Add"]);
}

#[test]
fn a_value_that_a_patch_or_a_variable_sets_is_blamed_on_that_line() {
    let git = GitRepo::new();
    git.write("app/api.yaml", DEPLOYMENT.replace("name: db", "name: '${SECRET}'")).commit("Add");
    let settings = "\
spec:
  source:
    render:
      kustomize:
        images:
          - name: shop/api
            newTag: '2.0'
      substitute:
        values:
          SECRET: login
";
    git.write(".ksync.yaml", format!("metadata: {{name: shop}}\n{settings}")).commit("Adjust");
    let settings = ksync_manifest::read_documents("", settings.as_bytes()).unwrap().remove(0).value;
    let request = crate::with_settings(request_for(&git, "app"), settings["spec"]["source"]["render"].clone());
    let causes = [in_container(".image"), in_container(".envFrom[0].secretRef.name"), in_container(".args[0]")];
    assert_eq!(
        origins(&git, &request, causes),
        [".ksync.yaml:8 Adjust", ".ksync.yaml:11 Adjust", "app/api.yaml:14 Add"]
    );
}
