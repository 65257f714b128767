//! Git remotes, mirrored on disk.

mod address;
mod checkout;
mod download;
pub(crate) mod github_app;
mod history;
mod lines;
mod mirror;
mod objects;
mod push;
mod references;
mod signature;
mod smart_http;
mod socket;
mod ssh;
mod transport;

pub use address::{BadAddress, GitAddress, remote_identity};
pub use checkout::origin_of;
pub use history::{Age, History, LastChange, Lines};
pub use lines::without_comment;
pub use mirror::{Commit, Mirror};
pub use push::{Author, Change};
pub(crate) use references::is_full_id;
