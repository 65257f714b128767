//! What the pages read, and what can change it.

mod application;
mod audit;
mod heartbeat;
mod inspection;
mod list;
mod logs;
mod rights;

use ksync_cluster::Selector;
use ksync_manifest::GroupKind;
use ksync_sync::Interest;

pub(crate) use self::application::{DetailOf, GraphOf};
pub(crate) use self::audit::AuditOf;
pub(crate) use self::heartbeat::HeartbeatOf;
pub(crate) use self::inspection::{Inspection, InspectionOf, SecrecyOf};
pub(crate) use self::logs::LogsOf;
pub(crate) use self::rights::{MayOf, ReadableOf, Rights, RightsOf};

fn interest(kind: GroupKind, namespace: &str, selector: Selector) -> Interest {
    Interest { kind, namespace: namespace.to_owned(), selector }
}

fn field(path: &str, value: &str) -> Selector {
    Selector { fields: format!("{path}={value}"), ..Selector::default() }
}
