//! `dependsOn`: holds a rollout until other Applications are Ready.

use std::collections::{BTreeSet, VecDeque};

use ksync_api::{API_VERSION, Application, Cause, Condition, Failure, ResourceRef, reason};
use ksync_cluster::Error;
use ksync_plan::abridged;
use kube::ResourceExt;

use super::pass::Pass;
use crate::Name;
use crate::watches::Topic;

/// How many Applications are read in search of a cycle.
const MOST_VISITED: usize = 256;

impl Pass<'_> {
    pub(super) async fn dependencies_are_ready(&mut self) -> Result<bool, Error> {
        let (mut unready, mut causes) = (Vec::new(), Vec::new());
        for name in self.application.spec.depends_on.clone().into_iter().map(|dependency| dependency.name) {
            let Some(dependency) = self.dependency(&name).await? else {
                unready.push(format!("Application/{name}, which does not exist"));
                continue;
            };
            if let Some(why) = self.why_unready(&dependency) {
                unready.push(format!("Application/{name} ({why})"));
                causes.extend(self.causes_in(&dependency));
            }
        }
        if unready.is_empty() {
            return Ok(true);
        }
        if let Some(cycle) = self.cycle().await? {
            let message =
                format!("{} depend on each other. Remove one of them from a spec.dependsOn", cycle.join(" → "));
            let failure = Failure::new(reason::DEPENDENCY_CYCLE, message);
            self.report.unmet_dependency = Some(failure.clone());
            self.report.stall(failure);
            return Ok(false);
        }
        let waiting = Failure::new(reason::DEPENDENCY_NOT_READY, format!("waiting for {}", abridged(unready)));
        (self.report.unmet_dependency, self.report.activity) = (Some(waiting.clone()), Some(waiting));
        let health = &mut self.report.health;
        health.is_explained |= !causes.is_empty();
        health.causes.extend(causes);
        health.causes.truncate(Cause::LIMIT);
        Ok(false)
    }

    async fn dependency(&mut self, name: &str) -> Result<Option<Application>, Error> {
        self.topics.insert(Topic::Application(Name::new(&self.name.namespace, name)));
        self.context.cluster.typed(&self.name.namespace).get(name).await
    }

    fn why_unready(&self, dependency: &Application) -> Option<String> {
        let Some(status) =
            dependency.status.as_ref().filter(|status| status.observed_generation == dependency.metadata.generation)
        else {
            return Some("not looked at yet".to_owned());
        };
        let (own, other) = (&self.application.spec.source, &dependency.spec.source);
        let follows_same_ref = own.repository_ref.is_some()
            && own.repository_ref == other.repository_ref
            && own.revision == other.revision;
        match Condition::find(&status.conditions, Condition::READY) {
            Some(ready) if !ready.is_true() => Some(ready.reason.clone()),
            // Its Ready is about an older commit, and the one that changes us may change it too.
            Some(_) if follows_same_ref && status.desired_revision != self.report.desired_commit => {
                Some("not at this commit yet".to_owned())
            }
            Some(_) => None,
            None => Some("not looked at yet".to_owned()),
        }
    }

    /// The dependency's causes, or what stalls it, with their chains extended back to this Application.
    fn causes_in(&self, dependency: &Application) -> Vec<Cause> {
        let Some(status) = &dependency.status else { return Vec::new() };
        let (own, other) = (reference(&self.application), reference(dependency));
        let stalled = Condition::find(&status.conditions, Condition::STALLED).filter(|_| status.diagnosis.is_empty());
        let stalled = stalled.map(|stalled| Cause {
            reason: stalled.reason.clone(),
            resource: other.clone(),
            message: stalled.message.clone(),
            hint: format!("Mend Application/{} first", other.name),
            field: "spec.dependsOn".to_owned(),
            ..Cause::default()
        });
        // A dependency that is merely on its way is no fault, unless it waits for a fault further down.
        let is_fault =
            |cause: &&Cause| status.state != ksync_api::HealthState::Progressing || cause.chain.first() == Some(&other);
        let lead_in = |mut cause: Cause| {
            let rest = cause.chain.into_iter().skip_while(|link| *link == other);
            cause.chain = [own.clone(), other.clone()].into_iter().chain(rest).collect();
            Cause { summary: Cause::summarize(&cause.chain), ..cause }
        };
        status.diagnosis.iter().filter(is_fault).cloned().chain(stalled).map(lead_in).collect()
    }

    /// The shortest way from this Application back to itself.
    async fn cycle(&mut self) -> Result<Option<Vec<String>>, Error> {
        let mut visited = BTreeSet::new();
        let mut ways = VecDeque::from([(vec![self.name.name.clone()], self.application.spec.depends_on.clone())]);
        while let Some((way, dependencies)) = ways.pop_front().filter(|_| visited.len() < MOST_VISITED) {
            for name in dependencies.into_iter().map(|dependency| dependency.name) {
                let longer = [&way[..], std::slice::from_ref(&name)].concat();
                if name == self.name.name {
                    return Ok(Some(longer));
                }
                if visited.insert(name.clone()) {
                    ways.extend(self.dependency(&name).await?.map(|next| (longer, next.spec.depends_on)));
                }
            }
        }
        Ok(None)
    }
}

fn reference(application: &Application) -> ResourceRef {
    ResourceRef {
        api_version: API_VERSION.to_owned(),
        kind: "Application".to_owned(),
        namespace: application.namespace().unwrap_or_default(),
        name: application.name_any(),
    }
}
