//! Verdicts on custom resources: the conventions, and the operators' own rules.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use ksync_api::HealthState;
use ksync_diagnosis::{Subject, Verdict};
use serde_json::{Value, json};

use crate::world::*;

const THING: &str = "example.com/Thing";

/// `Ready=False/Reason` is a condition, `a.b:value` a field of the status, and `spec.a:value` one of the spec.
fn custom(kind: &str, facts: &str) -> Value {
    let (group, kind) = kind.split_once('/').unwrap();
    let version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
    let mut object = object(&version, kind, "main", None, json!({}), json!({}));
    object["metadata"]["generation"] = json!(2);
    let mut conditions = Vec::new();
    for fact in facts.split_whitespace() {
        if let Some((path, value)) = fact.split_once(':') {
            let root = if path.starts_with("spec.") { &mut object } else { &mut object["status"] };
            *path.split('.').fold(root, |holder, key| &mut holder[key]) =
                serde_json::from_str(value).unwrap_or_else(|_| json!(value));
        } else {
            let parts: Vec<&str> = fact.split(['=', '/']).collect();
            let seen = parts.get(3).map(|seen| seen.parse::<i64>().unwrap());
            conditions.push(json!({
                "type": parts[0], "status": parts[1], "reason": parts.get(2), "observedGeneration": seen,
            }));
            object["status"]["conditions"] = json!(conditions);
        }
    }
    object
}

fn verdict_in(subject: &Subject) -> Verdict {
    judge(subject, &[], 0).0.health.into_values().next().unwrap()
}

fn verdict(object: Value) -> Verdict {
    verdict_in(&subject(&[object]))
}

fn check(cases: &[(&str, &str, &str)]) {
    for (kind, facts, expected) in cases {
        let verdict = verdict(custom(kind, facts));
        let found = match verdict {
            Verdict { state: HealthState::Healthy, is_assumed: true, .. } => "Assumed".to_owned(),
            Verdict { state: HealthState::Healthy, finished: true, .. } => "Finished".to_owned(),
            Verdict { state: HealthState::Degraded, terminal: true, .. } => "Failed".to_owned(),
            Verdict { state, .. } => format!("{state:?}"),
        };
        assert_eq!(found, *expected, "{kind} {facts}: {verdict:?}");
    }
}

#[test]
fn conditions_are_read_by_convention() {
    check(&[
        (THING, "", "Assumed"),
        (THING, "Sunny=False observedGeneration:2", "Assumed"),
        (THING, "Ready=True", "Healthy"),
        (THING, "Ready=False/Provisioning", "Progressing"),
        (THING, "Ready=False/Deferred", "Progressing"),
        (THING, "Ready=False/FailingOver", "Progressing"),
        (THING, "Ready=False/SecretNotFound", "Progressing"),
        (THING, "Ready=False/ErrRegisterACMEAccount", "Degraded"),
        (THING, "Available=False", "Progressing"),
        (THING, "Available=True Progressing=True", "Healthy"),
        (THING, "Available=True Degraded=True", "Degraded"),
        (THING, "Available=False Degraded=True/Initializing", "Progressing"),
        (THING, "Ready=True Synced=False/ReconcileError", "Degraded"),
        (THING, "Ready=True CleanupFailed=True CacheReady=False", "Healthy"),
        (THING, "Ready=False InstallFailed=True", "Degraded"),
        (THING, "DatabaseReady=False", "Progressing"),
        (THING, "Reconciled=True Failed=False NoErrors=True", "Healthy"),
        (THING, "Failed=True Failed=False Ready=True", "Healthy"),
        (THING, "Synced=False/Failed/1", "Progressing"),
        (THING, "Ready=True/Done/2 Failed=True/Failed/1", "Healthy"),
    ]);
}

#[test]
fn phases_and_pauses_are_read_by_convention() {
    check(&[
        (THING, "phase:Running", "Healthy"),
        (THING, "phase:Purple", "Assumed"),
        (THING, "state:CREATE_FAILED", "Degraded"),
        (THING, "status:pending", "Progressing"),
        (THING, "phase:ProvisioningSucceeded", "Healthy"),
        (THING, "health.status:Unhealthy", "Degraded"),
        (THING, "provisioningState:Failed", "Degraded"),
        (THING, "lastBackupStatus:Failed", "Assumed"),
        (THING, "phase:Failed observedGeneration:1", "Progressing"),
        (THING, "ready:false", "Progressing"),
        (THING, "result.state:failed", "Degraded"),
        (THING, r#"members:[{"health":"Unhealthy"}]"#, "Degraded"),
        (THING, "phase:Running PodsHealthy=False", "Progressing"),
        (THING, "phase:Running TLSConfigured=False UpdateAvailable=False BackupReady=False/Failed", "Healthy"),
        (THING, "spec.replicas:2 readyReplicas:1", "Progressing"),
        (THING, "spec.suspend:true Ready=False observedGeneration:1", "Healthy"),
        (THING, "phase:Stopped Ready=False", "Healthy"),
        (THING, "Paused=True Ready=False", "Healthy"),
        ("example.com/TestRun", "phase:Running", "Progressing"),
    ]);
}

#[test]
fn built_in_kinds_and_our_own_follow_only_the_standard_conditions() {
    check(&[
        ("/PersistentVolume", "phase:Failed", "Healthy"),
        ("/Namespace", "NamespaceDeletionContentFailure=True", "Healthy"),
        ("/Node", "Ready=False/KubeletFailed", "Progressing"),
        ("sync.kuvryn.io/Repository", "Ready=True state:Failed", "Healthy"),
    ]);
}

#[test]
fn operators_have_rules_of_their_own() {
    let (rollout, kafka, machine) = ("argoproj.io/Rollout", "kafka.strimzi.io/Kafka", "kubevirt.io/VirtualMachine");
    let step = |pause| {
        format!(
            r#"phase:Paused pauseConditions:[{{"reason":"CanaryPauseStep"}}] currentStepIndex:1
                spec.strategy.canary.steps:[{{}},{{"pause":{pause}}}]"#
        )
    };
    let admitted = |status| format!(r#"ingress:[{{"conditions":[{{"type":"Admitted","status":"{status}"}}]}}]"#);
    check(&[
        (rollout, "", "Progressing"),
        (rollout, "abort:true Available=True", "Degraded"),
        (rollout, r#"phase:Healthy observedGeneration:"1""#, "Progressing"),
        (rollout, r#"phase:Healthy observedGeneration:"2""#, "Healthy"),
        (rollout, &step("{}"), "Healthy"),
        (rollout, &step(r#"{"duration":"1m"}"#), "Progressing"),
        (kafka, "", "Progressing"),
        (kafka, "NotReady=True/Creating", "Progressing"),
        (kafka, "NotReady=True/Other", "Degraded"),
        (kafka, "Ready=True Warning=True", "Healthy"),
        (machine, "spec.runStrategy:Halted printableStatus:Stopped Ready=False/VMINotExists", "Healthy"),
        (machine, "spec.runStrategy:Manual printableStatus:Stopped Ready=False/VMINotExists", "Healthy"),
        (machine, "spec.runStrategy:Always printableStatus:Stopped Ready=False/VMINotExists", "Progressing"),
        (machine, "printableStatus:ErrorUnschedulable", "Degraded"),
        ("elasticsearch.k8s.elastic.co/Elasticsearch", "phase:Ready health:red", "Degraded"),
        ("elasticsearch.k8s.elastic.co/Elasticsearch", "phase:Ready health:yellow", "Healthy"),
        ("monitoring.coreos.com/Prometheus", "Available=True Reconciled=False", "Degraded"),
        ("monitoring.coreos.com/Prometheus", "Available=Degraded Reconciled=True", "Progressing"),
        ("monitoring.coreos.com/ServiceMonitor", "", "Healthy"),
        ("rabbitmq.com/RabbitmqCluster", "ReconcileSuccess=False", "Degraded"),
        ("pkg.crossplane.io/Provider", "Installed=True Healthy=False", "Degraded"),
        ("s3.aws.upbound.io/Bucket", "spec.forProvider.region:north", "Progressing"),
        ("aws.upbound.io/ProviderConfig", "", "Healthy"),
        ("route.openshift.io/Route", &admitted("False"), "Degraded"),
        ("route.openshift.io/Route", &admitted("True"), "Healthy"),
        ("snapshot.storage.k8s.io/VolumeSnapshot", "readyToUse:false error.message:full", "Degraded"),
        ("gloo.solo.io/Upstream", "statuses.system.state:Rejected", "Degraded"),
        ("cert-manager.io/Certificate", "", "Assumed"),
    ]);
}

#[test]
fn some_kinds_run_to_an_end() {
    check(&[
        ("argoproj.io/Workflow", "", "Progressing"),
        ("argoproj.io/Workflow", "phase:Running spec.suspend:true", "Progressing"),
        ("argoproj.io/Workflow", "phase:Succeeded", "Finished"),
        ("argoproj.io/Workflow", "phase:Error", "Failed"),
        ("tekton.dev/PipelineRun", "Succeeded=Unknown/Running", "Progressing"),
        ("tekton.dev/TaskRun", "Succeeded=False/Cancelled", "Failed"),
        ("sparkoperator.k8s.io/SparkApplication", "applicationState.state:COMPLETED", "Finished"),
        ("sparkoperator.k8s.io/SparkApplication", "applicationState.state:FAILING", "Degraded"),
        ("velero.io/Backup", "phase:PartiallyFailed", "Failed"),
    ]);
}

#[test]
fn a_verdict_quotes_the_operator() {
    for (kind, facts, expected) in [
        (THING, "phase:Failed message:full", "status.phase is Failed: full"),
        (THING, "Degraded=True/DiskFull", "Degraded=True (DiskFull)"),
        ("argoproj.io/Rollout", "phase:Degraded message:aborted", "status.phase is Degraded: aborted"),
        ("snapshot.storage.k8s.io/VolumeSnapshot", "error.message:full", "status.error is set: full"),
    ] {
        let verdict = verdict(custom(kind, facts));
        assert_eq!((&*verdict.reason, &*verdict.message), ("NotReady", expected));
    }
}

#[test]
fn a_health_check_overrides_a_rule() {
    let rules = json!([{"expression": "true", "state": "Healthy"}]);
    let spec = json!({"group": "argoproj.io", "kind": "Rollout", "rules": rules});
    let checks = vec![serde_json::from_value(json!({"metadata": {"name": "any"}, "spec": spec})).unwrap()];
    let subject = Subject { checks, ..subject(&[custom("argoproj.io/Rollout", "phase:Degraded")]) };
    assert_eq!(verdict_in(&subject).state, HealthState::Healthy);
}

/// The entries of every operator, as the files have them. A unit test checks each rule's syntax.
fn operators() -> BTreeMap<String, Vec<Value>> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("operators")).unwrap();
    let parse = |text: String| serde_saphyr::from_str::<BTreeMap<String, Vec<Value>>>(&text).unwrap();
    files.flat_map(|file| parse(fs::read_to_string(file.unwrap().path()).unwrap())).collect()
}

#[test]
fn the_manual_lists_every_operator() {
    let manual = include_str!("../../../../docs/reference/operators.md");
    assert!(operators().len() >= 40);
    for name in operators().keys() {
        assert!(manual.contains(&format!("| {name} |")), "{name}");
    }
}

#[test]
fn every_kind_has_its_nature_and_survives_junk() {
    for entry in operators().into_values().flatten() {
        let kind = format!("{}/{}", entry["groups"][0].as_str().unwrap(), entry["kinds"][0].as_str().unwrap_or("Any"));
        match entry["nature"].as_str() {
            Some("Passive") => check(&[(&kind, "", "Healthy")]),
            Some(_) => check(&[(&kind, "", "Progressing")]),
            None => assert_eq!(verdict(custom(&kind, "")).state, HealthState::Healthy, "{kind}"),
        }
        for junk in [json!(null), json!(i64::MIN), json!("éÉ_Aé"), json!([[]]), json!({}), json!(true)] {
            let condition = json!({"type": "Ready", "status": junk, "reason": junk, "observedGeneration": junk});
            let fields =
                json!({"phase": junk, "currentStepIndex": junk, "conditions": [junk, condition, {"type": junk}]});
            for status in [junk.clone(), json!({"conditions": junk, "ancestors": junk}), fields] {
                let mut object = custom(&kind, "");
                (object["spec"], object["status"]) = (junk.clone(), status);
                assert!(!verdict(object).finished);
            }
        }
    }
}

#[test]
fn an_operators_kind_can_be_unhealthy_even_if_its_group_looks_built_in() {
    let kinds = [("sparkoperator.k8s.io", "SparkApplication"), ("coordination.k8s.io", "Lease")];
    let verdicts =
        kinds.map(|(group, kind)| ksync_diagnosis::can_be_unhealthy(&ksync_manifest::GroupKind::new(group, kind)));
    assert_eq!(verdicts, [true, false]);
}
