//! Renders a chart with `helm template`.

mod archive;
mod files;
mod lookup;
mod names;
mod run;
mod scan;
mod schema;
mod secrets;
mod server;
mod values;
mod volatile;

use std::collections::{BTreeSet, HashMap};

use ksync_api::{Failure, Release, reason};
use ksync_manifest::{Budget, Redactor};
use ksync_source::{ChartArchive, Entry, Tree};
use parking_lot::Mutex;

use crate::blame::Layer;
use crate::cluster::Recorder;
use crate::files::{Reader, documents_if_valid, take};
use crate::key::Key;
use crate::programs::Runner;
use crate::{Rendered, Request, Result, sops};
pub(crate) use run::Helm;
use run::Variant;
use scan::Features;
pub(crate) use values::yaml_safe_json;

const MAX_CACHED_FILES: usize = 100_000;
const MAX_RELEASE_NAME: usize = 53;

/// Facts about charts, shared by all Applications.
#[derive(Default)]
pub(crate) struct ChartCache {
    /// By the id of a file.
    features: Mutex<HashMap<String, Features>>,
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
    pub(crate) fn of_folder(
        request: &'a Request,
        tree: &'a Tree,
        folder: &Entry,
        cache: &ChartCache,
        budget: &Budget,
    ) -> Result<Self> {
        let values = values::Values::merge(request, budget)?;
        let (files, features) = files::find(tree, folder, values.features(), cache)?;
        let unused = files::unused(tree, &files, &values, cache)?;
        let chart = Chart::Folder { tree, path: folder.path.clone(), files, unused };
        Ok(Self { request, chart, release: release_name(request)?, values, features })
    }

    pub(crate) fn of_archive(
        request: &'a Request,
        archive: &'a ChartArchive,
        cache: &ChartCache,
        budget: &Budget,
    ) -> Result<Self> {
        let values = values::Values::merge(request, budget)?;
        let features =
            cache.features(&archive.digest, || archive::features(&archive.name, &archive.read()?))? | values.features();
        Ok(Self { request, chart: Chart::Archive(archive), release: release_name(request)?, values, features })
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        self.add_chart_to(key.add(self.values.merged.to_string()));
        if let Some(renewal) = self.request.render.helm.as_ref().and_then(|helm| helm.renew_random_values.as_ref()) {
            key.add(renewal);
        }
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
        key.add(format!("{:?}", self.numbered_release()));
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

    /// `None` if it makes no difference to `helm template` as it is.
    fn numbered_release(&self) -> Option<Release> {
        self.request.release.filter(|release| self.features.has(Features::RELEASE) && *release != Release::FIRST)
    }

    /// The prefix of each object's origin.
    fn location(&self) -> &str {
        match &self.chart {
            Chart::Folder { path, .. } => path,
            Chart::Archive(archive) => &archive.name,
        }
    }

    pub(crate) fn build(
        &'a self,
        runner: &'a Runner,
        cluster: &'a Recorder<'a>,
        budget: &'a Budget,
        rendered: &mut Rendered,
    ) -> Result<Helm<'a>> {
        let helm = Helm { inputs: self, runner, cluster, budget, files: self.read_chart(budget)? };
        (rendered.is_chart, rendered.reads_release) = (true, self.features.has(Features::RELEASE));
        if let Chart::Archive(archive) = &self.chart {
            rendered.chart_digest = Some(archive.digest.clone());
        }
        if !cluster.is_connected() && self.features.has(Features::CLUSTER) {
            rendered
                .notes
                .push("without a cluster, lookup finds nothing and .Capabilities is Helm's default".to_owned());
        }
        let manifests = helm.template(Variant::default(), &[]).map_err(|failure| {
            crate::transform::without_secrets(failure, helm.secret_inputs(&[]), |altered| {
                helm.template_altered(altered, &[])
            })
        });
        rendered.manifests = helm.report(manifests, rendered)?;
        Ok(helm)
    }

    /// The files by their path in the scratch folder.
    fn read_chart(&self, budget: &Budget) -> Result<Vec<(String, Vec<u8>)>> {
        match &self.chart {
            Chart::Folder { tree, files, .. } => {
                let mut reader = Reader::new(tree, budget);
                let contents = files.iter().map(|(_, file)| reader.read(file)).collect::<Result<Vec<_>>>()?;
                // If it is also in `valuesFiles`, it is decrypted, and the decrypted values override it.
                let mut own = files
                    .iter()
                    .zip(&contents)
                    .filter(|((path, file), _)| path != "values.yaml" || !self.values.files.contains(&file.path));
                budget.briefly(|| {
                    own.try_for_each(|((path, file), content)| check_defaults(&file.path, path, content, budget))
                })?;
                Ok(files.iter().map(|(path, _)| format!("{}/{path}", run::FOLDER)).zip(contents).collect())
            }
            Chart::Archive(archive) => {
                let content = archive.read()?;
                take(budget, &archive.name, content.len())?;
                budget.briefly(|| check_defaults(&archive.name, run::ARCHIVE, &content, budget))?;
                Ok(vec![(run::ARCHIVE.to_owned(), content)])
            }
        }
    }
}

impl Helm<'_> {
    pub(crate) fn find_volatile_fields(&self, rendered: &mut Rendered) -> Result<()> {
        let outcome = volatile::find(self, rendered);
        self.report(outcome, rendered)
    }

    /// Records what the runs so far have read, and explains their failure.
    fn report<T>(&self, outcome: Result<T>, rendered: &mut Rendered) -> Result<T> {
        rendered.secrets.add_all(&self.inputs.values.secret);
        self.cluster.found().iter().for_each(|object| rendered.secrets.add_secret(object));
        rendered.lookups = self.cluster.lookups();
        outcome.map_err(|failure| self.explain(failure, &rendered.secrets))
    }
}

/// Helm reads a chart's own values itself. It would put ciphertext into objects, expand any number of aliases, and
/// download what their schema refers to.
fn check_defaults(name: &str, path: &str, content: &[u8], budget: &Budget) -> Result<()> {
    if archive::is_archive(path) {
        let check =
            |(path, content): &(String, Vec<u8>)| check_defaults(&format!("{name}/{path}"), path, content, budget);
        return archive::files(content)?.iter().try_for_each(check);
    }
    if files::in_own_chart(path) == "values.schema.json" {
        return schema::check_references(name, content, budget);
    }
    if files::in_own_chart(path) == "values.yaml"
        && documents_if_valid(name, content, budget)?.iter().any(sops::is_encrypted)
    {
        let advice = "Move the secret values to a file in render.helm.valuesFiles, and set spec.decryption";
        let message = format!("{name} is encrypted with SOPS, but a chart's own values are not decrypted. {advice}");
        return Err(Failure::new(reason::DECRYPTION_FAILED, message));
    }
    Ok(())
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
