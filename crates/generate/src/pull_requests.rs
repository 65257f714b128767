//! The pull request generator.

use ksync_api::{Failure, PullRequest};
use regex::Regex;
use serde_json::{Value, json};

use crate::element::Element;
use crate::generators::invalid;
use crate::settings::{Filter, Host, HostFields, HostKind, PullRequests, TokenRef};
use crate::template::Engine;

const LONGEST_SLUG: usize = 50;

impl Host {
    /// What an Application records of its pull request, up to the number.
    pub(crate) fn key(&self) -> String {
        format!("{:?} {} {}#", self.kind, self.api, self.repository)
    }
}

/// Also gives the labels that a request must have.
pub(crate) fn host_of(settings: &PullRequests) -> Result<(Host, &[String]), Failure> {
    let all = [
        (HostKind::GitHub, &settings.github),
        (HostKind::GitLab, &settings.gitlab),
        (HostKind::Gitea, &settings.gitea),
    ];
    let [(kind, fields)] =
        all.iter().filter_map(|(kind, fields)| Some((*kind, fields.as_ref()?))).collect::<Vec<_>>()[..]
    else {
        return Err(invalid("set exactly one of github, gitlab and gitea"));
    };
    let HostFields { owner, repo, project, api, token_ref, app_secret_name, labels, pull_request_state, insecure } =
        fields;
    let repository = match (kind, project) {
        _ if *insecure => {
            return Err(invalid("insecure is not supported. Put the server's authority in the Secret's ca.crt"));
        }
        _ if pull_request_state.as_ref().is_some_and(|state| state != "opened") => {
            return Err(invalid("pullRequestState must be opened, since a preview goes when its request is closed"));
        }
        (HostKind::GitLab, Value::Null) => return Err(invalid("set project")),
        (HostKind::GitLab, project) => project.as_str().map_or_else(|| project.to_string(), str::to_owned),
        _ if owner.is_empty() || repo.is_empty() => return Err(invalid("set owner and repo")),
        (HostKind::Gitea, _) if api.is_empty() => return Err(invalid("set api to the address of the Gitea server")),
        _ => format!("{owner}/{repo}"),
    };
    let app = app_secret_name.clone().map(|secret_name| TokenRef { secret_name, key: String::new() });
    Ok((Host { kind, api: api.clone(), repository, token: app.or(token_ref.clone()) }, labels))
}

pub(crate) fn elements(engine: &Engine<'_>, settings: &PullRequests) -> Result<Vec<Element>, Failure> {
    let (host, labels) = host_of(settings)?;
    let compile = |Filter { branch_match, target_branch_match, title_match }: &Filter| {
        let regex = |text: &Option<String>| {
            let text = text.as_deref().unwrap_or_default();
            Regex::new(text).map_err(|_| invalid(format!("filters: {text:?} is not a regular expression")))
        };
        Ok([regex(branch_match)?, regex(target_branch_match)?, regex(title_match)?])
    };
    let filters: Vec<_> = settings.filters.iter().map(compile).collect::<Result<_, Failure>>()?;
    let is_wanted = |request: &&PullRequest| {
        let passes = |[branch, target, title]: &[Regex; 3]| {
            branch.is_match(&request.branch)
                && target.is_match(&request.target_branch)
                && title.is_match(&request.title)
        };
        (settings.allow_forks || !request.is_from_fork)
            && labels.iter().all(|label| request.labels.contains(label))
            && (filters.is_empty() || filters.iter().any(passes))
    };
    let element = |request: &PullRequest| Element {
        trusted: parameters(engine, &PullRequest::default()),
        pull_request: Some(format!("{}{}", host.key(), request.number)),
        ..Element::trusted(format!("pull request {}", request.number), parameters(engine, request))
    };
    Ok(engine.world.pull_requests(&host)?.iter().filter(is_wanted).map(element).collect())
}

fn parameters(engine: &Engine<'_>, request: &PullRequest) -> Value {
    let PullRequest { number, title, author, branch, target_branch, head, labels, .. } = request;
    let short = |length: usize| head.get(..length).unwrap_or(head);
    let mut all = json!({
        "number": number.to_string(), "title": title, "author": author,
        "branch": branch, "branch_slug": slug(branch),
        "target_branch": target_branch, "target_branch_slug": slug(target_branch),
        "head_sha": head, "head_short_sha": short(8), "head_short_sha_7": short(7),
    });
    if engine.is_go {
        all["labels"] = json!(labels);
    }
    all
}

/// Whole words, as far as they fit.
fn slug(branch: &str) -> String {
    let lower = branch.to_lowercase();
    let mut words = lower.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug: String = words.next().unwrap_or_default().chars().take(LONGEST_SLUG).collect();
    for word in words {
        if slug.len() + 1 + word.len() > LONGEST_SLUG {
            break;
        }
        slug.extend(["-", word]);
    }
    slug
}
