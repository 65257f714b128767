use ksync_migrate::Outcome;

use super::*;

#[test]
fn a_kustomization_gets_a_copy_of_its_repository_from_another_namespace() {
    let migration = migrate(FLUX);
    let repository = "
        pollInterval: 5m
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
        source: {repositoryRef: {name: platform}, path: apps/web}
        destination: {namespace: storefront}
        health: {timeout: 3m}
        decryption: {provider: sops, secretRef: {name: age-keys}}
        sync: {conflictPolicy: adopt, prune: true}";
    assert_eq!(object(&migration, "Application shop/web")["spec"], yaml(application));
    let wanted = [
        "20 spec.interval",
        "25 spec.targetNamespace!",
        "28 spec.decryption",
        "28 spec.decryption.secretRef.name!",
        "29 spec.dependsOn!",
        "31 spec.postBuild.substitute!",
        "32 spec.patches!",
    ];
    assert_eq!(notes(&migration, 1), wanted);
}

#[test]
fn a_release_keeps_its_name_and_version_and_is_renamed_with_what_depends_on_it() {
    let migration = migrate(FLUX);
    let release = "
        source:
          render:
            helm:
              chart: {repository: 'oci://registry.example.com/charts', name: web, version: 1.4.2, secretRef: {name: registry-login}}
              releaseName: storefront-web
              values: {replicas: 2}
              valuesFrom: [{kind: ConfigMap, name: web-values, key: prod.yaml}]
        destination: {namespace: storefront}
        history: {limit: 3}
        sync: {conflictPolicy: adopt, prune: true, createNamespace: true, ignoreFields: [{kind: Deployment, paths: [/spec/replicas]}]}";
    assert_eq!(object(&migration, "Application shop/web-2")["spec"], yaml(release));
    let from_git = "
        source:
          repositoryRef: {name: platform}
          path: charts/mailer
          render: {helm: {releaseName: mailer, valuesFiles: [charts/mailer/values.yaml, envs/prod.yaml]}}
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
    let note = about_dependency(&FLUX.replace("{name: charts, ", "{name: unused, ")).unwrap();
    let message = "HelmRelease shop/web is not converted; no rollout begins until an Application web-2 is Ready";
    assert_eq!((note.severity, &*note.message), (Severity::ActionNeeded, message));
}

#[test]
fn a_reference_is_chosen_by_the_precedence_of_flux() {
    for (reference, revision) in [
        ("{}", "master"),
        ("{branch: b, semver: 1.x}", "1.x"),
        ("{tag: t, name: refs/heads/x}", "refs/heads/x"),
        ("{name: x, commit: abc1234}", "abc1234"),
    ] {
        let migration = migrate(&FLUX.replace("{branch: main, tag: v2}", reference));
        assert_eq!(object(&migration, "Repository shop/platform")["spec"]["git"]["revision"], revision);
    }
}

#[test]
fn a_release_without_its_repository_and_a_second_definition_are_refused() {
    let migration = migrate(&format!(
        "{}---\n{FLUX}",
        FLUX.replace("{name: charts, ", "{name: unused, ").replace("name: charts,", "name: absent,")
    ));
    assert!(matches!(migration.reports[2].outcome, Outcome::Skipped(_)));
    assert_eq!(migration.reports[3].notes[0].message, "HelmRepository absent is not in the input; add it");
    assert_eq!(
        (&migration.reports[5].outcome, &*migration.reports[5].notes[0].message),
        (&Outcome::Refused, "in.yaml:1 defines it already")
    );
}
