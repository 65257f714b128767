//! `dependsOn`: holds a rollout until other Applications are Ready.

use std::collections::{BTreeSet, VecDeque};

use ksync_api::{API_VERSION, Application, Cause, Condition, Failure, HealthState, ResourceRef, Tool, reason};
use ksync_plan::{Owner as Name, abridged};
use kube::ResourceExt;

use super::proposal::{Intent, Proposal};
use crate::findings::Hold;
use crate::peers;
use crate::protocol::Flow;
use crate::scene::Scene;

/// How many Applications are read in search of a cycle.
const MOST_VISITED: usize = 256;

pub(super) fn hold(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let scene = match proposal.intent {
        Intent::Begin(rollout) if rollout.has_work() && rollout.revision.spec.restores.is_none() => rollout.scene,
        _ => return Ok(None),
    };
    let (mut unready, mut causes) = (Vec::new(), Vec::new());
    for reference in &scene.application.spec.depends_on {
        let name = peers::name_of(&scene.state.name().namespace, reference);
        match peers::read(scene.state, &name)? {
            Err(why) => match relative(scene, &name)? {
                Some(other) => unready.extend(why_unready(scene, other).map(|_| format!("{reference} (not Ready)"))),
                None => unready.push(format!("{reference}, which {why}")),
            },
            Ok(dependency) => {
                if let Some(why) = why_unready(scene, dependency) {
                    unready.push(format!("{reference} ({why})"));
                    causes.extend(causes_in(scene, dependency));
                }
            }
        }
    }
    if unready.is_empty() {
        return Ok(None);
    }
    let Some(cycle) = cycle(scene)? else { return Ok(Some(Hold::Dependencies { unready: abridged(unready), causes })) };
    let message = format!("{} depend on each other. Remove one of them from a spec.dependsOn", cycle.join(" → "));
    Ok(Some(Hold::DependencyCycle(Failure::new(reason::DEPENDENCY_CYCLE, message))))
}

/// Flux lets a tenant wait for any of its resources. It learns no more than whether that is Ready.
fn relative<'a>(scene: &Scene<'a>, name: &Name) -> Flow<Option<&'a Application>> {
    fn family(application: &Application) -> Option<&str> {
        let from = application.spec.source.render.converted_from.as_ref().filter(|from| from.tool == Tool::Flux)?;
        Some(&from.inherited.as_ref()?.namespace)
    }
    let Some(own) = family(scene.application) else { return Ok(None) };
    Ok(peers::other_application(scene.state, name)?.filter(|other| family(other) == Some(own)))
}

fn why_unready(scene: &Scene<'_>, dependency: &Application) -> Option<String> {
    let Some(status) =
        dependency.status.as_ref().filter(|status| status.observed_generation == dependency.metadata.generation)
    else {
        return Some("not looked at yet".to_owned());
    };
    let (own, other) = (&scene.application.spec.source, &dependency.spec.source);
    let has_commits = own.repository_ref.is_some() && own.chart().is_none_or(|chart| !chart.repository.is_empty());
    let is_neighbor = dependency.metadata.namespace == scene.application.metadata.namespace;
    let follows_same_ref =
        has_commits && is_neighbor && own.repository_ref == other.repository_ref && own.revision == other.revision;
    let head = scene.source.upstream.and_then(|upstream| upstream.commit.as_ref());
    match Condition::find(&status.conditions, Condition::READY) {
        Some(ready) if !ready.is_true() => Some(ready.reason.clone()),
        // Its Ready is about an older commit, and the one that changes us may change it too.
        Some(_)
            if follows_same_ref
                && status.desired_revision != scene.source.version
                && status.latest_commit() != head =>
        {
            Some("not at this commit yet".to_owned())
        }
        Some(_) => None,
        None => Some("not looked at yet".to_owned()),
    }
}

/// The dependency's causes, or what stalls it, with their chains extended back to this Application.
fn causes_in(scene: &Scene<'_>, dependency: &Application) -> Vec<Cause> {
    let Some(status) = &dependency.status else { return Vec::new() };
    let (own, other) = (reference(scene.application), reference(dependency));
    let stalled = Condition::find(&status.conditions, Condition::STALLED).filter(|_| status.diagnosis.is_empty());
    let stalled = stalled.map(|stalled| Cause {
        reason: stalled.reason.clone(),
        resource: other.clone(),
        message: stalled.message.clone(),
        hint: format!("Fix Application/{} first", other.name),
        field: "spec.dependsOn".to_owned(),
        ..Cause::default()
    });
    // A dependency that is only on its way is no fault, unless it waits for a fault further down.
    let is_fault = |cause: &&Cause| status.state != HealthState::Progressing || cause.chain.first() == Some(&other);
    let lead_in = |mut cause: Cause| {
        let rest = cause.chain.into_iter().skip_while(|link| *link == other);
        cause.chain = [own.clone(), other.clone()].into_iter().chain(rest).collect();
        Cause { summary: Cause::summarize(&cause.chain), ..cause }
    };
    status.diagnosis.iter().filter(is_fault).cloned().chain(stalled).map(lead_in).collect()
}

/// The shortest way from this Application back to itself.
fn cycle(scene: &Scene<'_>) -> Flow<Option<Vec<String>>> {
    let (own, mut visited) = (scene.state.name(), BTreeSet::new());
    let shown = |name: &Name| if name.namespace == own.namespace { name.name.clone() } else { name.to_string() };
    let mut ways = VecDeque::from([(vec![shown(own)], scene.application)]);
    while let Some((way, last)) = ways.pop_front().filter(|_| visited.len() < MOST_VISITED) {
        for name in last.spec.depends_on.iter().map(|next| peers::name_of(&last.namespace().unwrap_or_default(), next))
        {
            let longer = [way.clone(), vec![shown(&name)]].concat();
            if name == *own {
                return Ok(Some(longer));
            }
            if visited.insert(name.clone()) {
                ways.extend(peers::read(scene.state, &name)?.ok().map(|next| (longer, next)));
            }
        }
    }
    Ok(None)
}

fn reference(application: &Application) -> ResourceRef {
    ResourceRef {
        api_version: API_VERSION.to_owned(),
        kind: "Application".to_owned(),
        namespace: application.namespace().unwrap_or_default(),
        name: application.name_any(),
    }
}
