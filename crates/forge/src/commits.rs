//! Statuses and comments on commits.

use std::time::Duration;

use ksync_api::CommitStatus;
use ksync_source::{AllowedHosts, GitAddress, Result, SecretEntries};
use serde_json::{Value, json};

use crate::{Forge, Provider};

const MOST_PAGES: usize = 20;
const LATEST_REQUESTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Pending,
    Success,
    Failure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitCheck {
    pub context: String,
    pub state: CheckState,
    pub description: String,
    pub link: Option<String>,
}

impl Forge {
    /// For the repository at `url`. The Secret is one as for git.
    pub fn for_commits(
        settings: &CommitStatus,
        url: &str,
        secret: &SecretEntries,
        hosts: &AllowedHosts,
    ) -> Result<Self> {
        let remote = GitAddress::parse(url)?;
        let (server, path) = remote.on_the_web();
        let server = if server == "https://github.com" { "" } else { &server };
        // A server may live below a path of its own.
        let depth = if settings.provider == Provider::GitLab { usize::MAX } else { 2 };
        let names: Vec<_> = path.split('/').collect();
        let (prefix, names) = names.split_at(names.len().saturating_sub(depth));
        let address = settings.api_url.clone().unwrap_or_else(|| [&[server], prefix].concat().join("/"));
        let key = ["token", "bearerToken", "password"].into_iter().find(|key| secret.text(&[key]).is_some());
        let key = key.unwrap_or(if secret.text(&["githubAppPrivateKey"]).is_some() { "" } else { "token" });
        Self::open(settings.provider, &address, &names.join("/"), (secret, key), hosts)
    }

    /// GitHub asks for a second between writes.
    pub fn pause_between_writes(&self) -> Duration {
        if self.provider == Provider::GitHub { Duration::from_secs(1) } else { Duration::ZERO }
    }

    fn commit_path(&self, commit: &str) -> String {
        format!("{}{}/commits/{commit}", self.path, if self.provider == Provider::GitLab { "/repository" } else { "" })
    }

    /// `list` is where an answer has its items. A server may ignore the page, or give shorter ones.
    fn all(&self, path: &str, list: &str) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let answer = self.api.get(&format!("{path}?per_page=100&limit=50&page={page}"))?;
            let items = answer.pointer(list).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            if items.first().is_none_or(|first| all.contains(first)) {
                break;
            }
            all.extend_from_slice(items);
        }
        Ok(all)
    }

    fn word(&self, state: CheckState) -> &'static str {
        match state {
            CheckState::Pending => "pending",
            CheckState::Success => "success",
            CheckState::Failure if self.provider == Provider::GitLab => "failed",
            CheckState::Failure => "failure",
        }
    }

    /// The latest of each context.
    pub fn checks(&self, commit: &str) -> Result<Vec<CommitCheck>> {
        let (end, list, [context, state]) = match self.provider {
            Provider::GitHub => ("status", "/statuses", ["context", "state"]),
            Provider::GitLab => ("statuses", "", ["name", "status"]),
            Provider::Gitea => ("status", "/statuses", ["context", "status"]),
        };
        let read = |item: &Value| {
            Some(CommitCheck {
                context: item[context].as_str()?.to_owned(),
                state: [CheckState::Pending, CheckState::Success, CheckState::Failure]
                    .into_iter()
                    .find(|own| item[state] == self.word(*own))?,
                description: item["description"].as_str().unwrap_or_default().to_owned(),
                link: item["target_url"].as_str().filter(|link| !link.is_empty()).map(str::to_owned),
            })
        };
        Ok(self.all(&format!("{}/{end}", self.commit_path(commit)), list)?.iter().filter_map(read).collect())
    }

    /// Says whether it had to write. `shown` is what the commit has in that context.
    pub fn set_check(&self, commit: &str, check: &CommitCheck, shown: Option<&CommitCheck>) -> Result<bool> {
        // GitLab refuses to go from pending to pending.
        let stays_pending = |shown: &CommitCheck| {
            self.provider == Provider::GitLab && [shown.state, check.state] == [CheckState::Pending; 2]
        };
        if shown.is_some_and(|shown| shown == check || stays_pending(shown)) {
            return Ok(false);
        }
        let name = if self.provider == Provider::GitLab { "name" } else { "context" };
        let mut body = json!({"state": self.word(check.state), name: check.context, "description": check.description});
        check.link.iter().for_each(|link| body["target_url"] = link.as_str().into());
        self.api.post(&format!("{}/statuses/{commit}", self.path), &body).map(|_| true)
    }

    /// Gitea knows it only for the commit that the merge has made, so the others are looked for in the latest requests.
    fn merging_request(&self, commit: &str) -> Result<Option<u64>> {
        if let Some(request) = self.api.find(&format!("{}/pull", self.commit_path(commit)))? {
            return Ok(request["number"].as_u64());
        }
        let latest =
            self.api.get(&format!("{}/pulls?state=closed&sort=recentupdate&limit={LATEST_REQUESTS}", self.path))?;
        let merged = latest.as_array().into_iter().flatten().filter(|request| request["merged"] == true);
        for number in merged.filter_map(|request| request["number"].as_u64()) {
            if self.all(&format!("{}/pulls/{number}/commits", self.path), "")?.iter().any(|one| one["sha"] == commit) {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// Does nothing if a comment with `mark` in it is there. Gitea has no comments on commits, so there it goes to the
    /// pull request that has merged the commit, if there is one.
    pub fn comment_once(&self, commit: &str, mark: &str, text: &str) -> Result<()> {
        let path = match self.provider {
            Provider::Gitea => match self.merging_request(commit)? {
                Some(number) => format!("{}/issues/{number}/comments", self.path),
                None => return Ok(()),
            },
            _ => format!("{}/comments", self.commit_path(commit)),
        };
        let field = if self.provider == Provider::GitLab { "note" } else { "body" };
        if !self.all(&path, "")?.iter().any(|comment| comment[field].as_str().is_some_and(|own| own.contains(mark))) {
            self.api.post(&path, &json!({field: text}))?;
        }
        Ok(())
    }
}
