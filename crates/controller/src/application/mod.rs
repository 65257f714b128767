//! One pass over an Application: look, take at most one step, report.

mod approval;
mod blame;
mod deletion;
mod dependencies;
mod drift;
mod fights;
mod health;
mod history;
mod hooks;
mod news;
mod next_step;
mod pass;
mod pending;
mod preflight;
pub mod preview;
mod report;
mod rollout;
mod survey;
mod wanted;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Application, Failure, Time, keys, reason};
use ksync_cluster::Error;
use ksync_manifest::ObjectId;
use ksync_sync::{Memo, Whereabouts};
use kube::ResourceExt;

use self::fights::Fights;
use self::pass::Pass;
use crate::context::Context;
use crate::queue::Trigger;
use crate::{Name, backoff, metrics};

/// How many passes in a row must fail before the status admits that it is out of date.
const FAILURES_BEFORE_UNKNOWN: u32 = 4;

/// What is kept between passes. Losing it costs requests and time, never correctness.
#[derive(Default)]
pub(crate) struct Memory {
    /// What `memo` is valid for: the UID, the generation and the last request for a refresh.
    memo_basis: (Option<String>, Option<i64>, Option<String>),
    memo: Memo,
    whereabouts: Whereabouts,
    fights: Fights,
    blame: blame::Findings,
    /// The objects that were applied and have not yet been seen to equal what was applied.
    unsettled: HashSet<ObjectId>,
    /// For which Revision the other Applications were asked what they want, when, and whether all have answered.
    inquiry: Option<(String, Instant, bool)>,
    failures: u32,
    last_failure: Option<Time>,
}

impl Memory {
    pub(crate) fn new(context: &Context) -> Self {
        Self { whereabouts: context.directory.whereabouts(), ..Self::default() }
    }

    fn refresh(&mut self, application: &Application) {
        let requested = application.annotations().get(keys::REQUESTED_AT).cloned();
        let basis = (application.uid(), application.metadata.generation, requested);
        if self.memo_basis == basis {
            self.memo.sweep();
        } else {
            if self.memo_basis.0.is_some() {
                self.whereabouts.forget();
            }
            (self.memo_basis, self.memo) = (basis, Memo::default());
            self.unsettled.clear();
            self.blame = blame::Findings::default();
        }
    }
}

#[tracing::instrument(name = "application", level = "debug", skip_all, fields(namespace = name.namespace, name = name.name))]
pub(crate) async fn reconcile(context: Arc<Context>, name: Name, trigger: Trigger) -> Option<Duration> {
    let mut memory = context.memories.lock().remove(&name).unwrap_or_else(|| Memory::new(&context));
    let visited = visit(&context, &name, &mut memory).await;
    // A write that has failed may have landed all the same.
    if visited.is_ok() {
        memory.whereabouts.end_pass()
    } else {
        memory.whereabouts.forget()
    }
    metrics::count_reconcile("Application", trigger, visited.is_ok());
    let again = match visited {
        Ok(None) => {
            context.claims.forget(&name);
            context.summaries.lock().remove(&name);
            context.watches.subscribe(&name, HashSet::new());
            return None;
        }
        Ok(Some(again)) => {
            memory.failures = 0;
            again
        }
        // Someone edited the Application or a Revision during the pass.
        Err(error) if error.is_conflict() && memory.failures + 1 < FAILURES_BEFORE_UNKNOWN => {
            memory.failures += 1;
            Duration::from_millis(50)
        }
        Err(error) => {
            tracing::warn!(application = %name, "{error}");
            memory.failures += 1;
            memory.last_failure = Some(Time::now());
            backoff(memory.failures).min(Duration::from_secs(30)) / 4
        }
    };
    context.memories.lock().insert(name, memory);
    Some(again)
}

/// When to come again, or `None` if the Application is gone or another controller's.
async fn visit(context: &Context, name: &Name, memory: &mut Memory) -> Result<Option<Duration>, Error> {
    let stored = context.cluster.typed::<Application>(&name.namespace).get(&name.name).await?;
    let Some(application) = stored.filter(|application| context.handles(&application.metadata)) else {
        return Ok(None);
    };
    memory.refresh(&application);
    let mut pass = Pass::new(context, application, memory);
    let outcome = pass.run().await.map_err(|error| error.redacted(&pass.report.secrets));
    if let Err(error) = &outcome {
        // What the pass had found so far is only half the story.
        pass.is_quiet = pass.memory.failures + 1 < FAILURES_BEFORE_UNKNOWN;
        pass.report.lose_sight(Failure::new(reason::API_UNAVAILABLE, error));
        if !pass.is_quiet {
            // Or every prune in the cluster would wait for this Application's first pass.
            pass.publish_claim();
        }
    }
    let finished = pass.finish(outcome.is_ok()).await;
    outcome.and(finished).map(Some)
}
