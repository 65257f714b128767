//! Git repositories, chart repositories and registries as read-only file trees, and the rules for reaching any host that a tenant names.
//! Everything here blocks.

mod archive;
mod chart;
mod credentials;
mod disk;
mod edited;
mod git;
mod hiding;
mod hosts;
mod http;
mod json_api;
mod pick;
mod post;
mod rate_limits;
mod registry;
mod remote;
mod submodules;
mod tls;
mod tree;
mod work_tree;

pub use chart::{ChartArchive, ChartHost, Charts, is_exact_version};
pub use credentials::{SecretEntries, without_login};
pub use disk::trim_cache;
pub use git::{
    Age, Author, BadAddress, Change, Commit, GitAddress, History, LastChange, Lines, Mirror, origin_of,
    remote_identity, without_comment,
};
pub use hiding::Hiding;
pub use hosts::{AllowedHosts, Refused};
pub use json_api::JsonApi;
pub use pick::Pick;
pub use post::{Answer, exchange, post_json};
pub use registry::{Artifacts, Registry, RegistryAddress};
pub use remote::{FetchedRemote, Remote, RemoteCache, RemoteContent, download_file};
pub use tree::{Entry, EntryKind, RESERVED_NAME, Tree, join_path, parent_path};

pub type Result<T> = std::result::Result<T, ksync_api::Failure>;
