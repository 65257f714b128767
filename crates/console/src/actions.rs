//! Carries out a form, as the user.

use std::time::Duration;

use axum::http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use ksync_api::Time;
use ksync_client::approve::{self, Decision, Reviewed};
use ksync_client::freeze::{self, Target};
use ksync_client::{Client, Error, State, name_of, require_active, retry, rollback};

use crate::Console;
use crate::pages::{self, Page};
use crate::route::{AppName, Fields, Tab};

const CONFIRMATIONS: [(&str, &str); 8] = [
    ("approve", "You have approved the plan"),
    ("rollback", "You have asked for the rollback"),
    ("retry", "You have asked for another attempt"),
    ("refresh", "You have asked for a fetch and a comparison"),
    ("suspend", "You have suspended it"),
    ("resume", "You have resumed it"),
    ("freeze", "You have frozen it"),
    ("unfreeze", "You have ended its freeze"),
];
const PLANNING: Duration = Duration::from_secs(45);
const PAUSE: Duration = Duration::from_millis(200);
const LONGEST_FREEZE_HOURS: i64 = 24 * 31;

pub(crate) enum Outcome {
    /// With the address to go to.
    Done(String),
    Page(Page),
}

/// Why nothing was done.
struct Refused(StatusCode, String);

impl<Cause: Into<Error>> From<Cause> for Refused {
    fn from(cause: Cause) -> Self {
        let error = cause.into();
        let status = match &error {
            Error::RequestForbidden(_) | Error::OverrideForbidden(_) => StatusCode::FORBIDDEN,
            Error::Cluster(error) if error.is_forbidden() => StatusCode::FORBIDDEN,
            Error::Cluster(error) if error.is_outage() => StatusCode::SERVICE_UNAVAILABLE,
            Error::ApplicationNotFound { .. } => StatusCode::NOT_FOUND,
            _ => StatusCode::CONFLICT,
        };
        Self(status, error.to_string())
    }
}

fn conflict<T>(why: &str) -> Result<T, Refused> {
    Err(Refused(StatusCode::CONFLICT, why.to_owned()))
}

pub(crate) fn confirmation(action: &str) -> Option<&'static str> {
    CONFIRMATIONS.into_iter().find(|(own, _)| *own == action).map(|(_, text)| text)
}

pub(crate) async fn perform(console: &Console, app: &AppName, form: &Fields) -> Outcome {
    attempt(console, app, form)
        .await
        .unwrap_or_else(|Refused(status, why)| Outcome::Page(pages::refused(app, status, &why)))
}

async fn attempt(console: &Console, app: &AppName, form: &Fields) -> Result<Outcome, Refused> {
    let (client, action) = (Client::new(&console.cluster, &app.namespace, &app.name), form.get("action"));
    let (state, target) = (client.state().await?, Target { names: vec![app.name.clone()], ..Target::default() });
    match action {
        "approve" => {
            let revision = client.revision(form.get("revision")).await?;
            match approve::decide(
                &state,
                Reviewed { revision: Some(&revision), digest: Some(form.get("digest")), ..Reviewed::default() },
            )? {
                Decision::Approve(approval) => client.approve(&approval).await.map(drop)?,
                Decision::DigestChanged => return conflict("The plan has changed since you saw it. Read the new one."),
                _ => return conflict("That plan no longer waits for approval."),
            }
        }
        "preview" | "rollback" => {
            if let Some(preview) = roll_back(console, app, &state, form).await? {
                return Ok(Outcome::Page(preview));
            }
        }
        "retry" => client.retry(&retry::decide(&state)?).await.map(drop)?,
        "refresh" => {
            for repository in state.application.spec.repositories() {
                client.request_fetch(repository).await?;
            }
            // An approver has only one request at a time, and a fetch is followed by a comparison.
            if !client.state().await?.is_passing_a_request_on() {
                client.request_comparison().await?;
            }
        }
        "suspend" | "resume" => client.set_suspended(action == "suspend").await.map(drop)?,
        "freeze" => {
            let hours = form.get("hours").parse().ok().filter(|hours| (1..=LONGEST_FREEZE_HOURS).contains(hours));
            let until = hours.and_then(|hours| Time::now().0.checked_add(SignedDuration::from_hours(hours)).ok());
            let Some(until) = until.filter(|_| !form.get("reason").trim().is_empty()) else {
                return Err(Refused(StatusCode::BAD_REQUEST, "A freeze needs a length and a reason.".to_owned()));
            };
            freeze::freeze(&console.cluster, &app.namespace, &target, Time(until), form.get("reason").trim()).await?;
        }
        "unfreeze" => {
            if freeze::unfreeze(&console.cluster, &app.namespace, |window| target.covers(window)).await?.is_empty() {
                return conflict(
                    "Its freeze holds other Applications too, or follows a schedule. End it with `ksync unfreeze`, or edit the SyncWindow.",
                );
            }
        }
        _ => return Err(Refused(StatusCode::BAD_REQUEST, "There is no such action.".to_owned())),
    }
    let page = if ["approve", "rollback"].contains(&action) { app.href(&Tab::History) } else { app.home() };
    Ok(Outcome::Done(format!("{page}?done={action}")))
}

/// Gives the preview, if the form asks only for that.
async fn roll_back(console: &Console, app: &AppName, state: &State, form: &Fields) -> Result<Option<Page>, Refused> {
    let client = Client::new(&console.cluster, &app.namespace, &app.name);
    require_active(&state.application)?;
    let history = client.history(&state.application).await?;
    let rollback =
        rollback::decide(&state.application, &history, Some(form.get("revision")).filter(|name| !name.is_empty()))?;
    if form.get("action") == "rollback" {
        if form.get("from") != name_of(rollback.from) || form.get("digest").is_empty() {
            return conflict("There is a newer Revision than in the preview. Look at the rollback again.");
        }
        client
            .roll_back(&rollback, rollback::Options { digest: Some(form.get("digest")), ..Default::default() })
            .await?;
        return Ok(None);
    }
    let asked_at = Timestamp::now();
    while Timestamp::now().duration_since(asked_at).unsigned_abs() < PLANNING {
        if let Some(planned) = client.rollback_plan(rollback.target, false, asked_at).await? {
            return Ok(Some(pages::rollback_preview(console, app, state, &rollback, &planned)));
        }
        tokio::time::sleep(PAUSE).await;
    }
    Err(Refused(
        StatusCode::SERVICE_UNAVAILABLE,
        "The controller has not planned the rollback. `ksync doctor` checks that it runs.".to_owned(),
    ))
}
