use std::process::Command;

use ksync_migrate::{Family, Outcome, Parent};
use ksync_testkit::programs::{Program, path_of};
use serde_json::json;

use super::*;

#[test]
fn a_kustomization_gets_a_copy_of_its_repository_from_another_namespace() {
    let migration = migrate(FLUX);
    let repository = "
        pollInterval: 5m
        ignore: /docs
        git:
          url: ssh://git@git.example.com/team/platform
          revision: refs/tags/v2
          auth: {secretRef: {name: deploy-key}}
          verify: {secretRef: {name: signers}}";
    for title in ["Repository flux-system/platform", "Repository shop/platform"] {
        assert_eq!(object(&migration, title)["spec"], yaml(repository));
    }
    assert!(migration.reports[0].notes.iter().any(|note| note.message == "Secret deploy-key is needed in shop too"));
    let application = "
        serviceAccountName: reconciler
        source:
          repositoryRef: {name: platform}
          path: apps/web
          render:
            convertedFrom: {tool: flux}
            fetchRemotes: true
            kustomize: {namespace: storefront, patches: [{patch: '[]', target: {kind: Deployment}}]}
            substitute: {values: {region: eu}, allowUnset: true}
        dependsOn: [{name: infrastructure, namespace: flux-system}]
        destination: {namespace: storefront}
        health: {timeout: 3m}
        decryption: {provider: sops, secretRef: {name: age-keys}, ignoreMAC: true}
        sync: {conflictPolicy: adopt, prune: true}";
    assert_eq!(object(&migration, "Application shop/web")["spec"], yaml(application));
    let wanted = [
        "20 spec.interval",
        "28 spec.decryption",
        "28 spec.decryption.secretRef.name!",
        "29 spec.dependsOn[0]!",
        "29 spec.dependsOn[0]!",
    ];
    assert_eq!(notes(&migration, 1), wanted);
}

#[test]
fn a_release_keeps_its_name_and_range_and_is_renamed_with_what_depends_on_it() {
    let migration = migrate(FLUX);
    let release = "
        source:
          render:
            convertedFrom: {tool: flux, releaseNamespace: shop}
            helm:
              chart: {repository: 'oci://registry.example.com/charts', name: web, versionRange: '>=1.0.0', secretRef: {name: registry-login}}
              releaseName: storefront-web
              skipCrdUpdates: true
              values: {replicas: 2}
              valuesFrom: [{kind: ConfigMap, name: web-values, key: prod.yaml, optional: true}, {kind: Secret, name: web-tls, key: crt, targetPath: tls.crt}]
        destination: {namespace: storefront}
        history: {limit: 3}
        strategy: {failurePolicy: {maxAttempts: 4}}
        sync: {conflictPolicy: adopt, prune: true, createNamespace: true, ignoreFields: [{kind: Deployment, paths: [/spec/replicas], appliedOnSync: true}]}";
    assert_eq!(object(&migration, "Application shop/web-2")["spec"], yaml(release));
    let from_git = "
        source:
          repositoryRef: {name: platform}
          path: charts/mailer
          render: {convertedFrom: {tool: flux}, fetchRemotes: true, helm: {releaseName: mailer, skipCrdUpdates: true, valuesFiles: [charts/mailer/values.yaml, envs/prod.yaml]}}
        destination: {namespace: shop}
        dependsOn: [{name: web-2}]
        suspend: true
        sync: {conflictPolicy: adopt, prune: true}";
    assert_eq!(object(&migration, "Application shop/mailer")["spec"], yaml(from_git));
}

#[test]
fn a_long_release_name_is_shortened_as_by_flux() {
    let text = FLUX.replace("targetNamespace: storefront", "targetNamespace: a-very-lengthy-target-namespace");
    let migration = migrate(&text.replace("{name: web, namespace", "{name: with-a-nice-object-name, namespace"));
    let helm = &object(&migration, "Application shop/with-a-nice-object-name-2")["spec"]["source"]["render"]["helm"];
    assert_eq!(helm["releaseName"], "a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3");
}

#[test]
fn in_one_namespace_nothing_is_copied_and_every_dependency_holds() {
    let options =
        Options { into: Some("gitops".to_owned()), service_account: Some("deployer".to_owned()), ..Options::default() };
    let migration = migrate_with(FLUX, &options);
    assert_eq!(migration.objects.iter().map(|object| object.namespace()).collect::<Vec<_>>(), ["gitops"; 4]);
    assert_eq!(object(&migration, "Application gitops/web")["spec"]["dependsOn"], yaml("[{name: infrastructure}]"));
    let mailer = &object(&migration, "Application gitops/mailer")["spec"];
    assert_eq!([&mailer["destination"]["namespace"], &mailer["serviceAccountName"]], ["shop", "deployer"]);
}

#[test]
fn a_dependency_that_is_not_converted_is_listed() {
    let about_dependency = |text: &str| {
        let mailer = migrate(text).reports.into_iter().find(|report| report.subject == "HelmRelease shop/mailer");
        mailer.unwrap().notes.into_iter().find(|note| note.field == "spec.dependsOn[0]")
    };
    assert_eq!(about_dependency(FLUX), None);
    let note = about_dependency(&FLUX.replace("      chart: web\n", "")).unwrap();
    let message = "HelmRelease shop/web is not converted; no rollout begins until an Application web-2 is Ready";
    assert_eq!((note.severity, &*note.message), (Severity::ActionNeeded, message));
}

#[test]
fn a_reference_is_chosen_by_the_precedence_of_flux() {
    for (reference, revision) in [
        ("{}", "revision: master"),
        ("{branch: b, semver: 1.x}", "semver: 1.x"),
        ("{tag: t, name: refs/heads/x}", "revision: refs/heads/x"),
        ("{name: x, commit: abc1234}", "revision: abc1234"),
    ] {
        let migration = migrate(&FLUX.replace("{branch: main, tag: v2}", reference));
        let (key, value) = revision.split_once(": ").unwrap();
        assert_eq!(object(&migration, "Repository shop/platform")["spec"]["git"][key], value);
    }
}

#[test]
fn a_release_without_its_repository_is_suspended_and_a_second_definition_is_refused() {
    let migration = migrate(&format!(
        "{}---\n{FLUX}",
        FLUX.replace("{name: charts, ", "{name: unused, ").replace("name: charts,", "name: absent,")
    ));
    assert!(
        migration.reports[3].loss().unwrap().message.starts_with("HelmRepository absent is not in the input; add it")
    );
    assert_eq!(object(&migration, "Application shop/web-2")["spec"]["suspend"], true);
    assert_eq!(
        (&migration.reports[5].outcome, &*migration.reports[5].notes[0].message),
        (&Outcome::Refused, "in.yaml:1 defines it already")
    );
}

#[test]
fn a_path_stops_at_the_root_and_a_generated_name_is_warned_of() {
    let migration =
        migrate(&FLUX.replace("./apps/web", "../../apps/web").replace("web-values", "web-values-5fcddkb24h"));
    assert_eq!(object(&migration, "Application shop/web")["spec"]["source"]["path"], "apps/web");
    assert!(notes(&migration, 3).contains(&"60 spec.valuesFrom[0].name!".to_owned()), "{:?}", notes(&migration, 3));
}

#[test]
fn images_alerts_and_other_clusters_become_ksyncs_own() {
    let more = "
---
{apiVersion: image.toolkit.fluxcd.io/v1, kind: ImageRepository, metadata: {name: web, namespace: shop}, spec: {image: registry.example.com/web, interval: 1m}}
---
{apiVersion: image.toolkit.fluxcd.io/v1, kind: ImagePolicy, metadata: {name: web, namespace: shop}, spec: {imageRepositoryRef: {name: web}, policy: {semver: {range: 1.x}}}}
---
{apiVersion: image.toolkit.fluxcd.io/v1, kind: ImageUpdateAutomation, metadata: {name: images, namespace: flux-system}, spec: {sourceRef: {kind: GitRepository, name: platform}, update: {path: ./apps}}}
---
{apiVersion: notification.toolkit.fluxcd.io/v1beta3, kind: Provider, metadata: {name: chat, namespace: shop}, spec: {type: slack, secretRef: {name: chat}}}
---
{apiVersion: notification.toolkit.fluxcd.io/v1beta3, kind: Alert, metadata: {name: all, namespace: shop}, spec: {providerRef: {name: chat}, eventSources: [{kind: HelmRelease, name: '*'}]}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: app, namespace: shop}, spec: {url: 'oci://registry.example.com/app', ref: {semver: 2.x}}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: far, namespace: shop}, spec: {chartRef: {kind: OCIRepository, name: app}, kubeConfig: {secretRef: {name: edge}}}}";
    let migration = migrate(&format!("{FLUX}{more}"));
    assert!(migration.reports.iter().all(|report| report.loss().is_none()), "{:?}", migration.reports);
    let spec = |title: &str| &object(&migration, title)["spec"];
    assert_eq!(
        spec("ImagePolicy shop/web"),
        &yaml("{image: registry.example.com/web, interval: 1m, policy: {semver: {range: 1.x}}}")
    );
    assert_eq!(spec("Repository flux-system/images")["imageUpdate"], yaml("{path: apps}"));
    assert_eq!(spec("Repository shop/app")["oci"], yaml("{url: 'oci://registry.example.com/app', semver: 2.x}"));
    assert_eq!(spec("RemoteCluster shop/edge"), &yaml("{secretRef: {name: edge, key: value}}"));
    let far = spec("Application shop/far");
    assert_eq!([&far["destination"]["cluster"], &far["notifications"][0]["sinkRef"]["name"]], ["edge", "chat"]);
    assert_eq!(spec("Application shop/web")["notifications"], Value::Null);
}

#[test]
fn an_artifact_has_its_folders_where_flux_copies_them() {
    let convert = |copies: &[(&str, &str)]| {
        let copies =
            copies.iter().map(|(from, to)| json!({"from": format!("@git/{from}"), "to": format!("@artifact/{to}")}));
        let spec = json!({
            "sources": [{"alias": "git", "kind": "GitRepository", "name": "platform"}],
            "artifacts": [{"name": "part", "copy": Value::from_iter(copies)}],
        });
        let (version, metadata) =
            ("source.extensions.fluxcd.io/v1beta1", json!({"name": "g", "namespace": "flux-system"}));
        let generator = json!({"apiVersion": version, "kind": "ArtifactGenerator", "metadata": metadata, "spec": spec});
        let migration = migrate(&format!("{FLUX}---\n{generator}"));
        let spec = &migration.objects.iter().find(|object| object.name() == "part")?["spec"];
        Some(["root", "mountPath"].map(|key| spec[key].as_str().unwrap_or_default().to_owned()))
    };
    for (copies, places) in [
        (&[("apps/base/**", "base/"), ("apps/prod/**", "prod/")][..], ["apps", ""]),
        (&[("apps/base/", ""), ("apps/prod/", "")], ["apps", ""]),
        (&[("**", "")], ["", ""]),
        (&[("apps/web/**", "site/")], ["apps/web", "site"]),
        (&[("apps/web/", "apps/web/")], ["apps", "apps/web"]),
    ] {
        assert_eq!(convert(copies), Some(places.map(str::to_owned)), "{copies:?}");
    }
    for copies in [&[("a/**", "x/"), ("b/**", "x/")][..], &[("a/*.yaml", "")], &[("a/values.yaml", "")], &[("a**", "")]]
    {
        assert_eq!(convert(copies), None, "{copies:?}");
    }
}

#[test]
fn a_variable_that_a_parent_would_fill_in_is_listed() {
    let about_replicas = |value: &str| {
        let migration = migrate(&FLUX.replace("replicas: 2", &format!("replicas: '{value}'")));
        notes(&migration, 3).into_iter().any(|note| note.ends_with("spec.values.replicas!"))
    };
    assert_eq!(["${COUNT}", "$${COUNT}", "2"].map(about_replicas), [true, false, false]);
    let migration = migrate(&FLUX.replace("targetNamespace: storefront", "targetNamespace: '${PLACE:=web}'"));
    assert!(migration.reports[1].loss().unwrap().message.contains("a variable that no parent has filled in"));
}

/// As the output of an Application whose Repository has this spec.
fn below_parent(text: &str, repository: Value) -> Migration {
    let inherited = ksync_api::Inherited { repository: Some("root".to_owned()), ..Default::default() };
    let options = Options {
        into: Some("gitops".to_owned()),
        is_in_charge: true,
        repositories: vec![ksync_api::Repository::new("root", serde_json::from_value(repository).unwrap())],
        family: Some(Family { inherited, parent: Some(Parent::default()) }),
        ..Options::default()
    };
    migrate_with(text, &options)
}

#[test]
fn the_parents_repository_stands_only_for_a_source_of_its_type_and_a_difference_is_listed() {
    let source = "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system, namespace: flux-system}, \
                  spec: {url: 'ssh://git@example.com/fleet', ref: {branch: release}}}";
    let listed =
        |url: &str, revision: &str| notes(&below_parent(source, json!({"git": {"url": url, "revision": revision}})), 0);
    assert_eq!(listed("https://example.com/fleet.git", "release"), [""; 0]);
    assert_eq!(listed("https://example.com/fork.git", "main"), ["1 spec.ref!", "1 spec.url!"]);
    let migration = below_parent(source, json!({"type": "oci", "oci": {"url": "oci://example.com/fleet"}}));
    assert_eq!(object(&migration, "Repository gitops/flux-system.flux-system")["spec"]["git"]["revision"], "release");
}

#[test]
fn a_refused_child_is_blocked_and_still_names_its_files_if_it_can() {
    let blocked_source = |text: &str, title: &str| {
        let migration = below_parent(text, json!({"git": {"url": "https://example.com/fleet"}}));
        let source = &object(&migration, title)["spec"]["source"];
        assert!(source["render"]["convertedFrom"]["blocked"].is_string() && !source.to_string().contains("hunter2"));
        json!([source["repositoryRef"]["name"], source["path"]])
    };
    let application = |source: &str| {
        let text = format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: web, namespace: argocd}}, \
             spec: {{destination: {{name: in-cluster, namespace: shop}}, {source}}}}}"
        );
        blocked_source(&text, "Application gitops/web")
    };
    let source = "{repoURL: 'https://example.com/fleet', path: web, helm: {values: '[hunter2'}}";
    assert_eq!(application(&format!("source: {source}")), json!(["root", "web"]));
    assert_eq!(application(&format!("sources: [{source}]")), json!(["root", "web"]));
    assert_eq!(application("source: {repoURL: 'https://me:hunter2@example.com/a', path: web}"), json!(["none", null]));

    let dependencies = Value::from_iter((0..500).map(|number| json!({"name": format!("app-{number}")})));
    let too_long = format!(
        "{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: web, namespace: flux-system}}, \
         spec: {{path: web, sourceRef: {{kind: GitRepository, name: flux-system}}, dependsOn: {dependencies}}}}}"
    );
    assert_eq!(blocked_source(&too_long, "Application gitops/web.flux-system"), json!(["root", "web"]));
}

#[test]
fn a_suspended_resource_deletes_nothing_along_with_it() {
    let policy = |text: &str| {
        let migration = below_parent(text, json!({"git": {"url": "https://example.com/fleet"}}));
        object(&migration, "Application gitops/mailer.shop.helm")["spec"]["deletionPolicy"].clone()
    };
    assert_eq!(
        [policy(FLUX), policy(&FLUX.replace("suspend: true", "suspend: false"))],
        [json!(null), json!("DeleteManagedResources")]
    );
}

#[test]
fn a_charts_crds_are_updated_only_where_flux_updates_them() {
    let settings = |policies: &str| {
        let release = format!(
            "{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: db, namespace: shop}}, spec: \
             {{chart: {{spec: {{chart: db, sourceRef: {{kind: GitRepository, name: charts}}}}}}, {policies}}}}}"
        );
        let migration = migrate(&release);
        let spec = &object(&migration, "Application shop/db")["spec"];
        let helm = &spec["source"]["render"]["helm"];
        [&helm["skipCrds"], &helm["skipCrdUpdates"], &spec["suspend"]].map(|flag| *flag == true)
    };
    assert_eq!(settings("install: {crds: CreateReplace}"), [false, true, false]);
    assert_eq!(settings("upgrade: {crds: Create}"), [false, true, false]);
    assert_eq!(settings("upgrade: {crds: CreateReplace}"), [false, false, false]);
    assert_eq!(settings("install: {crds: Skip}"), [true, false, false]);
    assert_eq!(settings("upgrade: {crds: Sometimes}"), [false, true, true]);
}

#[test]
fn a_tenant_gets_no_copy_of_the_credentials_of_another_namespace() {
    let text = "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet, namespace: flux-system}, \
        spec: {url: 'https://example.com/fleet', secretRef: {name: login}}}\n---\n\
        {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: flux-system}, stringData: {password: hunter22}}\n---\n\
        {apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: web, namespace: team}, \
        spec: {serviceAccountName: team, sourceRef: {kind: GitRepository, name: fleet, namespace: flux-system}}}";
    let migration = migrate_with(
        text,
        &Options { into: Some("gitops".to_owned()), family: Some(Family::default()), ..Options::default() },
    );
    let copies = migration.objects.iter().filter(|object| object.kind() == "Secret");
    assert_eq!(Vec::from_iter(copies.map(|copy| copy.namespace())), ["gitops"]);
    let mut notes = migration.reports.iter().flat_map(|report| &report.notes);
    assert!(notes.any(|note| note.severity == Severity::ActionNeeded && note.message.contains("needed in team")));
}

fn render_of_kustomization(more: &str) -> Value {
    let migration = migrate(&format!(
        "{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: web, namespace: shop}}, \
         spec: {{sourceRef: {{kind: GitRepository, name: fleet}}, {more}}}}}"
    ));
    object(&migration, "Application shop/web")["spec"]["source"]["render"].clone()
}

#[test]
fn variables_that_may_all_be_absent_leave_the_text_alone_unless_the_strategy_says_otherwise() {
    let skips = |more: &str| {
        let settings = format!("postBuild: {{substituteFrom: [{{kind: ConfigMap, name: a, optional: true}}], {more}}}");
        render_of_kustomization(&settings)["substitute"]["skipWithoutVariables"] == true
    };
    assert_eq!(["", "substitute: {A: b}", "substituteStrategy: Always"].map(skips), [true, false, false]);
}

#[test]
fn common_annotations_and_force_change_nothing_but_annotations() {
    let render = render_of_kustomization("force: true, commonMetadata: {annotations: {example.com/team: shop}}");
    let (folder, patches) = (tempfile::tempdir().unwrap(), &render["kustomize"]["patches"]);
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("kustomization.yaml", &json!({"resources": ["db.yaml"], "patches": patches}).to_string());
    write("db.yaml", "apiVersion: example.com/v1\nkind: Release\nmetadata: {name: db}\nspec:\n  blank:\n");
    let built = Command::new(path_of(Program::Kustomize)).arg("build").arg(folder.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&built.stderr), "");
    let built = yaml(&String::from_utf8_lossy(&built.stdout));
    let annotations = json!({"example.com/team": "shop", "sync.kuvryn.io/replace": "enabled"});
    assert_eq!([&built["metadata"]["annotations"], &built["spec"]], [&annotations, &json!({"blank": null})]);
}

#[test]
fn an_unset_variable_is_empty_unless_the_installed_flux_refuses_it() {
    let allows_unset = |tag: &str, arguments: Value| {
        let container = json!({"image": format!("registry.example/kustomize-controller:{tag}"), "args": arguments});
        let controller = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "kustomize-controller", "labels": {"app.kubernetes.io/part-of": "flux"}},
            "spec": {"template": {"spec": {"containers": [container]}}},
        });
        let migration = migrate(&format!("{FLUX}\n---\n{controller}"));
        let mut all = migration.objects.iter().map(|one| &one["spec"]["source"]["render"]["substitute"]);
        all.find(|settings| settings.is_object()).unwrap()["allowUnset"] == true
    };
    let gate = |value: bool| json!([format!("--feature-gates=Other=true,StrictPostBuildSubstitutions={value}")]);
    assert_eq!(
        ["v1.8.5", "v1.9.4", "v1.10.0", "latest"].map(|tag| allows_unset(tag, json!([]))),
        [true, false, false, true]
    );
    assert_eq!([allows_unset("v1.9.4", gate(false)), allows_unset("v1.8.5", gate(true))], [true, false]);
}
