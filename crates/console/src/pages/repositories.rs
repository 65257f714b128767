//! The list of Repositories.

use ksync_api::{Condition, Repository};
use ksync_view::words::{follows, without_password};
use maud::{Markup, html};

use super::parts::{Icon, ago, badge, commit, empty, first_application, prose};
use super::table::{heading, name, table};
use super::{Page, fleet, staleness};
use crate::feed::Reader;
use crate::{Console, scope};

pub(super) async fn page(console: &Console, reader: &mut Reader, namespace: &str) -> ksync_cluster::Result<Page> {
    let listed = scope::list::<Repository>(console, reader, namespace).await?;
    let mut repositories = fleet::in_namespace(&listed, namespace);
    let heartbeats =
        repositories.iter().filter_map(|repository| repository.status.as_ref()?.heartbeat.clone()).collect();
    let stale = staleness::notices(console, reader, heartbeats).await?;
    repositories.sort_by_key(|repository| (problem(repository).is_none(), repository.status.is_some()));
    let main = html! {
        (stale)
        (heading(console, "Repositories", repositories.len(), listed.namespaces.as_ref(), namespace))
        @if repositories.is_empty() {
            (empty(Icon::Search, "No Repositories yet", html! {
                p { "A Repository tells ksync where git is. This command creates one, with its first Application:" }
                (first_application(&console.options))
            }))
        } @else {
            (table(["Repository", "State", "Source", "Commit", "Problem"], repositories.iter().map(|one| row(one))))
        }

    };
    Ok(Page::new("Repositories", main))
}

fn problem(repository: &Repository) -> Option<&Condition> {
    repository.status.as_ref()?.problem()
}

fn row(repository: &Repository) -> [Markup; 5] {
    let (spec, status) = (&repository.spec, repository.status.clone().unwrap_or_default());
    [
        name(repository),
        badge(status.state),
        html! { (without_password(spec.url())) small { (follows(spec)) } },
        html! {
            (commit(status.observed_revision.as_deref()))
            @if let Some(time) = status.last_fetched_at { small { "new " (ago(Some(time.0))) } }
        },
        html! {
            @if let Some(problem) = problem(repository) {
                span.reason.bad { (problem.reason) } small.message { (prose(&problem.message)) }
            } @else if repository.status.is_none() {
                small { (prose("The controller has not seen it yet. Is `ksync controller` running?")) }
            }
        },
    ]
}
