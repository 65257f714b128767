//! Decides what a sync does, from desired objects, live objects and dry runs. Nothing here does I/O.

pub mod autoscaling;
mod changeset;
mod desired;
mod diff;
mod digest;
mod hook;
mod ignore;
mod marks;
mod order;
mod ownership;
mod path;
mod pattern;
mod record;
mod since;
mod step;
mod versions;

pub use changeset::Changeset;
pub use desired::{Desired, DesiredObject, Target};
pub use diff::Comparison;
pub use digest::{Key, state_hash};
pub use hook::{Hook, HookPhase};
pub use ignore::Ignore;
pub use marks::{Owner, why_kept};
pub use order::{Stage, deletion_rank, kind_rank};
pub use ownership::{has_previous_deployer, without_previous_deployers};
pub use record::cut;
pub use since::Difference;
pub use step::{Step, Work, abridged};
