//! Says so when the statuses on a page are stale.

use std::collections::BTreeSet;

use ksync_api::Application;
use ksync_client::heartbeat::Liveness;
use ksync_cluster::Result;
use maud::{Markup, html};

use super::parts::{notice, prose};
use crate::Console;
use crate::feed::Reader;
use crate::sources::HeartbeatOf;

pub(super) fn heartbeats<'a>(applications: impl IntoIterator<Item = &'a Application>) -> BTreeSet<String> {
    applications.into_iter().filter_map(|application| application.status.as_ref()?.heartbeat.clone()).collect()
}

/// One for each of these controllers that is not known to run.
pub(super) async fn notices(console: &Console, reader: &mut Reader, heartbeats: BTreeSet<String>) -> Result<Markup> {
    let mut all = Vec::new();
    for lease in heartbeats {
        let liveness = reader.read(&console.feeds, HeartbeatOf(lease.clone())).await?;
        let Some(caveat) = liveness.caveat() else { continue };
        let (look, title) = match *liveness {
            Liveness::Stopped(_) => ("Failed", "The controller is not running"),
            _ => ("Unknown", "This may be stale"),
        };
        all.push(notice(
            look,
            title,
            html! { p { "Lease " (lease) ": " (caveat) ". " (prose("`ksync doctor` checks the controller.")) } },
        ));
    }
    Ok(html! { @for one in all { (one) } })
}
