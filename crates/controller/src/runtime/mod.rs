//! What the reconcilers run on. Nothing here knows what a reconcile does.

pub(crate) mod counters;
pub(crate) mod events;
pub(crate) mod index;
pub(crate) mod lease;
pub(crate) mod queue;
pub(crate) mod supervisor;
pub(crate) mod turns;
pub(crate) mod watches;
