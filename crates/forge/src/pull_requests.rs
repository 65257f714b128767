//! Open pull requests, and whether one is closed.

use std::collections::BTreeMap;

use ksync_api::{Failure, PullRequest, reason};
use ksync_source::Result;
use serde_json::Value;

use crate::{Forge, Provider};

const MOST_PAGES: usize = 50;

impl Forge {
    fn requests(&self) -> String {
        format!("{}/{}", self.path, if self.provider == Provider::GitLab { "merge_requests" } else { "pulls" })
    }

    pub fn open_pull_requests(&self) -> Result<Vec<PullRequest>> {
        let query = match self.provider {
            Provider::GitHub => "state=open&per_page=100",
            Provider::GitLab => "state=opened&per_page=100",
            Provider::Gitea => "state=open&limit=50",
        };
        let (unusable, mut all) = (|why| Failure::new(reason::FETCH_FAILED, why), BTreeMap::new());
        // A server may give shorter pages than it was asked for.
        for page in 1..=MOST_PAGES {
            let (answer, before) = (self.api.get(&format!("{}?{query}&page={page}", self.requests()))?, all.len());
            let read = answer
                .as_array()
                .and_then(|items| items.iter().map(|item| self.read(item)).collect::<Option<Vec<_>>>());
            let read = read.ok_or_else(|| unusable("the host's answer is not a list of pull requests. Check api"))?;
            all.extend(read.into_iter().map(|request| (request.number, request)));
            if all.len() == before {
                return Ok(all.into_values().collect());
            }
        }
        Err(unusable("the repository has too many open pull requests to list"))
    }

    pub fn is_closed(&self, number: u64) -> Result<bool> {
        let request = self.api.get(&format!("{}/{number}", self.requests()))?;
        Ok(request["state"] == "closed" || request["state"] == "merged")
    }

    fn read(&self, item: &Value) -> Option<PullRequest> {
        let pointers = match self.provider {
            Provider::GitLab => [
                "/iid",
                "/author/username",
                "/source_branch",
                "/target_branch",
                "/sha",
                "/source_project_id",
                "/target_project_id",
            ],
            _ => ["/number", "/user/login", "/head/ref", "/base/ref", "/head/sha", "/head/repo/id", "/base/repo/id"],
        };
        let [number, author, branch, target_branch, head, from, to] =
            pointers.map(|pointer| item.pointer(pointer).unwrap_or(&Value::Null));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let labels =
            item["labels"].as_array().into_iter().flatten().map(|label| text(label.get("name").unwrap_or(label)));
        Some(PullRequest {
            number: number.as_u64()?,
            title: text(&item["title"]),
            author: text(author),
            branch: text(branch),
            target_branch: text(target_branch),
            head: text(head),
            labels: labels.collect(),
            // A deleted fork has no ID. On Gitea, any reader can open a request that has no branch.
            is_from_fork: from.is_null() || from != to || text(branch).starts_with("refs/pull/"),
        })
    }
}
