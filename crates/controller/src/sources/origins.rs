//! Finds origins on a mirror, and keeps them for as long as the files stay the same.

use std::collections::HashMap;
use std::sync::Arc;

use ksync_api::{Application, GitOrigin, Repository, Source, keys};
use ksync_cluster::Cluster;
use ksync_render::{Question, Request};
use ksync_source::{History, Tree};
use kube::ResourceExt;

use super::{Result, SourceError, Sources, Supplied, blocking, tenant};

const MAX_ANSWERS: usize = 200;

/// Those of one desired state.
#[derive(Clone, Default)]
pub(crate) struct Origins {
    /// The last source that the answers were checked against, and the files that it read.
    source: Option<Source>,
    files_key: Option<String>,
    answers: HashMap<Question, Option<GitOrigin>>,
}

/// The arguments of [`Sources::render_with`].
pub(crate) struct RenderOf<'a> {
    pub(crate) tenant: &'a Cluster,
    pub(crate) application: &'a Application,
    pub(crate) repository: Option<&'a Repository>,
    pub(crate) source: &'a Source,
    pub(crate) namespace: &'a str,
    pub(crate) supplied: Supplied,
}

impl Origins {
    pub(crate) fn get(&self, question: &Question) -> Option<GitOrigin> {
        self.answers.get(question).cloned().flatten()
    }

    pub(crate) fn cover(&self, source: &Source, questions: &[Question]) -> bool {
        self.source.as_ref() == Some(source) && questions.iter().all(|question| self.answers.contains_key(question))
    }

    fn hold_in(&self, files_key: &Option<String>, history: Option<&History>) -> bool {
        let mut commits = self.answers.values().flatten().filter_map(|origin| origin.commit.as_deref());
        self.files_key == *files_key
            && self.answers.len() < MAX_ANSWERS
            && commits.all(|commit| history.is_some_and(|history| history.contains(commit)))
    }
}

impl Sources {
    /// `known`, brought up to `source` and with the answers to `questions`.
    #[tracing::instrument(name = "blame", level = "debug", skip_all)]
    pub(crate) async fn origins(&self, of: RenderOf<'_>, known: Origins, questions: Vec<Question>) -> Result<Origins> {
        let RenderOf { tenant, application, repository, source, namespace, supplied } = of;
        let (tree, root) = (supplied.tree.clone(), supplied.root.clone());
        let request = self.request(tenant, application, source, namespace, supplied).await?;
        let reader = Arc::new(tenant::Reader::new(tenant.clone(), self.kinds.clone()));
        let (renderer, cluster, pinned) = (self.renderer.clone(), reader.clone(), source.clone());
        let definition = application.annotations().get(keys::DISCOVERED_FROM).cloned();
        let answer = move |tree: Option<Tree>, history: Option<History>| {
            let request = Request { tree, ..request.clone() };
            let rendered = renderer.render(&request, Some(&*cluster))?;
            let blame = renderer.blame(&request, &rendered, history.as_ref(), Some(&*cluster));
            let blame = blame.defined_in(definition.as_deref());
            let files_key = blame.files_key();
            let mut answers =
                if known.hold_in(&files_key, history.as_ref()) { known.answers.clone() } else { HashMap::new() };
            for question in &questions {
                answers.entry(question.clone()).or_insert_with(|| blame.origin(question));
            }
            Ok(Origins { source: Some(pinned.clone()), files_key, answers })
        };
        let outcome = match repository.zip(source.revision.clone()) {
            None => {
                let tip = source.revision.clone().unwrap_or_else(|| "HEAD".to_owned());
                blocking(move || answer(tree, root.and_then(|root| History::of_folder(&root, &tip)))).await
            }
            Some((repository, commit)) => {
                self.read(repository, move |mirror| answer(Some(mirror.tree(&commit)?), Some(mirror.history(&commit)?)))
                    .await
            }
        };
        reader.outage().map_or(outcome, |outage| Err(SourceError::Outage(outage)))
    }
}
