//! The settings of `spec.source.render`, from the Application to the cluster.

use crate::support::*;

#[test]
fn jsonnet_gets_its_variables_and_libraries_in_the_controller_and_on_the_command_line() {
    let f = Fixture::new("jsonnet");
    let library = "{map(value): {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'a'}, data: {value: value}}}";
    let main = "function(size) (import 'k.libsonnet').map(std.extVar('stage') + '-' + size)";
    let variable = |name, value| json!([{"name": name, "value": value}]);
    let jsonnet = json!({"extVars": variable("stage", "prod"), "tlas": variable("size", "big"), "libs": ["vendor"]});
    let files = [("vendor/k.libsonnet", library), ("web/main.jsonnet", main)];
    f.deploy("web", json!({"source": {"render": {"jsonnet": jsonnet}}}), &files);
    assert_eq!(f.value("a"), "prod-big");
    f.commit("Change the library", &[("vendor/k.libsonnet", &library.replace("value: value", "value: value + '!'"))]);
    f.wait_value("a", "prod-big!");
    let flags = "--ext-str stage=dev --tla-str size=small --jpath vendor";
    f.ksync(&format!("render {}/web {flags}", f.git.path().display())).ok().says("dev-small!");
}

#[test]
fn helms_parameters_have_the_types_of_set() {
    let f = Fixture::new("parameters");
    let kinds = "{{ range list .Values.count .Values.on .Values.tag .Values.id }}{{ kindOf . }} {{ end }}";
    let parameters = json!([
        {"name": "count", "value": "3"},
        {"name": "on", "value": "true"},
        {"name": "tag", "value": "1.10"},
        {"name": "id", "value": "7", "forceString": true},
    ]);
    let chart = "{apiVersion: v2, name: web, version: 1.0.0}";
    let files = [("web/Chart.yaml", chart), ("web/templates/a.yaml", &config_map("a", kinds))];
    f.deploy("web", json!({"source": {"render": {"helm": {"parameters": parameters}}}}), &files);
    assert_eq!(f.value("a"), "int64 bool string string ");
}
