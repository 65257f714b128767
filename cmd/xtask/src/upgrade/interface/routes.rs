//! The controller's routes: each path in the released docs that one of the released listeners answers.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::Loss;
use crate::http;
use crate::upgrade::docs::{Docs, code_spans};
use crate::upgrade::installation::LISTENERS;
use crate::upgrade::stage::Stage;
use crate::upgrade::states::{REPOSITORY, WEBHOOK_TOKEN};

struct Route {
    listener: &'static str,
    method: &'static str,
    /// As the docs write it, with its placeholders.
    path: String,
}

/// With the status that the release answers.
pub(super) struct Routes(Vec<(Route, u16)>);

impl Routes {
    pub(super) fn record(stage: &Stage, docs: &Docs) -> Result<Self> {
        let mut routes = Vec::new();
        for listener in LISTENERS {
            let known = routes.len();
            for path in paths(&docs.0) {
                for method in ["GET", "POST"] {
                    let route = Route { listener, method, path: path.to_owned() };
                    let status = route.ask(stage)?;
                    routes.extend((200..300).contains(&status).then_some((route, status)));
                }
            }
            ensure!(routes.len() > known, "the {listener} listener answers no path that the docs show");
        }
        Ok(Self(routes))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn losses(&self, stage: &Stage) -> Result<Vec<Loss>> {
        let mut losses = Vec::new();
        for (route, before) in &self.0 {
            let (name, now) = (format!("{} {}", route.method, route.path), route.ask(stage)?);
            losses
                .extend((now != *before).then(|| Loss::new(name, format!("it answered {before}, and answers {now}"))));
        }
        Ok(losses)
    }
}

impl Route {
    /// A POST is signed as a push webhook is.
    fn ask(&self, stage: &Stage) -> Result<u16> {
        let path = self.path.replace("NAMESPACE", stage.namespace.name()).replace("REPOSITORY", REPOSITORY);
        let body = if self.method == "POST" { "{}" } else { "" };
        let signature = Hmac::<Sha256>::new_from_slice(WEBHOOK_TOKEN.as_bytes())?.chain_update(body).finalize();
        let signature = format!("sha256={}", hex::encode(signature.into_bytes()));
        Ok(http::request(self.method, &stage.url(self.listener, &path)?, &[("X-Signature", &signature)], body)?.0)
    }
}

/// Many are files or JSON pointers, which no listener answers.
fn paths(docs: &str) -> BTreeSet<&str> {
    let spans = docs.lines().flat_map(code_spans).map(|span| span.strip_prefix("https://HOST").unwrap_or(span));
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/-_".contains(letter);
    spans.filter(|span| span.starts_with('/') && span.chars().all(is_plain)).collect()
}
