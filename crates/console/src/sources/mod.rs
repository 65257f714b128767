//! What the pages read, and what can change it.

mod application;
mod heartbeat;
mod inspection;
mod list;

use ksync_cluster::Selector;
use ksync_manifest::GroupKind;
use ksync_sync::Interest;

pub(crate) use self::application::{DetailOf, GraphOf};
pub(crate) use self::heartbeat::HeartbeatOf;
pub(crate) use self::inspection::{Inspection, InspectionOf};
pub(crate) use self::list::ListOf;

fn interest(kind: GroupKind, namespace: &str, selector: Selector) -> Interest {
    Interest { kind, namespace: namespace.to_owned(), selector }
}

fn field(path: &str, value: &str) -> Selector {
    Selector { fields: format!("{path}={value}"), ..Selector::default() }
}
