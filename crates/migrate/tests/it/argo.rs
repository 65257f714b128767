use ksync_migrate::Outcome;
use serde_json::json;

use super::*;

fn application(spec: &str) -> Migration {
    migrate(&format!("{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: a}}, spec: {spec}}}"))
}

#[test]
fn an_overlay_keeps_what_ksync_can_say_and_lists_the_rest() {
    let migration = migrate(ARGO);
    let wanted = "
        source: {repositoryRef: {name: platform}, revision: main, path: apps/storefront, render: {type: kustomize}}
        destination: {namespace: shop}
        history: {limit: 5}
        strategy: {failurePolicy: {maxAttempts: 3}}
        sync:
          conflictPolicy: adopt
          prune: true
          createNamespace: true
          ignoreFields:
          - {group: '', kind: Service, paths: [/spec/clusterIP]}
          - {kind: Deployment, name: web, paths: [/spec/replicas]}";
    let converted = object(&migration, "Application argocd/storefront");
    assert_eq!(converted["spec"], yaml(wanted));
    assert_eq!(converted["metadata"], yaml("{name: storefront, namespace: argocd, labels: {team: shop}}"));
    let wanted = [
        r#"6 metadata.labels["app.kubernetes.io/instance"]"#,
        r#"7 metadata.annotations["notifications.argoproj.io/subscribe.on-sync-failed.slack"]"#,
        "8 metadata.finalizers!",
        "10 spec.project",
        "13 spec.source.repoURL",
        "17 spec.source.kustomize.images!",
        "18 spec.source.kustomize.namePrefix!",
        "22 spec.ignoreDifferences[1].jqPathExpressions!",
        "23 spec.ignoreDifferences[2]!",
        "25 spec.syncPolicy.automated",
        "25 spec.syncPolicy.automated.selfHeal",
        "26 spec.syncPolicy.syncOptions[2]!",
        "27 spec.syncPolicy.retry.backoff.duration",
    ];
    assert_eq!(notes(&migration, 0), wanted);
}

#[test]
fn values_files_are_written_from_the_root_and_parameters_win() {
    let migration = migrate(ARGO);
    let helm = "
        releaseName: mail
        valuesFiles: [charts/mailer/values-prod.yaml, charts/common.yaml, envs/eu.yaml]
        values: {image: {tag: old, name: mailer}}
        parameters: [{name: image.tag, value: '1234', forceString: true}]
        skipCrds: true";
    assert_eq!(object(&migration, "Application argocd/mailer")["spec"]["source"]["render"]["helm"], yaml(helm));
    let wanted =
        ["40 spec.source.helm.valueFiles[3]!", "45 spec.source.helm.parameters[1]!", "47 spec.destination.name!"];
    assert_eq!(notes(&migration, 1)[2..], wanted);
}

#[test]
fn a_chart_with_values_from_git_is_one_application_at_the_deployed_version() {
    let migration = migrate(ARGO);
    let source = "
        repositoryRef: {name: platform-2}
        revision: stable
        render:
          type: helm
          helm:
            chart: {repository: 'oci://registry.example.com/charts', name: cache, version: 2.4.1}
            valuesFiles: [cache.yaml]
            values: {replicas: 2}";
    assert_eq!(object(&migration, "Application argocd/cache")["spec"]["source"], yaml(source));
    assert_eq!(
        object(&migration, "Repository argocd/platform-2")["spec"]["git"]["url"],
        "git@git.example.com:ops/platform.git"
    );
    assert_eq!(migration.objects.len(), 5, "the first two share a Repository");
    assert!(notes(&migration, 2).contains(&"64 spec.syncPolicy.automated".to_owned()));
}

#[test]
fn a_parameter_stays_one_so_that_helm_gives_it_its_type() {
    let parameters = |note: &str| json!([{"name": "tag", "value": "20240115"}, {"name": "k[1].l", "value": note}]);
    let source = json!({"repoURL": "https://example.com/a", "helm": {"parameters": parameters("x,y$$")}});
    let migration = application(&json!({"source": source}).to_string());
    assert_eq!(
        object(&migration, "Application /a")["spec"]["source"]["render"]["helm"],
        json!({"parameters": parameters("x,y$")})
    );
}

#[test]
fn a_token_in_an_address_is_left_out_and_listed() {
    let migration = application("{source: {repoURL: 'https://hunter2@example.com/a', path: a}}");
    assert_eq!(migration.objects[0]["spec"]["git"]["url"], "https://example.com/a");
    let notes = format!("{:?}", migration.reports[0].notes);
    assert!(notes.contains("may be a token") && !notes.contains("hunter2"), "{notes}");
}

#[test]
fn what_ksync_would_deploy_wrongly_is_refused_and_leaves_no_repository() {
    for (spec, field) in [
        ("{source: {repoURL: 'https://example.com/a', plugin: {}}}", "spec.source.plugin"),
        (
            "{sources: [{repoURL: 'https://example.com/a', path: a}, {repoURL: 'https://example.com/a', path: b}]}",
            "spec.sources",
        ),
        ("{source: {repoURL: 'https://me:hunter2@example.com/a'}}", "spec.source.repoURL"),
        ("{source: {repoURL: 'https://me:hunter2@example.com/a', chart: a}}", "spec.source.repoURL"),
        ("{source: {repoURL: 'https://example.com/a', helm: {values: '[hunter2'}}}", "spec.source.helm.values"),
        ("{}", "spec.source"),
    ] {
        let Migration { objects, reports, .. } = application(spec);
        assert_eq!((&reports[0].outcome, &*reports[0].notes[0].field, objects.len()), (&Outcome::Refused, field, 0));
        assert!(!reports[0].notes[0].message.contains("hunter2"));
    }
}

#[test]
fn a_plain_folder_is_warned_of_unless_argo_cd_read_its_subfolders_too() {
    let warns = |more: &str| {
        let migration = application(&format!("{{source: {{repoURL: 'https://example.com/a', path: a, {more}}}}}"));
        notes(&migration, 0).contains(&"1 spec.source.path!".to_owned())
    };
    assert_eq!(
        ["", "directory: {recurse: false}", "directory: {recurse: true}", "helm: {}"].map(warns),
        [true, true, false, false]
    );
}
