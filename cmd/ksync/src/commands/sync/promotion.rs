//! `ksync sync --override-promotion`

use anyhow::Result;
use ksync_api::Revision;

use super::{Args, approve_and_follow};
use crate::application::poll::Check;
use crate::application::{App, Ending, Hint};

pub(super) async fn override_once(app: &App, revision: &Revision, args: &Args) -> Result<Ending> {
    app.client().ask_for_unpromoted_plan(revision, true).await.hint(app)?;
    let ending = approve(app, args).await;
    // A plan that was only shown stays for a while, so that its digest can be approved.
    if ending.is_ok() {
        app.client().ask_for_unpromoted_plan(revision, false).await.hint(app)?;
    }
    ending
}

async fn approve(app: &App, args: &Args) -> Result<Ending> {
    let check = async || {
        let state = app.state().await?;
        let is_at_latest = state.status.desired_revision.as_ref() == state.status.latest_commit();
        let is_held = state.activity().is_some_and(|activity| activity.reason == ksync_api::reason::AWAITING_PROMOTION);
        let is_answered = is_at_latest && state.is_planned() && !is_held;
        Ok(if is_answered {
            Check::Done(state)
        } else {
            Check::Waiting("waiting for the plan of the newest commit".to_owned())
        })
    };
    approve_and_follow(app, &args.consent, args.follow, app.poll().expect("a plan", check).await?).await
}
