//! Inputs that files name on other servers: remote bases, submodules, single files and charts.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use ksync_api::{Failure, PinnedInput, reason};
use url::Url;

use crate::disk::{self, Blobs};
use crate::http::{self, Client};
use crate::tree::MAX_FILE_BYTES;
use crate::{AllowedHosts, ChartArchive, EntryKind, GitAddress, Result, SecretEntries, Tree, is_exact_version};

const FILE_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Remote {
    /// An empty revision is the remote's HEAD.
    Git {
        url: String,
        revision: String,
    },
    File {
        url: String,
    },
    /// The version may be a range.
    Chart {
        repository: String,
        name: String,
        version: String,
    },
}

/// What has been fetched. It never uses the network, so that a render cannot.
pub trait RemoteCache: Send + Sync {
    /// What is not there yet fails as `FetchPending`, and is noted as wanted.
    fn get(&self, remote: &Remote) -> Result<FetchedRemote>;
    /// All that [`Self::get`] has given.
    fn used(&self) -> Vec<(Remote, PinnedInput)>;
    /// Whether each still has this pin. If so, they all count as used.
    fn confirm(&self, earlier: &[(Remote, PinnedInput)]) -> bool;
}

#[derive(Clone)]
pub struct FetchedRemote {
    pub pin: PinnedInput,
    pub content: RemoteContent,
}

#[derive(Clone)]
pub enum RemoteContent {
    /// A single file is at [`Remote::FILE_NAME`].
    Files(Tree),
    Chart(ChartArchive),
}

impl FetchedRemote {
    pub fn files(self) -> Result<Tree> {
        match self.content {
            RemoteContent::Files(tree) => Ok(tree),
            RemoteContent::Chart(_) => Err(disk::damaged(&self.pin.name)),
        }
    }

    pub fn chart(self) -> Result<ChartArchive> {
        match self.content {
            RemoteContent::Chart(archive) => Ok(archive),
            RemoteContent::Files(_) => Err(disk::damaged(&self.pin.name)),
        }
    }
}

impl Remote {
    pub const FILE_NAME: &str = "file";

    pub fn url(&self) -> &str {
        match self {
            Self::Git { url, .. } | Self::File { url } | Self::Chart { repository: url, .. } => url,
        }
    }

    /// Whether a later fetch may give something else.
    pub fn can_move(&self) -> bool {
        match self {
            Self::Git { revision, .. } => !crate::git::is_full_id(revision),
            Self::File { .. } => true,
            Self::Chart { version, .. } => !is_exact_version(version),
        }
    }

    /// Its record on a Revision, which is not pinned yet. That has no login and no query, which may hold a token.
    pub fn input(&self) -> PinnedInput {
        let public = |url: &str| {
            let address = GitAddress::parse(url).map(|address| address.to_string()).ok();
            address.or_else(|| Url::parse(url).ok().map(|url| http::display_url(&url))).unwrap_or_default()
        };
        let url = public(self.url());
        let last = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default().trim_end_matches(".git").to_owned();
        let (kind, name, version, range) = match self {
            Self::Git { revision, .. } => ("git", last, revision.clone(), String::new()),
            // Tells apart the files that differ only in their query.
            Self::File { url } => {
                let query = url.split_once('?').map(|(_, query)| disk::name_for(&[query])[..8].to_owned());
                ("file", last, query.unwrap_or_default(), String::new())
            }
            Self::Chart { name, version, .. } if self.can_move() => {
                ("chart", name.clone(), String::new(), version.clone())
            }
            Self::Chart { name, version, .. } => ("chart", name.clone(), version.clone(), String::new()),
        };
        PinnedInput { kind: kind.to_owned(), name, url, version, range, pin: String::new() }
    }

    /// The record of this input among those of a Revision.
    pub fn pinned_in<'a>(&self, inputs: &'a [PinnedInput]) -> Option<&'a PinnedInput> {
        let own = self.input();
        let is_asked_alike =
            |one: &PinnedInput| one.range == own.range && (!own.range.is_empty() || one.version == own.version);
        inputs.iter().find(|one| one.is_same_as(&own) && is_asked_alike(one))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.input().url;
        match self {
            Self::Git { revision, .. } if !revision.is_empty() => write!(formatter, "{url} at {revision}"),
            Self::Chart { name, version, .. } => write!(formatter, "the chart {name} {version} of {url}"),
            _ => formatter.write_str(&url),
        }
    }
}

/// The file at `url` with its digest. One with the digest `pin` is taken from `cache` if it is there, and no other will do.
pub fn download_file(
    cache: &Path,
    owner: &str,
    (url, pin): (&str, Option<&str>),
    secret: &SecretEntries,
    hosts: &AllowedHosts,
) -> Result<(String, Tree)> {
    let blobs = Blobs(cache.join(disk::name_for(&[owner, &secret.digest(), url])));
    let digest = match pin.filter(|pin| blobs.read(pin).is_ok()) {
        Some(pin) => pin.to_owned(),
        None => match get(url, secret, hosts)? {
            // An upload that has failed must not prune what the file held.
            content if content.trim_ascii().is_empty() => {
                let url = Remote::File { url: url.to_owned() };
                return Err(Failure::new(
                    reason::FETCH_FAILED,
                    format!("{url} is empty. Check the server, or remove the reference"),
                ));
            }
            content => blobs.write(&content)?,
        },
    };
    if let Some(pin) = pin.filter(|pin| *pin != digest) {
        let url = Remote::File { url: url.to_owned() };
        return Err(Failure::new(reason::DIGEST_MISMATCH, format!("{url} has changed since it was pinned to {pin}")));
    }
    let id = digest.clone();
    let load = move || Ok([(Remote::FILE_NAME.to_owned(), (EntryKind::File, blobs.read(&id)?))].into());
    Ok((digest.clone(), Tree::lazy(&digest, load)))
}

fn get(url: &str, secret: &SecretEntries, hosts: &AllowedHosts) -> Result<Vec<u8>> {
    let invalid = |problem: &str| Failure::new(reason::INVALID_URL, format!("the address of a remote file {problem}"));
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
    let url = url.ok_or_else(|| invalid("must start with https:// or http://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("has credentials in it. Commit a copy of the file"));
    }
    // Only its certificates and its proxy are used: a login for git is not meant for the host's other pages.
    let (_, response) = Client::new(secret, hosts, Instant::now() + FILE_DEADLINE)?.get(&url, "*/*")?;
    let is_page = response.body().mime_type() == Some("text/html");
    match response.status().as_u16() {
        status if (400..500).contains(&status) && status != 429 || (status == 200 && is_page) => {
            let answer = if status == 200 { "a web page".to_owned() } else { response.status().to_string() };
            let message = format!("there is no file at {}: the server answered {answer}", http::display_url(&url));
            Err(Failure::new(reason::PATH_NOT_FOUND, message))
        }
        _ => http::read_body(&url, response, MAX_FILE_BYTES as u64),
    }
}
