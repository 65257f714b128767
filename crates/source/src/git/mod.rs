//! Git remotes, mirrored on disk.

mod address;
mod checkout;
mod download;
mod mirror;
mod objects;
mod signature;
mod smart_http;
mod socket;
mod ssh;
mod transport;

pub use address::GitAddress;
pub use mirror::{Commit, Mirror};
