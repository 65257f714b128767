//! Finds origins on a mirror, and keeps them for as long as the files stay the same.

use std::collections::HashMap;

use ksync_api::{Cause, GitOrigin, Plan, SourceSet, keys};
use ksync_render::{Edits, LiveValue, Question, Request};
use ksync_source::History;
use kube::ResourceExt;

use crate::error::{Result, SourceError};
use crate::job::Job;
use crate::requests::{Surroundings, Trace};
use crate::sources::Sources;

/// Only an outage of the API server is an error.
type Outage = std::result::Result<(), ksync_cluster::Error>;

const MAX_ANSWERS: usize = 200;

/// Those of one desired state.
#[derive(Clone, Default)]
pub struct Origins {
    /// The last sources that the answers were checked against.
    sources: Option<SourceSet>,
    /// One for each of them.
    found: Vec<InSource>,
}

#[derive(Clone, Default)]
struct InSource {
    /// Of the files that it read.
    files_key: Option<String>,
    answers: HashMap<Question, Option<GitOrigin>>,
}

impl Origins {
    fn get(&self, question: &Question) -> Option<GitOrigin> {
        self.found.iter().find_map(|source| source.answers.get(question).cloned().flatten())
    }

    fn cover(&self, sources: &SourceSet, questions: &[Question]) -> bool {
        let has_all = |source: &InSource| questions.iter().all(|question| source.answers.contains_key(question));
        self.sources.as_ref() == Some(sources) && self.found.iter().all(has_all)
    }
}

impl InSource {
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

    /// The edits after which the files of the main source render the live values.
    pub async fn edits(&self, job: &Job<'_>, values: Vec<LiveValue>) -> Result<Edits> {
        let renderer = self.renderer.clone();
        let work =
            move |request: &Request, around: Surroundings<'_>| renderer.edits(request, Some(around.cluster), &values);
        self.with_request(job, (0, &mut Trace::default()), work).await
    }

    /// If the files cannot be read, the earlier answers stand.
    async fn blame(&self, job: &Job<'_>, known: &mut Origins, open: Vec<(Question, &mut Option<GitOrigin>)>) -> Outage {
        let questions: Vec<_> = open.iter().map(|(question, _)| question.clone()).collect();
        if !questions.is_empty()
            && !known.cover(job.sources, &questions)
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
        let mut found = Vec::new();
        for (index, source) in job.sources.iter().enumerate() {
            let (renderer, known, questions) =
                (self.renderer.clone(), known.found.get(index).cloned().unwrap_or_default(), questions.clone());
            let definition = job.application.annotations().get(keys::DISCOVERED_FROM).cloned();
            let name = if index == 0 { String::new() } else { source.name().to_owned() };
            let work = move |request: &Request, around: Surroundings<'_>| {
                let (rendered, history) = (renderer.render(request, Some(around.cluster))?, (around.history)());
                let blame = renderer
                    .blame(request, &rendered, history.as_ref(), Some(around.cluster))
                    .defined_in(definition.as_deref());
                let files_key = blame.files_key();
                let mut answers =
                    if known.hold_in(&files_key, history.as_ref()) { known.answers.clone() } else { HashMap::new() };
                for question in &questions {
                    let origin = || blame.origin(question).map(|origin| GitOrigin { source: name.clone(), ..origin });
                    answers.entry(question.clone()).or_insert_with(origin);
                }
                Ok(InSource { files_key, answers })
            };
            found.push(self.with_request(job, (index, &mut Trace::default()), work).await?);
        }
        Ok(Origins { sources: Some(job.sources.clone()), found })
    }
}
