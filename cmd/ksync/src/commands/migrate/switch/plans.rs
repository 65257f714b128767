//! Reads the plans of the new Applications, and approves them.

use std::collections::BTreeSet;

use anyhow::Result;
use ksync_api::{Application, ApplicationSet, Condition, Plan, keys};
use ksync_client::approve::{Decision, Reviewed, decide};
use ksync_client::{Client, State};
use ksync_cluster::{Cluster, Selector};
use ksync_manifest::Object;
use ksync_migrate::switch::real_changes;
use ksync_plan::{Owner as Name, abridged};

use crate::application::poll::{Check, Poll};
use crate::exit::hinted;
use crate::output::{Table, Text, style};

const LEFT_SUSPENDED: &str = "it is suspended here, and not in the old tool, so neither would be in charge. \
                              Set its deletionPolicy to Orphan, and delete it";

pub(super) enum Standing {
    Quiet,
    Suspended,
    Changes(Box<Plan>),
    Stuck(String),
}

pub(super) struct Review<'a> {
    pub(super) standings: Vec<(Name, Standing)>,
    warnings: Vec<String>,
    /// What the live resources become.
    in_charge: &'a [Object],
}

fn is_quiet(plan: &Plan, in_charge: &[Object]) -> bool {
    !plan.summary.truncated && real_changes(plan, in_charge).next().is_none()
}

/// `None` until the controller has come to a result. `idle` are the names of those that the old tool has suspended.
fn standing(state: &State, in_charge: &[Object], idle: &[&str]) -> Option<Standing> {
    let ready = Condition::find(&state.status.conditions, Condition::READY).filter(|_| state.is_current())?;
    let plan = state.latest.as_ref().and_then(|latest| latest.status.as_ref()?.plan.as_ref());
    let name = state.application.metadata.name.as_deref();
    let was_active = !idle.iter().any(|idle| Some(*idle) == name);
    match plan {
        _ if state.application.spec.suspend && was_active => Some(Standing::Stuck(LEFT_SUSPENDED.to_owned())),
        _ if state.application.spec.suspend => Some(Standing::Suspended),
        _ if state.latest.as_ref().is_some_and(ksync_api::Revision::has_begun) => Some(Standing::Quiet),
        _ if state.stalled().or(state.unreachable_cluster()).is_some() => {
            Some(Standing::Stuck(format!("{}: {}", ready.reason, ready.message)))
        }
        // One that waits for a dependency is not stalled yet.
        Some(plan) if let Some(failure) = plan.resources.iter().find_map(|one| one.blocked.as_ref()) => {
            Some(Standing::Stuck(format!("{}: {}", failure.reason, failure.message)))
        }
        Some(plan) if is_quiet(plan, in_charge) => Some(Standing::Quiet),
        plan => plan.map(|plan| Standing::Changes(plan.clone().into())),
    }
}

impl<'a> Review<'a> {
    /// `made` are Applications and sets. `generated` are the set and the name of each Application that Argo CD has generated.
    pub(super) async fn of(
        cluster: &Cluster,
        made: &[&Object],
        generated: &[(String, String)],
        (in_charge, idle): (&'a [Object], &[&str]),
        poll: &mut Poll,
    ) -> Result<Self> {
        let (mut names, mut all, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        let mut asked = BTreeSet::new();
        for object in made {
            let (namespace, name) = (object.namespace(), object.name());
            if object.kind() == "Application" {
                names.push(Name::new(namespace, name));
                continue;
            }
            let check = async || {
                let set = cluster.typed::<ApplicationSet>(namespace).get(name).await?.unwrap_or_default();
                let status = set.status.filter(|status| status.observed_generation == set.metadata.generation);
                Ok(status.map_or_else(|| Check::Waiting(format!("waiting for ApplicationSet/{name}")), Check::Done))
            };
            let status = poll.expect("the sets", check).await?;
            let members = cluster
                .typed::<Application>(namespace)
                .rows(&Selector::labels(format!("{}={name}", keys::APPLICATION_SET)))
                .await?;
            let lost = generated.iter().filter(|(set, own)| {
                set == name && members.iter().all(|member| member.name != *own) && own.len() <= 63
            });
            let lost = Some(abridged(lost.map(|(_, own)| own.clone()).collect())).filter(|lost| !lost.is_empty());
            let failure = Condition::find(&status.conditions, Condition::READY)
                .filter(|ready| !ready.is_true())
                .map(|ready| ready.message.clone());
            all.extend(
                failure
                    .or(lost.map(|lost| format!("it does not generate {lost}")))
                    .map(|why| (Name::new(namespace, name), Standing::Stuck(why))),
            );
            names.extend(members.iter().map(|member| Name::new(namespace, &member.name)));
        }
        // A plan or a failure from an earlier run may be older than what has been fixed since.
        for name in &names {
            let client = Client::new(cluster, &name.namespace, &name.name);
            let state = client.state().await?;
            if state.latest.is_some() || state.stalled().is_some() {
                client.request_comparison().await?;
                asked.insert(name.clone());
            }
        }
        for name in names {
            let client = Client::new(cluster, &name.namespace, &name.name);
            let check = async || {
                let state = client.state().await?;
                let state = if asked.contains(&name) && !state.application.spec.suspend {
                    client.check_comparison().await?
                } else {
                    Some(state)
                };
                Ok(state
                    .and_then(|state| standing(&state, in_charge, idle))
                    .map_or_else(|| Check::Waiting(format!("waiting for the plan of {name}")), Check::Done))
            };
            all.push((name.clone(), poll.expect("the plans", check).await?));
            let plan = client.state().await?.latest.and_then(|latest| latest.status?.plan);
            warnings
                .extend(plan.iter().flat_map(Plan::first_warnings).map(|warning| format!("{}: {warning}", name.name)));
        }
        Ok(Self { standings: all, warnings, in_charge })
    }

    pub(super) fn count(&self, fits: fn(&Standing) -> bool) -> usize {
        self.standings.iter().filter(|(_, standing)| fits(standing)).count()
    }

    pub(super) fn text(&self) -> Text {
        let mut table = Table::new(["NAMESPACE", "APPLICATION", "PLAN"]);
        for (Name { namespace, name, .. }, standing) in &self.standings {
            let plan = match standing {
                Standing::Quiet => Text::styled(style::GOOD, "no changes"),
                Standing::Suspended => Text::styled(style::DIM, "suspended, and stays so"),
                Standing::Stuck(why) => Text::styled(style::BAD, why),
                Standing::Changes(plan) => {
                    let changes = real_changes(plan, self.in_charge)
                        .map(|one| format!("{} {}", format!("{:?}", one.action).to_lowercase(), one.resource));
                    Text::styled(
                        style::WARNING,
                        Some(abridged(changes.collect()))
                            .filter(|all| !all.is_empty())
                            .unwrap_or_else(|| plan.summary.to_string()),
                    )
                }
            };
            table.row([namespace.into(), name.into(), plan]);
        }
        let mut text = table.text();
        for warning in &self.warnings {
            text.labelled("", style::WARNING, "warning: ", warning);
        }
        text
    }

    /// Approves each plan that was shown or that changes nothing, until every Application has applied its objects.
    pub(super) async fn adopt(&self, cluster: &Cluster, poll: &mut Poll) -> Result<()> {
        let shown = self
            .standings
            .iter()
            .filter_map(|(_, standing)| if let Standing::Changes(plan) = standing { Some(&plan.digest) } else { None });
        let (shown, mut approved) = (BTreeSet::from_iter(shown), BTreeSet::new());
        let check = async || {
            let mut open = Vec::new();
            for (name, _) in self.standings.iter().filter(|(_, standing)| !matches!(standing, Standing::Suspended)) {
                let client = Client::new(cluster, &name.namespace, &name.name);
                let state = client.state().await?;
                if state.is_current() && state.latest.as_ref().is_some_and(ksync_api::Revision::is_synced) {
                    continue;
                }
                if let Some(stalled) = state.stalled().filter(|_| state.is_current()) {
                    let hint = format!("see `ksync get {} -n {}`", name.name, name.namespace);
                    return Err(hinted(format!("{name} is stalled: {}", stalled.message), hint));
                }
                if let Ok(Decision::Approve(approval)) = decide(&state, Reviewed::default())
                    && (shown.contains(&approval.plan.digest) || is_quiet(approval.plan, self.in_charge))
                    && !approved.contains(&approval.plan.digest)
                {
                    client.approve(&approval).await?;
                    approved.insert(approval.plan.digest.clone());
                }
                let why = Condition::find(&state.status.conditions, Condition::READY).map_or("", |ready| &ready.reason);
                open.push(format!("{} ({why})", name.name));
            }
            Ok(if open.is_empty() {
                Check::Done(())
            } else {
                Check::Waiting(format!("waiting for {}", abridged(open)))
            })
        };
        poll.expect("the adoption", check).await
    }
}
