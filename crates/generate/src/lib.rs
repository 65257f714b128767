//! Turns an ApplicationSet's generators and template into Applications, and decides which come, change and go, and when.
//! All that it must know of the outside comes through [`World`].

mod applications;
mod changes;
mod element;
mod generators;
mod git;
mod injection;
mod pull_requests;
mod rollout;
mod settings;
mod template;
mod world;

pub use applications::{Candidate, Generation, generate};
pub use changes::{Changes, compare, is_member};
pub use rollout::{Advance, advance};
pub use settings::{Host, HostKind, Plugin, TokenRef};
pub use world::{GitPaths, Templates, World};
