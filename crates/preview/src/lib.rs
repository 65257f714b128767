//! What the controller would make of files that it has not been given yet, worked out with the caller's credentials.
//! Nothing here writes to the cluster, and nothing needs a running controller.

mod affected;
mod answer;
mod chart;
mod compare;
mod error;
mod files;
mod groundwork;
mod hotfix;
mod plan;
mod siblings;
mod worklist;
mod workspace;

pub use compare::{Compared, Side};
pub use error::Error;
pub use files::Files;
pub use hotfix::Hotfix;
pub use plan::Planned;
pub use worklist::{Affected, Effect};
pub use workspace::{Local, Preview};
