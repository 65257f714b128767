//! Two states of an Application, side by side.

use ksync_api::{Application, ConflictPolicy, History, Plan, Release};
use ksync_plan::{Changeset, DesiredState};
use kube::ResourceExt;
use serde::Serialize;

use crate::error::Result;
use crate::workspace::{Preview, reads_cluster, with_public_digest};

#[derive(Serialize)]
pub struct Side {
    /// `None` for a commit that no Revision has.
    pub revision: Option<String>,
    /// For a chart from a chart repository alone, its version.
    pub commit: Option<String>,
    pub subject: String,
}

pub struct Compared {
    pub from: Side,
    pub to: Side,
    /// What would turn the objects of `from` into those of `to`.
    pub plan: Plan,
}

impl Preview {
    /// Each side is a Revision's name or commit, or else any branch, tag or commit with the present settings.
    pub async fn compare(&mut self, application: &Application, from: &str, to: &str) -> Result<Compared> {
        self.aim_at(application).await?;
        let history = self.history(application).await?;
        let mut warnings = Vec::new();
        let (from, before) = self.side(application, &history, from, &mut warnings).await?;
        let (to, after) = self.side(application, &history, to, &mut warnings).await?;
        warnings.dedup();
        let changeset = Changeset { warnings, ..Changeset::between(&before.desired, &after.desired) };
        let plan = changeset.record(&changeset.steps, ConflictPolicy::Fail, &self.secrets, (&self.key, ""));
        let [from, to] = [from, to].map(|side| Side { subject: self.redact(&side.subject), ..side });
        Ok(Compared { from, to, plan: with_public_digest(plan) })
    }

    async fn side(
        &mut self,
        application: &Application,
        history: &History,
        word: &str,
        warnings: &mut Vec<String>,
    ) -> Result<(Side, DesiredState)> {
        let Some(revision) = history.find(word) else {
            let files = self.commit(application, word).await?;
            let application = self.as_defined_in(&files, application, warnings).await?;
            let release = history.active().and_then(|active| active.spec.release).unwrap_or(Release::FIRST);
            let (sources, namespace) = (application.spec.sources(), application.destination_namespace());
            let (state, _) = self.render(&application, &files, &sources, (namespace, Some(release))).await?;
            let (commit, subject) = files.commit.map(|commit| (commit.id, commit.subject)).unzip();
            return Ok((Side { revision: None, commit, subject: subject.unwrap_or_default() }, state));
        };
        let (spec, name) = (&revision.spec, revision.name_any());
        let files = self.pinned(application, &spec.source).await?;
        let namespace = spec.destination.namespace.as_deref().unwrap_or_default();
        let (state, lookups) = self.render(application, &files, &spec.sources(), (namespace, spec.release)).await?;
        if reads_cluster(&spec.sources(), &lookups) {
            warnings.push(format!(
                "{name} is shown with the values and objects that it reads from the cluster now, which may have changed since"
            ));
        }
        Ok((
            Side {
                revision: Some(name),
                commit: spec.source.version().map(str::to_owned),
                subject: spec.subject.clone(),
            },
            state,
        ))
    }
}
