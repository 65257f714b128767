//! What the colours mean.

use anstyle::{AnsiColor, Style};
use ksync_api::{HealthState, Phase, SyncState};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const REMOVED: Style = AnsiColor::Red.on_default();
pub(crate) const HINT: Style = AnsiColor::Cyan.on_default();

pub(crate) fn health(state: HealthState) -> Style {
    match state {
        HealthState::Healthy => GOOD,
        HealthState::Progressing => WARNING,
        HealthState::Degraded => BAD,
        HealthState::Unknown | HealthState::Suspended => DIM,
    }
}

pub(crate) fn sync(state: SyncState) -> Style {
    match state {
        SyncState::Synced => GOOD,
        SyncState::Unknown => DIM,
        _ => WARNING,
    }
}

pub(crate) fn phase(phase: Phase) -> Style {
    match phase {
        Phase::Healthy => GOOD,
        Phase::Failed => BAD,
        Phase::Cancelled | Phase::RolledBack => DIM,
        _ => WARNING,
    }
}
