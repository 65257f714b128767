//! What git asks for now, and what each Revision deploys.

use ksync_api::{Application, Failure, History, Revision, Source};
use ksync_plan::DesiredState;
use kube::ResourceExt;

use crate::claims::Upstream;
use crate::protocol::{Flow, Inputs, Query, Rendering, is_pending, need};
use crate::state::State;

/// How far the Application's source could be read.
#[derive(Default)]
pub(crate) struct Reading<'a> {
    pub(crate) upstream: Option<&'a Upstream>,
    /// The commit, or the chart's version.
    pub(crate) version: Option<String>,
    pub(crate) desired: Desire<'a>,
}

#[derive(Default)]
pub(crate) enum Desire<'a> {
    /// A fetch has yet to end, or nothing was asked for.
    #[default]
    Unread,
    Unresolved(&'a Failure),
    Unrendered(&'a Failure),
    Rendered(Box<InGit<'a>>),
}

pub(crate) struct InGit<'a> {
    /// Pinned to a commit and to a chart's digest.
    pub(crate) source: Source,
    pub(crate) subject: &'a str,
    pub(crate) state: &'a DesiredState,
}

impl<'a> Reading<'a> {
    pub(crate) fn of(state: &'a State, application: &Application) -> Flow<Self> {
        let mut source = Source { revision: None, ..application.spec.source.clone() };
        let (mut upstream, mut subject) = (None, "");
        if source.repository_ref.is_some() {
            let resolution = state.answers.commit.as_ref().ok_or_else(|| need(Query::Commit))?;
            upstream = resolution.upstream.as_ref();
            match &resolution.commit {
                Some(Ok(commit)) => (source.revision, subject) = (Some(commit.id.clone()), &commit.subject),
                Some(Err(failure)) if !is_pending(failure) => {
                    return Ok(Self { upstream, version: None, desired: Desire::Unresolved(failure) });
                }
                _ => return Ok(Self { upstream, ..Self::default() }),
            }
        }
        let version = source.version().map(str::to_owned);
        keep_chart_digest(&mut source, &state.memory.history);
        let namespace = application.destination_namespace().to_owned();
        let inputs = Inputs { source, namespace, revision: None };
        let Some((_, rendering)) = state.answers.renders.iter().find(|(known, _)| *known == inputs) else {
            return Err(need(Query::Render(Box::new(inputs))));
        };
        let desired = match &rendering.state {
            Ok(rendered) => {
                let mut source = inputs.source;
                source.chart_mut().into_iter().for_each(|chart| chart.digest.clone_from(&rendered.chart_digest));
                Desire::Rendered(Box::new(InGit { source, subject, state: rendered }))
            }
            Err(failure) if is_pending(failure) => return Ok(Self { upstream, ..Self::default() }),
            Err(failure) => Desire::Unrendered(failure),
        };
        Ok(Self { upstream, version, desired })
    }

    pub(crate) fn desired(&self) -> Option<&InGit<'a>> {
        match &self.desired {
            Desire::Rendered(wanted) => Some(wanted),
            _ => None,
        }
    }

    /// What git asks for, if that is the Revision's state.
    pub(crate) fn desired_as(&self, revision: &Revision) -> Option<&InGit<'a>> {
        self.desired().filter(|wanted| wanted.state.hash == revision.spec.desired_state_hash)
    }

    pub(crate) fn failure(&self) -> Option<&'a Failure> {
        match self.desired {
            Desire::Unresolved(failure) | Desire::Unrendered(failure) => Some(failure),
            _ => None,
        }
    }

    pub(crate) fn is_unread(&self) -> bool {
        matches!(self.desired, Desire::Unread)
    }

    /// The Revision's snapshot. If git renders that same state and nothing in it is random, it need not be opened.
    pub(crate) fn state_of(
        &self,
        state: &'a State,
        revision: &Revision,
    ) -> Flow<Result<&'a DesiredState, &'a Failure>> {
        match self.desired_as(revision).filter(|wanted| !wanted.state.has_random_values()) {
            Some(wanted) => Ok(Ok(wanted.state)),
            None => snapshot(state, revision),
        }
    }
}

pub(crate) fn snapshot<'a>(state: &'a State, revision: &Revision) -> Flow<Result<&'a DesiredState, &'a Failure>> {
    let name = revision.name_any();
    match state.answers.snapshots.get(&name) {
        Some(known) => Ok(known.as_ref()),
        None if revision.spec.snapshot.is_some() && state.memory.abridged.contains(&name) => {
            Err(need(Query::Revision(name)))
        }
        None => Err(need(Query::Snapshot(Box::new(revision.clone())))),
    }
}

/// Keeps to the archive of the newest Revision for as long as the source names its version.
pub fn keep_chart_digest(source: &mut Source, history: &History) {
    let Some(chart) = source.chart_mut().filter(|chart| chart.digest.is_none()) else { return };
    let before = history.newest().and_then(|newest| newest.spec.source.chart());
    let same = before
        .filter(|old| (&old.repository, &old.name, &old.version) == (&chart.repository, &chart.name, &chart.version));
    chart.digest = same.and_then(|same| same.digest.clone());
}

/// From the Revision's commit and chart, with what the cluster holds now.
pub(crate) fn render_again<'a>(state: &'a State, revision: &Revision) -> Flow<&'a Rendering> {
    let known = state.answers.renders.iter().find(|(known, _)| known.revision == revision.metadata.name);
    known.map(|(_, rendering)| rendering).ok_or_else(|| {
        let (source, namespace) = (revision.spec.source.clone(), revision.spec.destination.namespace.clone());
        let (namespace, revision) = (namespace.unwrap_or_default(), revision.metadata.name.clone());
        need(Query::Render(Box::new(Inputs { source, namespace, revision })))
    })
}
