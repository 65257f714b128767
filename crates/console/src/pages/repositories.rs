//! The list of Repositories.

use ksync_api::{Condition, Repository};
use ksync_view::words::{follows, without_password};
use maud::{Markup, html};

use super::Page;
use super::parts::{Icon, ago, badge, commit, empty, first_application, prose, scope};
use crate::Options;

pub(super) fn page(options: &Options, mut repositories: Vec<&Repository>) -> Page {
    repositories.sort_by_key(|repository| (problem(repository).is_none(), repository.status.is_some()));
    let main = html! {
        div.heading { h1 { "Repositories" } p { (repositories.len()) " " (scope(&options.namespace)) } }
        @if repositories.is_empty() {
            (empty(Icon::Search, "No Repositories yet", html! {
                p { "A Repository tells ksync where git is. This command creates one, with its first Application:" }
                (first_application(options))
            }))
        } @else {
            div.card.scroll {
                table.repositories {
                    thead { tr { th { "Repository" } th { "State" } th { "Source" } th { "Commit" } th { "Problem" } } }
                    tbody { @for repository in repositories { (row(repository)) } }
                }
            }
        }
    };
    Page::new("Repositories", main)
}

fn problem(repository: &Repository) -> Option<&Condition> {
    repository.status.as_ref()?.problem()
}

fn row(repository: &Repository) -> Markup {
    let (spec, status) = (&repository.spec, repository.status.clone().unwrap_or_default());
    let name = repository.metadata.name.as_deref().unwrap_or_default();
    let namespace = repository.metadata.namespace.as_deref().unwrap_or_default();
    html! {
        tr id={ "repository/" (namespace) "/" (name) } {
            th scope="row" { (name) small { (namespace) } }
            td { (badge(status.state)) }
            td { (without_password(spec.url())) small { (follows(spec)) } }
            td {
                (commit(status.observed_revision.as_deref()))
                @if let Some(time) = status.last_fetched_at { small { "new " (ago(Some(time.0))) } }
            }
            td {
                @if let Some(problem) = problem(repository) {
                    span.reason.bad { (problem.reason) } small.message { (prose(&problem.message)) }
                } @else if repository.status.is_none() {
                    small { (prose("The controller has not seen it yet. Is `ksync controller` running?")) }
                }
            }
        }
    }
}
