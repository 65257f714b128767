//! `ksync sync --prune`

use anyhow::Result;
use ksync_api::Revision;
use ksync_client::prune::{self, Answer};
use ksync_client::{State, name_of};

use super::approval::{Consent, ask, declined};
use crate::application::follow::follow;
use crate::application::poll::Check;
use crate::application::{App, Ending, Hint, problem};
use crate::exit::Outcome;
use crate::output::{self, Text};

pub(super) async fn prune_once(app: &App, state: &State, revision: &Revision, consent: &Consent) -> Result<Ending> {
    app.require_active(&state.application)?;
    app.client().ask_for_prune_plan(revision).await.hint(app)?;
    let ending = approve_plan(app, consent).await;
    if !ending.as_ref().is_ok_and(|ending| ending.outcome == Outcome::Fine) {
        app.client().withdraw_prune_request(revision).await.hint(app)?;
    }
    ending
}

async fn approve_plan(app: &App, consent: &Consent) -> Result<Ending> {
    let check = async || {
        let state = app.state().await?;
        let is_answered = !matches!(prune::answer(&state), Answer::Unanswered);
        Ok(if is_answered { Check::Done(state) } else { Check::Waiting("waiting for the plan that prunes".to_owned()) })
    };
    let state = app.poll().expect("a plan", check).await?;
    match prune::answer(&state) {
        Answer::Plan(approval) => {
            let approval = approval.past_freezes(&state, consent.override_freeze).hint(app)?;
            if !ask(app, consent, &approval, true).await? {
                return Ok(declined(app, &state));
            }
            follow(app, name_of(approval.revision), approval.request()).await
        }
        Answer::Stalled => Ok(Ending::problem(
            app,
            &state,
            "Stalled",
            &problem(&state, &format!("{} cannot be pruned.", app.name), None),
        )),
        Answer::NothingToDelete | Answer::Unanswered => {
            output::say("Nothing is left to delete.");
            Ok(Ending::fine(app, &state, "NothingToDelete", &Text::new()))
        }
    }
}
