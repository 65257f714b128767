//! The Applications that deploy a Helm chart with a hook, two waves and a random password. Half need approvals.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::stage::{Stage, readiness};
use crate::setup::create_own;

pub(super) const CHARTS: usize = 6;
pub(super) const PREFIX: &str = "chart-";

/// The password begins with the value, which tells a second render of one commit from the render of another commit.
const TEMPLATE: &str = r#"
{{- $password := printf "%v:%s" .Values.value (randAlphaNum 16) }}
{{- range $wave, $name := list "first" "second" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  annotations: {sync.kuvryn.io/sync-wave: "{{ $wave }}"}
stringData: {value: "{{ $password }}"}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
data: {value: "{{ .Values.value }}"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
data: {value: "{{ .Values.value }}"}
"#;

pub(super) struct Chart {
    pub(super) name: String,
    pub(super) is_automatic: bool,
    /// What git has. No value is used twice.
    value: String,
    approved: BTreeSet<String>,
    /// The first password, and the UID of the first hook, that were seen for each value.
    passwords: BTreeMap<String, String>,
    hooks: BTreeMap<String, String>,
}

/// Adds the charts to the work tree.
pub(super) fn add_all(stage: &mut Stage) {
    for index in 0..CHARTS {
        let name = format!("{PREFIX}{index}");
        stage.git.write(format!("{name}/Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}\n");
        stage.git.write(format!("{name}/templates/all.yaml"), TEMPLATE);
        let (value, approved, passwords, hooks) = Default::default();
        stage.charts.push(Chart { name, is_automatic: index % 2 == 0, value, approved, passwords, hooks });
        set_value(stage, index, 0);
    }
}

pub(super) fn create_applications(stage: &Stage) -> Result<()> {
    stage.charts.iter().try_for_each(|chart| {
        let spec = json!({
            "serviceAccountName": "default",
            "source": {"repositoryRef": {"name": "repo"}, "path": chart.name},
            "sync": {"automatic": chart.is_automatic, "prune": true, "selfHeal": true},
        });
        create_own(stage.cluster, &stage.namespace, "Application", &chart.name, &spec)
    })
}

pub(super) fn set_value(stage: &mut Stage, index: usize, value: u32) {
    let chart = &mut stage.charts[index];
    chart.value = value.to_string();
    stage.git.write(format!("{}/values.yaml", chart.name), format!("value: {value}\n"));
}

/// Approves the plan that waits, if there is one, and says what `ksync` answered.
pub(super) fn approve(stage: &mut Stage, index: usize) -> Result<String> {
    let name = stage.charts[index].name.clone();
    let waiting = newest_revision(stage, &name).filter(|revision| revision["status"]["phase"] == "AwaitingApproval");
    let Some(revision) = waiting else { return Ok(format!("{name}: nothing waits")) };
    let value = value_of(stage, &revision)?;
    stage.charts[index].approved.insert(value);
    let digest = revision["status"]["plan"]["digest"].as_str().context("a waiting Revision has no plan")?;
    stage.ksync(&format!("sync {name} --digest {digest} --no-wait"))
}

/// Approves whatever waits, as a person would once the faults are over.
pub(super) fn approve_all(stage: &mut Stage) -> Result<()> {
    (0..CHARTS)
        .try_for_each(|index| if stage.charts[index].is_automatic { Ok(()) } else { approve(stage, index).map(drop) })
}

/// What must hold at every moment: nothing unapproved is deployed, no password is made twice, and no hook runs twice.
pub(super) fn check_promises(stage: &mut Stage) -> Result<()> {
    let live = live_objects(stage);
    for chart in &mut stage.charts {
        for (name, object) in live.iter().filter(|(name, _)| name.starts_with(&chart.name)) {
            let content = content(object)?;
            let value = content.split(':').next().unwrap_or_default().to_owned();
            ensure!(chart.is_automatic || chart.approved.contains(&value), "{name} has {value}, which nobody approved");
            if content != value {
                let first = chart.passwords.entry(value).or_insert_with(|| content.clone());
                ensure!(*first == content, "{name} has the password {content}, and that commit had {first} before");
            } else if name.ends_with("-hook") {
                let uid = object["metadata"]["uid"].to_string();
                ensure!(
                    *chart.hooks.entry(value).or_insert_with(|| uid.clone()) == uid,
                    "{name} ran twice for {content}"
                );
            }
        }
    }
    Ok(())
}

/// Why the chart is not at rest. It is when it has what git has, or what a rollback has restored.
pub(super) fn differences(stage: &Stage) -> Result<Vec<String>> {
    let (live, mut found) = (live_objects(stage), Vec::new());
    for Chart { name, value, .. } in &stage.charts {
        let application = stage.namespace.get(&format!("application/{name}")).unwrap_or_default();
        let ready = readiness(&application);
        let wanted = match newest_revision(stage, name) {
            Some(restored) if ready["reason"] == "RolledBack" => value_of(stage, &restored)?,
            _ if ready["status"] == "True" => value.clone(),
            _ => {
                found.push(format!("Application {name} is not Ready: {} {}", ready["reason"], ready["message"]));
                continue;
            }
        };
        let has = |part: &str| live.get(&format!("{name}-{part}")).map(content).transpose();
        let (settings, first, second) = (has("settings")?, has("first")?, has("second")?);
        if settings.as_ref() != Some(&wanted) || first.is_none() || first != second {
            found.push(format!(
                "{name} should have {wanted}, and has {settings:?} with the passwords {first:?} and {second:?}"
            ));
        }
    }
    Ok(found)
}

fn newest_revision(stage: &Stage, app: &str) -> Option<Value> {
    let application = stage.namespace.get(&format!("application/{app}"))?;
    stage.namespace.get(&format!("revision/{}", application["status"]["latestRevisionName"].as_str()?))
}

/// The value in the Revision's commit.
fn value_of(stage: &Stage, revision: &Value) -> Result<String> {
    let source = &revision["spec"]["source"];
    let (commit, path) =
        source["revision"].as_str().zip(source["path"].as_str()).context("a Revision has no commit")?;
    let file = stage.git.git(["show", &format!("{commit}:{path}/values.yaml")]);
    Ok(file.trim_start_matches("value: ").to_owned())
}

fn live_objects(stage: &Stage) -> BTreeMap<String, Value> {
    let objects = ["configmaps", "secrets"].into_iter().flat_map(|kind| stage.namespace.list(kind));
    let named = objects.map(|object| (object["metadata"]["name"].as_str().unwrap_or_default().to_owned(), object));
    named.filter(|(name, _)| name.starts_with(PREFIX)).collect()
}

fn content(object: &Value) -> Result<String> {
    let text = object["data"]["value"].as_str().unwrap_or_default();
    Ok(if object["type"].is_null() { text.to_owned() } else { String::from_utf8(BASE64_STANDARD.decode(text)?)? })
}
