//! Which chart a folder of a remote holds.

use ksync_api::{Repository, Source, reason};
use ksync_manifest::read_documents;
use ksync_source::join_path;

use crate::error::{Error, Result};
use crate::workspace::Preview;

impl Preview {
    /// `None` if the folder is no chart. The Repository need not be stored.
    pub async fn chart_name(&self, repository: &Repository, source: &Source) -> Result<Option<String>> {
        let commit = self.sources.resolve(repository, source.revision.as_deref()).await?;
        let path = join_path(&source.path, "Chart.yaml");
        match self.sources.read_file(repository, &commit.id, &path).await.map_err(Error::from) {
            Err(Error::Source(failure)) if failure.reason == reason::PATH_NOT_FOUND => Ok(None),
            content => {
                let chart = read_documents(&path, &content?).ok().and_then(|mut documents| documents.pop());
                Ok(chart.and_then(|chart| chart.value["name"].as_str().map(str::to_owned)))
            }
        }
    }
}
