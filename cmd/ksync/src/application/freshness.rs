//! A status reassures only while its controller runs.

use anyhow::Result;
use ksync_client::State;
use ksync_client::heartbeat::Liveness;
use ksync_cluster::Cluster;
use ksync_view::status::activity;

use super::App;
use super::poll::Check;
use crate::exit::hinted;
use crate::output::{self, Text, style};

impl App {
    pub(crate) async fn liveness(&self, state: &State) -> Result<Liveness> {
        Ok(Liveness::read(&self.cluster, state.status.heartbeat.as_deref()).await?)
    }

    /// What is going on, unless the status cannot say that.
    pub(crate) async fn activity(&self, state: &State) -> Result<String> {
        let liveness = self.liveness(state).await?;
        let caveat = liveness.caveat().filter(|_| liveness.is_stopped() || liveness.is_in_doubt());
        Ok(caveat.unwrap_or_else(|| activity(state)))
    }

    /// The state, once it is clear whether the controller runs. That takes a few seconds if it has just stopped.
    pub(crate) async fn settled_state(&self) -> Result<(State, Liveness)> {
        let mut heartbeat = self.state().await?.status.heartbeat;
        // The state is read last, so that it is at least as new as the heartbeat.
        let check = async || {
            let liveness = Liveness::read(&self.cluster, heartbeat.as_deref()).await?;
            let state = self.state().await?;
            heartbeat.clone_from(&state.status.heartbeat);
            Ok(match liveness.caveat().filter(|_| liveness.is_in_doubt()) {
                Some(caveat) => Check::Waiting(caveat),
                None => Check::Done((state, liveness)),
            })
        };
        self.poll().expect("the controller", check).await
    }

    /// The same for a result that would reassure: it is an error if the controller has stopped.
    pub(crate) async fn fresh_state(&self) -> Result<State> {
        let (state, liveness) = self.settled_state().await?;
        if let Some(caveat) = liveness.caveat().filter(|_| liveness.is_stopped()) {
            return Err(hinted(
                format!("nothing recent is known of {}: {caveat}", self.name),
                "`ksync doctor` checks the controller",
            ));
        }
        if state.status.observed_generation.is_some() {
            warn(&liveness);
        }
        Ok(state)
    }
}

/// For a command that only shows what is stored. `heartbeats` are those of the statuses.
pub(crate) async fn warn_of_stale(cluster: &Cluster, heartbeats: impl IntoIterator<Item = String>) -> Result<()> {
    for heartbeat in heartbeats.into_iter().collect::<std::collections::BTreeSet<_>>() {
        warn(&Liveness::read(cluster, Some(&heartbeat)).await?);
    }
    Ok(())
}

pub(crate) fn warn(liveness: &Liveness) {
    if let Some(caveat) = liveness.caveat() {
        output::note(Text::new().labelled("", style::WARNING, "warning: ", caveat));
    }
}

/// For a command whose result would otherwise suggest that ksync is about to act on it.
pub(crate) fn note_freeze(state: &State) {
    if let Some(freeze) = state.status.frozen_by.first() {
        let note = format!("nothing is synced, healed or pruned, because it is frozen {freeze}");
        output::note(Text::new().labelled("", style::HINT, "note: ", note));
    }
}
