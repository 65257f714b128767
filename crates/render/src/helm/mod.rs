//! Renders a chart with `helm template`.

mod archive;
mod files;
mod lookup;
mod names;
mod run;
mod scan;
mod server;
mod values;
mod volatile;

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use ksync_api::{Failure, reason};
use ksync_manifest::{Redactor, read_documents};
use ksync_source::{ChartArchive, Entry, Tree};
use parking_lot::Mutex;
use serde_json::Value;

use crate::blame::Layer;
use crate::cluster::Recorder;
use crate::job::{Budget, Key};
use crate::programs::Runner;
use crate::{Rendered, Request, Result, sops};
use scan::Features;
pub(crate) use values::yaml_safe_json;

const MAX_CACHED_FILES: usize = 100_000;
const MAX_RELEASE_NAME: usize = 53;

/// Facts about charts and about Helm, shared by all Applications.
#[derive(Default)]
pub(crate) struct ChartCache {
    /// By the id of a file.
    features: Mutex<HashMap<String, Features>>,
    is_helm_3: OnceLock<bool>,
}

impl ChartCache {
    fn features(&self, id: &str, scan: impl FnOnce() -> Result<Features>) -> Result<Features> {
        if let Some(features) = self.features.lock().get(id) {
            return Ok(*features);
        }
        let (features, mut known) = (scan()?, self.features.lock());
        if known.len() >= MAX_CACHED_FILES {
            known.clear();
        }
        known.insert(id.to_owned(), features);
        Ok(features)
    }
}

enum Chart<'a> {
    /// Each file with its path in the chart.
    Folder {
        tree: &'a Tree,
        path: String,
        files: Vec<(String, Entry)>,
        /// Helm gets these too, but the scan found no template that reads them.
        unused: BTreeSet<String>,
    },
    Archive(&'a ChartArchive),
}

pub(crate) struct Inputs<'a> {
    request: &'a Request,
    chart: Chart<'a>,
    release: &'a str,
    values: values::Values,
    features: Features,
}

impl<'a> Inputs<'a> {
    pub(crate) fn of_folder(request: &'a Request, tree: &'a Tree, folder: &Entry, cache: &ChartCache) -> Result<Self> {
        let values = values::Values::merge(request)?;
        let (files, features) = files::find(tree, folder, values.features(), cache)?;
        let unused = files::unused(tree, &files, &values, cache)?;
        let chart = Chart::Folder { tree, path: folder.path.clone(), files, unused };
        Ok(Self { request, chart, release: release_name(request)?, values, features })
    }

    pub(crate) fn of_archive(request: &'a Request, archive: &'a ChartArchive, cache: &ChartCache) -> Result<Self> {
        let values = values::Values::merge(request)?;
        let features =
            cache.features(&archive.digest, || archive::features(&archive.name, &archive.read()?))? | values.features();
        Ok(Self { request, chart: Chart::Archive(archive), release: release_name(request)?, values, features })
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        self.add_chart_to(key.add(self.values.merged.to_string()));
    }

    /// Like the input key, but safe to show: it does not depend on secret values.
    fn public_key(&self) -> String {
        let (mut key, mut secrets) = (Key::default(), Redactor::default());
        secrets.add_all(&self.values.secret);
        self.add_chart_to(key.add(&*secrets.redact(&self.values.merged.to_string())));
        key.finish()
    }

    fn add_chart_to(&self, key: &mut Key) {
        key.add(self.release);
        match &self.chart {
            Chart::Folder { files, unused, .. } => {
                let used = files.iter().filter(|(path, _)| !unused.contains(path));
                used.fold(key, |key, (path, file)| key.add(path).add(&file.id))
            }
            Chart::Archive(archive) => key.add(&archive.digest),
        };
    }

    pub(crate) fn add_context_to(&self, key: &mut Key) {
        key.add(self.location()).add(self.values.secret.to_string()).add(self.values.files.join("\0"));
        if let Chart::Folder { files, .. } = &self.chart {
            files.iter().fold(key, |key, (path, file)| key.add(path).add(&file.id));
        }
    }

    /// The values files, the last one first, and then the chart's own files.
    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        let values = self.values.files.iter().rev().filter_map(|path| self.request.tree.as_ref()?.file(path).ok());
        let mut found: Vec<_> = values.map(|file| (file, Layer::Settings)).collect();
        if let Chart::Folder { files, unused, .. } = &self.chart {
            for (path, file) in files.iter().filter(|(path, _)| !unused.contains(path)) {
                let is_values = files::in_own_chart(path) == "values.yaml";
                found.push((file.clone(), if is_values { Layer::Defaults } else { Layer::Templates }));
            }
        }
        found
    }

    /// The prefix of each object's origin.
    fn location(&self) -> &str {
        match &self.chart {
            Chart::Folder { path, .. } => path,
            Chart::Archive(archive) => &archive.name,
        }
    }

    pub(crate) fn render(
        &self,
        runner: &Runner,
        cache: &ChartCache,
        cluster: &Recorder<'_>,
        rendered: &mut Rendered,
    ) -> Result<()> {
        let files = match &self.chart {
            Chart::Folder { tree, files, .. } => {
                let mut budget = Budget::default();
                let read = |(path, file): &(String, Entry)| {
                    let content = budget.read(tree, file)?;
                    // If it is also in `valuesFiles`, it is decrypted, and the decrypted values override it.
                    if path != "values.yaml" || !self.values.files.contains(&file.path) {
                        refuse_encrypted_defaults(&file.path, path, &content)?;
                    }
                    Ok((format!("{}/{path}", run::FOLDER), content))
                };
                files.iter().map(read).collect::<Result<_>>()?
            }
            Chart::Archive(archive) => {
                rendered.chart_digest = Some(archive.digest.clone());
                let content = archive.read()?;
                refuse_encrypted_defaults(&archive.name, run::ARCHIVE, &content)?;
                vec![(run::ARCHIVE.to_owned(), content)]
            }
        };
        let helm = run::Helm { inputs: self, runner, cache, cluster, files };
        let outcome = volatile::render(&helm, rendered);
        rendered.secrets = secrets(&self.values.secret, cluster);
        rendered.lookups = cluster.lookups();
        if !cluster.is_connected() && self.features.has(Features::CLUSTER) {
            rendered
                .notes
                .push("without a cluster, lookup finds nothing and .Capabilities is Helm's default".to_owned());
        }
        outcome.map_err(|failure| helm.explain(failure, &rendered.secrets))
    }
}

/// Helm reads a chart's own values itself, and would put the ciphertext into objects.
fn refuse_encrypted_defaults(name: &str, path: &str, content: &[u8]) -> Result<()> {
    if archive::is_archive(path) {
        let check =
            |(path, content): &(String, Vec<u8>)| refuse_encrypted_defaults(&format!("{name}/{path}"), path, content);
        return archive::files(content)?.iter().try_for_each(check);
    }
    let is_encrypted = || read_documents(name, content).is_ok_and(|documents| documents.iter().any(sops::is_encrypted));
    if files::in_own_chart(path) == "values.yaml" && is_encrypted() {
        let advice = "Move the secret values to a file in render.helm.valuesFiles, and set spec.decryption";
        let message = format!("{name} is encrypted with SOPS, but a chart's own values are not decrypted. {advice}");
        return Err(Failure::new(reason::DECRYPTION_FAILED, message));
    }
    Ok(())
}

fn secrets(values: &Value, cluster: &Recorder<'_>) -> Redactor {
    let mut secrets = Redactor::default();
    secrets.add_all(values);
    cluster.found().iter().for_each(|object| secrets.add_secret(object));
    secrets
}

fn release_name(request: &Request) -> Result<&str> {
    let chosen = request.render.helm.as_ref().and_then(|helm| helm.release_name.as_deref());
    let name = chosen.unwrap_or(&request.application.1);
    if name.len() > MAX_RELEASE_NAME {
        let message =
            format!("Helm takes release names of up to {MAX_RELEASE_NAME} characters. Set render.helm.releaseName");
        return Err(Failure::new(reason::INVALID_SPEC, message));
    }
    Ok(name)
}
