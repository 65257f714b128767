//! Where the files say what a plan predicts, and what the server refuses.

use ksync_api::{Application, Source};
use ksync_render::Question;

use super::{Files, Planned, Preview, Result};
use crate::sources::{Origins, RenderOf};

impl Preview {
    /// `application` and `files` are those that the plan was rendered from.
    pub(super) async fn blamed(
        &self,
        application: &Application,
        files: &Files,
        mut planned: Planned,
    ) -> Result<Planned> {
        let open = Question::of_plan(&mut planned.plan);
        if open.is_empty() {
            return Ok(planned);
        }
        let (repository, supplied) = self.supplied(application, files);
        let revision = files.commit.as_ref().map(|commit| commit.id.clone());
        let source = &Source { revision, ..application.spec.source.clone() };
        let namespace = application.destination_namespace();
        let render = RenderOf { tenant: &self.cluster, application, repository, source, namespace, supplied };
        let questions = open.iter().map(|(question, _)| question.clone()).collect();
        let origins = self.sources.origins(render, Origins::default(), questions).await?;
        open.into_iter().for_each(|(question, origin)| *origin = origins.get(&question));
        Ok(planned)
    }
}
