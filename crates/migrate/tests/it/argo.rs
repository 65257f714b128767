use ksync_migrate::{Family, Outcome, Parent};
use serde_json::json;

use super::*;

fn application(spec: &str) -> Migration {
    migrate(&format!("{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: a}}, spec: {spec}}}"))
}

#[test]
fn an_overlay_keeps_what_ksync_can_say_and_lists_the_rest() {
    let migration = migrate(ARGO);
    let wanted = "
        source:
          repositoryRef: {name: platform}
          revision: main
          path: apps/storefront
          render:
            type: kustomize
            convertedFrom: {tool: argocd}
            fetchRemotes: true
            kustomize: {images: [{name: storefront, newTag: '2'}], namePrefix: eu-}
        suspend: true
        destination: {namespace: shop}
        history: {limit: 5}
        strategy: {failurePolicy: {maxAttempts: 3}}
        sync:
          conflictPolicy: adopt
          prune: true
          createNamespace: true
          ignoreFields:
          - {group: '', kind: Service, paths: [/spec/clusterIP], appliedOnSync: true}
          - {kind: Deployment, name: web, paths: [/spec/replicas, spec.paused], appliedOnSync: true}";
    let converted = object(&migration, "Application argocd/storefront");
    assert_eq!(converted["spec"], yaml(wanted));
    assert_eq!(
        converted["metadata"],
        yaml("{name: storefront, namespace: argocd, labels: {team: shop, project.sync.kuvryn.io/name: shop}}")
    );
    let wanted = [
        r#"6 metadata.labels["app.kubernetes.io/instance"]"#,
        r#"7 metadata.annotations["notifications.argoproj.io/subscribe.on-sync-failed.slack"]"#,
        "8 metadata.finalizers!",
        "10 spec.project",
        "13 spec.source.repoURL",
        "23 spec.ignoreDifferences[2]!!",
        "25 spec.syncPolicy.automated",
        "26 spec.syncPolicy.syncOptions[2]",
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
        parameters: [{name: image.tag, value: '1234', forceString: true}, {name: revision, value: '${ARGOCD_APP_REVISION}'}]
        skipCrds: true";
    assert_eq!(object(&migration, "Application argocd/mailer")["spec"]["source"]["render"]["helm"], yaml(helm));
    let wanted = ["40 spec.source.helm.valueFiles[3]!!", "47 spec.destination.name!"];
    assert_eq!(notes(&migration, 1)[1..], wanted);
}

#[test]
fn a_chart_with_values_from_git_is_one_application() {
    let migration = migrate(ARGO);
    let source = "
        repositoryRef: {name: platform-2}
        revision: stable
        render:
          type: helm
          convertedFrom: {tool: argocd}
          helm:
            chart: {repository: 'oci://registry.example.com/charts', name: cache, versionRange: 2.*}
            valuesFiles: [cache.yaml, $chart/values-small.yaml]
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
fn several_sources_and_a_named_plugin_are_kept_and_an_unnamed_one_suspends() {
    let spec = |sources: &str| {
        let migration = application(
            &format!("{{destination: {{name: in-cluster}}, sources: [{sources}]}}")
                .replace("URL", "repoURL: 'https://example.com/a'"),
        );
        object(&migration, "Application /a")["spec"].clone()
    };
    let both = spec("{URL, path: a}, {URL, path: b, plugin: {name: cue, env: [{name: APP, value: $ARGOCD_APP_NAME}]}}");
    assert_eq!((&both["source"]["path"], &both["suspend"]), (&json!("a"), &Value::Null));
    assert_eq!(both["additionalSources"][0]["render"]["plugin"], json!({"name": "cue", "env": {"APP": "a"}}));
    assert_eq!(spec("{URL, path: a, plugin: {}}")["suspend"], true);
}

#[test]
fn an_address_without_its_colon_is_read_as_ssh() {
    let migration = application("{source: {repoURL: git@example.com/team/a.git, path: a}}");
    assert_eq!(migration.objects[0]["spec"]["git"]["url"], "ssh://git@example.com/team/a.git");
}

#[test]
fn a_set_is_judged_by_its_whole_template_even_if_its_address_is_a_parameter() {
    let set = |more: &str| {
        let source = format!("{{repoURL: '{{{{url}}}}', path: a, {more}}}");
        migrate(&format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {{name: a}}, spec: {{generators: [{{clusters: {{}}}}], \
             template: {{metadata: {{name: '{{{{name}}}}'}}, spec: {{destination: {{name: '{{{{name}}}}', namespace: '*'}}, source: {source}}}}}}}}}"
        ))
    };
    assert_eq!(set("directory: {recurse: true}").reports[0].loss(), None);
    assert_eq!(set("novelty: 1").reports[0].loss().unwrap().field, "spec.template.spec.source.novelty");
}

#[test]
fn a_template_whose_spec_is_text_is_refused() {
    let template = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}, "spec": "{{ x }}"});
    let spec = json!({"generators": [{"list": {"template": template}}], "template": template});
    let set = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "a"}, "spec": spec});
    assert_eq!(migrate(&set.to_string()).reports[0].loss().unwrap().field, "spec.template.spec");
}

#[test]
fn a_mark_that_keeps_or_pauses_the_old_resource_holds_for_the_new_one() {
    let kept = json!({"sync.kuvryn.io/prune": "disabled"});
    let (ssa, reconcile) = ("kustomize.toolkit.fluxcd.io/ssa", "kustomize.toolkit.fluxcd.io/reconcile");
    for (key, value, annotations, suspend) in [
        ("argocd.argoproj.io/sync-options", "ServerSideApply=true, Delete=false", kept.clone(), None),
        ("argocd.argoproj.io/sync-options", "Prune=confirm", kept, None),
        ("argocd.argoproj.io/sync-options", "Prune=true", Value::Null, None),
        ("argocd.argoproj.io/hook", "Skip", json!({"argocd.argoproj.io/hook": "Skip"}), None),
        (ssa, "IfNotPresent", json!({ssa: "IfNotPresent"}), None),
        (reconcile, "disabled", json!({reconcile: "disabled", "sync.kuvryn.io/prune": "disabled"}), None),
        ("argocd.argoproj.io/skip-reconcile", "true", Value::Null, Some(true)),
        ("argocd.argoproj.io/skip-reconcile", "false", Value::Null, None),
    ] {
        let spec = json!({"source": {"repoURL": "https://example.com/a"}, "destination": {"name": "in-cluster"}});
        let metadata = json!({"name": "a", "annotations": {key: value}});
        let old =
            json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec});
        let migration = migrate(&old.to_string());
        let new = object(&migration, "Application /a");
        assert_eq!(
            (&new["metadata"]["annotations"], new["spec"]["suspend"].as_bool()),
            (&annotations, suspend),
            "{value}"
        );
    }
}

#[test]
fn argo_cds_variables_are_filled_into_images_and_labels_and_an_unknown_one_is_a_loss() {
    let convert = |kustomize: Value| {
        let source = json!({"repoURL": "https://example.com/a", "path": "a", "kustomize": kustomize});
        application(&json!({"source": source, "destination": {"name": "in-cluster"}}).to_string())
    };
    let app = json!({"app": "${ARGOCD_APP_NAME}"});
    let migration =
        convert(json!({"images": ["web=*:$ARGOCD_APP_REVISION"], "commonLabels": app, "commonAnnotations": app}));
    let wanted = json!({
        "images": [{"name": "web", "newName": "*", "newTag": "${ARGOCD_APP_REVISION}"}],
        "labels": [{"pairs": {"app": "a"}, "includeSelectors": true}],
        "commonAnnotations": app,
    });
    assert_eq!(object(&migration, "Application /a")["spec"]["source"]["render"]["kustomize"], wanted);
    let migration = convert(json!({"images": ["web:$KUBE_VERSION"]}));
    assert_eq!(migration.reports[0].loss().unwrap().field, "spec.source.kustomize.images");
}

#[test]
fn a_token_in_an_address_is_nowhere_in_the_output() {
    let migration = migrate(
        "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: team}, \
         spec: {sourceRepos: ['https://hunter22@git.example/*'], destinations: [{server: '*', namespace: shop}]}}\n---\n\
         {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: a}, spec: {project: team, \
         destination: {name: in-cluster, namespace: shop}, source: {repoURL: 'https://hunter22@git.example/a'}}}",
    );
    let output = Value::from_iter(migration.objects.iter().map(|object| object.value().clone())).to_string();
    assert!(output.contains(r#""sources":["https://git.example/a"]"#) && !output.contains("hunter22"), "{output}");
}

#[test]
fn an_application_on_its_parents_path_is_that_parent_only_if_it_deploys_the_same() {
    let outcome = |parents_render: Value, directory: &str, namespace: &str| {
        let git = json!({"metadata": {"name": "fleet"}, "spec": {"git": {"url": "https://git.example/a"}}});
        let render = serde_json::from_value(parents_render).unwrap();
        let parent = Parent { name: "root".into(), repository: Some("fleet".into()), path: "apps".into(), render };
        let options = Options {
            namespace: Some("argocd".into()),
            repositories: vec![serde_json::from_value(git).unwrap()],
            family: Some(Family { parent: Some(parent), ..Family::default() }),
            ..Options::default()
        };
        let text = format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: a}}, spec: {{destination: \
             {{name: in-cluster, namespace: {namespace}}}, source: {{repoURL: 'https://git.example/a', path: apps, \
             directory: {{{directory}}}}}}}}}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: b}}}}"
        );
        let report = migrate_with(&text, &options).reports.remove(0);
        matches!(report.outcome, Outcome::LeftOut(_)).then(|| report.loss().is_some())
    };
    let converted = json!({"convertedFrom": {"tool": "argocd", "inherited": {"namespace": "argocd"}}});
    for (directory, namespace) in [("exclude: 'old/*'", "argocd"), ("", "shop")] {
        assert_eq!(outcome(converted.clone(), directory, namespace), None, "it is a child");
        assert_eq!(outcome(json!({}), directory, namespace), Some(true), "the parent lacks a setting");
    }
    assert_eq!([converted, json!({})].map(|render| outcome(render, "", "argocd")), [Some(false); 2]);
}
