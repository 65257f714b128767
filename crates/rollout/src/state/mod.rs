//! Everything that [`crate::decide`] knows, and how answers and outcomes change it.

mod facts;
mod learn;
mod memory;
mod planned;
mod record;

pub use facts::{Settings, Sightings, StaleWatch, State};
pub(crate) use facts::{Since, Tried};
pub use memory::{Basis, Memory};
pub(crate) use memory::{MOST_OPENED, with_readiness};
pub(crate) use planned::Planned;
