//! Git and chart repositories as read-only file trees, and the rules for reaching any host that a tenant names.
//! Everything here blocks.

mod chart;
mod credentials;
mod disk;
mod edited;
mod git;
mod hosts;
mod http;
mod post;
mod tree;
mod work_tree;

pub use chart::{ChartArchive, ChartHost, Charts, is_exact_version};
pub use credentials::SecretEntries;
pub use disk::trim_cache;
pub use git::{
    Age, BadAddress, Commit, GitAddress, History, LastChange, Lines, Mirror, remote_identity, without_comment,
};
pub use hosts::AllowedHosts;
pub use post::{Answer, post_json};
pub use tree::{Entry, EntryKind, RESERVED_NAME, Tree, join_path, parent_path};

pub type Result<T> = std::result::Result<T, ksync_api::Failure>;
