//! Finds origins on a mirror, and keeps them for as long as the files stay the same.

use std::collections::HashMap;
use std::sync::Arc;

use ksync_api::{Cause, GitOrigin, Plan, Source, keys};
use ksync_render::{Edits, LiveValue, Question, Request};
use ksync_source::{History, Tree};
use kube::ResourceExt;

use crate::error::{Result, SourceError};
use crate::job::{Input, Job};
use crate::off_runtime::blocking;
use crate::sources::Sources;
use crate::tenant;

/// Only an outage of the API server is an error.
type Outage = std::result::Result<(), ksync_cluster::Error>;

const MAX_ANSWERS: usize = 200;

/// Those of one desired state.
#[derive(Clone, Default)]
pub struct Origins {
    /// The last source that the answers were checked against, and the files that it read.
    source: Option<Source>,
    files_key: Option<String>,
    answers: HashMap<Question, Option<GitOrigin>>,
}

impl Origins {
    fn get(&self, question: &Question) -> Option<GitOrigin> {
        self.answers.get(question).cloned().flatten()
    }

    fn cover(&self, source: &Source, questions: &[Question]) -> bool {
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
    /// Gives each cause the place in git that says what is at fault. `known` holds the earlier answers for this state.
    pub async fn blame_causes(&self, job: &Job<'_>, known: &mut Origins, causes: &mut [Cause]) -> Outage {
        self.blame(job, known, causes.iter_mut().map(|cause| (Question::of_cause(cause), &mut cause.origin)).collect())
            .await
    }

    /// The same for a plan's predictions, and for the objects that the server rejects.
    pub async fn blame_plan(&self, job: &Job<'_>, known: &mut Origins, plan: &mut Plan) -> Outage {
        self.blame(job, known, Question::of_plan(plan)).await
    }

    /// The edits after which the job's files render the live values.
    pub async fn edits(&self, job: &Job<'_>, values: Vec<LiveValue>) -> Result<Edits> {
        let (request, _) = self.request(job, false).await?;
        let (renderer, cluster) = (self.renderer.clone(), tenant::Reader::new(job.target.clone(), self.kinds.clone()));
        let (tree, cluster) = (request.tree.clone(), Arc::new(cluster));
        let answer = move |tree| renderer.edits(&Request { tree, ..request.clone() }, Some(&*cluster), &values);
        match job.commit().map(|(repository, id)| (repository, id.to_owned())) {
            None => blocking(move || answer(tree)).await,
            Some((repository, commit)) => {
                self.read(repository, move |mirror| answer(Some(mirror.tree(&commit)?))).await
            }
        }
    }

    /// If the files cannot be read, the earlier answers stand.
    async fn blame(&self, job: &Job<'_>, known: &mut Origins, open: Vec<(Question, &mut Option<GitOrigin>)>) -> Outage {
        let questions: Vec<_> = open.iter().map(|(question, _)| question.clone()).collect();
        if !questions.is_empty()
            && !known.cover(job.source, &questions)
            && let Ok(found) = SourceError::split(self.origins(job, known.clone(), questions).await)?
        {
            *known = found;
        }
        open.into_iter().for_each(|(question, origin)| *origin = known.get(&question));
        Ok(())
    }

    /// `known`, brought up to the job's source and with the answers to `questions`.
    #[tracing::instrument(name = "blame", level = "debug", skip_all)]
    async fn origins(&self, job: &Job<'_>, known: Origins, questions: Vec<Question>) -> Result<Origins> {
        let Job { application, source, .. } = *job;
        let (request, _) = self.request(job, false).await?;
        let tree = request.tree.clone();
        let root = job.inputs.iter().find_map(|input| match input {
            Input::Local { checkout, .. } => checkout.clone(),
            _ => None,
        });
        let reader = Arc::new(tenant::Reader::new(job.target.clone(), self.kinds.clone()));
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
        let outcome = match job.commit().map(|(repository, id)| (repository, id.to_owned())) {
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
