//! Approves the removal that a set waits for.

use anyhow::Result;
use ksync_api::{ApplicationSet, Removal, RemovalApproval};
use serde_json::json;

use crate::application::poll::{Check, Poll};
use crate::commands::sync::Consent;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text, style};
use crate::question::{can_ask, confirm};

pub(crate) async fn approve(set: ApplicationSet, consent: &Consent, globals: &Globals) -> Result<Outcome> {
    let (cluster, name) = (globals.connect().await?, set.metadata.name.unwrap_or_default());
    let (sets, mut poll) = (cluster.typed::<ApplicationSet>(globals.namespace(&cluster)), Poll::new(&globals.deadline));
    let current = async || {
        let set = sets.get(&name).await?.unwrap_or_default();
        Ok(match set.status.filter(|status| status.observed_generation == set.metadata.generation) {
            Some(status) => Check::Done(status),
            None => Check::Waiting("waiting for the controller".to_owned()),
        })
    };
    let Some(Removal { applications, why, digest }) = poll.expect("its status", &current).await?.pending_removal else {
        output::say(format_args!("No removal waits for approval in ApplicationSet/{name}."));
        return Ok(Outcome::Fine);
    };
    let mut text = Text::from(format!("ApplicationSet/{name} no longer generates these Applications, and {why}:"));
    applications.iter().fold(text.end(), |text, name| text.add(style::BAD, format_args!("- {name}")).end());
    text.plain("Each one's deletionPolicy decides whether its objects go with it.").end();
    output::note(text.add(style::DIM, format_args!("Digest {digest}")).end());
    match &consent.digest {
        Some(given) if *given != digest => {
            output::say("The removal does not have that digest any more, so nothing was approved.");
            return Ok(Outcome::Problem);
        }
        None if !consent.yes && !can_ask() => {
            return Err(hinted(
                "the removal needs approval, and there is no terminal to ask on",
                format!("pass --digest {digest}, or --yes"),
            ));
        }
        None if !consent.yes && !confirm("Remove them?", &globals.deadline)? => {
            output::say("Not approved.");
            return Ok(Outcome::Problem);
        }
        _ => {}
    }
    let approval = RemovalApproval { digest, approved_by: cluster.user_name().await? };
    sets.merge_patch(&name, &json!({"spec": {"approval": approval}})).await?;
    let is_done = poll.expect("the removal", &current).await?.pending_removal.is_none();
    output::say(if is_done {
        format!("Approved as {}.", approval.approved_by)
    } else {
        "The removal has changed meanwhile. Run this again.".to_owned()
    });
    Ok(Outcome::bad_if(!is_done))
}
