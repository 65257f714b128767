//! What the Lease in `status.heartbeat` says of its controller.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerState {
    /// It has not looked at every Application yet.
    Starting,
    Running,
    Stopped,
}

impl ControllerState {
    /// How often the Lease is renewed.
    pub const INTERVAL: Duration = Duration::from_secs(2);
}
