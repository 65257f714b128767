//! The answer of [`crate::decide`], and the early exits that lead to it.

use std::time::Duration;

use super::action::{Action, Note, Remark};
use super::query::Query;
use super::topic::Until;

pub enum Next {
    /// They may be answered in any order.
    Need(Vec<Query>),
    /// They are performed in order, until one fails.
    Write(Vec<Action>),
    Wait(Until),
}

pub(crate) enum Interrupt {
    Need(Vec<Query>),
    Write(Vec<Action>),
    /// Ends the reconcile with no report, because one that knows better follows within this time.
    Pause(Duration),
}

pub(crate) type Flow<T> = Result<T, Interrupt>;

impl From<Vec<ksync_plan::Request>> for Interrupt {
    fn from(requests: Vec<ksync_plan::Request>) -> Self {
        Self::Need(requests.into_iter().map(Query::Cluster).collect())
    }
}

pub(crate) fn need(query: Query) -> Interrupt {
    Interrupt::Need(vec![query])
}

pub(crate) fn write(action: Action) -> Interrupt {
    Interrupt::Write(vec![action])
}

pub(crate) fn note(remark: Remark) -> Interrupt {
    write(Action::Note(Note(remark)))
}
