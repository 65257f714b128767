//! The search and the filters of the list of Applications, as the address holds them.

use crate::route::query;

pub(crate) const HEALTH: [&str; 5] = ["Degraded", "Progressing", "Healthy", "Suspended", "Unknown"];
pub(crate) const SYNC: [&str; 9] =
    ["Stalled", "AwaitingApproval", "Drifted", "OutOfSync", "Planning", "Applying", "Pruning", "Synced", "Unknown"];

/// As the API spells it, however it was typed.
fn spelled(states: &[&str], typed: String) -> String {
    let letters = typed.replace([' ', '-', '_'], "");
    states.iter().find(|state| state.eq_ignore_ascii_case(&letters)).map_or(typed, |state| (*state).to_owned())
}

/// An empty part lets everything through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Filter {
    pub(crate) search: String,
    pub(crate) namespace: String,
    pub(crate) health: String,
    pub(crate) sync: String,
    /// The key of an object at the root of a cause.
    pub(crate) root: String,
    /// Counted from 0, but from 1 in the address.
    pub(crate) page: usize,
}

impl Filter {
    pub(crate) fn parse(parameter: impl Fn(&str) -> String) -> Self {
        Self {
            search: parameter("q"),
            namespace: parameter("namespace"),
            health: spelled(&HEALTH, parameter("health")),
            sync: spelled(&SYNC, parameter("sync")),
            root: parameter("root"),
            page: parameter("page").parse::<usize>().unwrap_or_default().saturating_sub(1),
        }
    }

    pub(crate) fn href(&self) -> String {
        let page = if self.page == 0 { String::new() } else { (self.page + 1).to_string() };
        let parameters = [
            ("q", &*self.search),
            ("namespace", &self.namespace),
            ("health", &self.health),
            ("sync", &self.sync),
            ("root", &self.root),
            ("page", &page),
        ];
        format!("./{}", query(&parameters))
    }
}
