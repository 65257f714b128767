//! Renders a chart with `helm template`.

mod archive;
mod dependencies;
mod files;
mod lookup;
mod names;
mod run;
mod scan;
mod schema;
mod secrets;
mod server;
mod target_path;
mod values;
mod volatile;

use std::collections::{BTreeSet, HashMap};

use ksync_api::{Failure, Release, reason};
use ksync_manifest::{Budget, Manifest, Redactor};
use ksync_source::{ChartArchive, Entry, Tree, join_path};
use parking_lot::Mutex;
use serde_json::Value;

use crate::blame::Layer;
use crate::build::Tools;
use crate::files::{Reader, documents_if_valid, take};
use crate::key::Key;
use crate::load::Loader;
use crate::{Rendered, Request, Result, sops};
use dependencies::Dependencies;
pub(crate) use run::Helm;
use run::Variant;
use scan::Features;
pub(crate) use values::yaml_safe_json;
pub(crate) use volatile::{Finish, find_in_kustomization};

const MAX_CACHED_FILES: usize = 100_000;
const MAX_RELEASE_NAME: usize = 53;

/// Facts about charts, shared by all Applications.
#[derive(Default)]
pub(crate) struct ChartCache {
    /// By the id of a file.
    features: Mutex<HashMap<String, Features>>,
}

impl ChartCache {
    fn features_of(&self, chart: &ChartArchive) -> Result<Features> {
        self.features(&chart.digest, || archive::features(&chart.name, &chart.read()?))
    }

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

enum Chart {
    /// Each file with its path in the chart.
    Folder {
        tree: Tree,
        path: String,
        files: Vec<(String, Entry)>,
        /// Helm gets these too, but the scan found no template that reads them.
        unused: BTreeSet<String>,
        dependencies: Dependencies,
    },
    Archive(ChartArchive),
}

pub(crate) struct Inputs {
    request: Request,
    chart: Chart,
    release: String,
    values: values::Values,
    features: Features,
    /// Set for a chart in a kustomization's `helmCharts`: its flags. As under Kustomize, `lookup` then finds nothing.
    pub(crate) inflation: Option<Vec<String>>,
}

impl Inputs {
    pub(crate) fn of_folder(loader: Loader<'_>, tree: &Tree, folder: &Entry) -> Result<Self> {
        let (values, cache) = (values::Values::merge(loader)?, &loader.renderer.charts);
        let (mut files, mut features) = files::find(tree, folder, values.features(), cache)?;
        let mut dependencies = Dependencies::default();
        if loader.request.render.fetch_remotes {
            features = features | dependencies.add_missing(loader, tree, folder, &mut files)?;
        }
        let unused = files::unused(tree, &files, &values, cache)?;
        Self::new(
            loader,
            Chart::Folder { tree: tree.clone(), path: folder.path.clone(), files, unused, dependencies },
            values,
            features,
        )
    }

    pub(crate) fn of_archive(loader: Loader<'_>, archive: &ChartArchive) -> Result<Self> {
        let values = values::Values::merge(loader)?;
        let features = loader.renderer.charts.features_of(archive)? | values.features();
        Self::new(loader, Chart::Archive(archive.clone()), values, features)
    }

    fn new(
        Loader { request, .. }: Loader<'_>,
        chart: Chart,
        values: values::Values,
        features: Features,
    ) -> Result<Self> {
        Ok(Self {
            request: request.clone(),
            chart,
            release: release_name(request)?.to_owned(),
            values,
            features,
            inflation: None,
        })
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
        key.add(&self.release);
        self.flags().fold(&mut *key, Key::add);
        if self.values.skips_crds {
            key.add("without CRDs");
        } else if self.values.skips_crd_updates {
            key.add("CRDs only once");
        }
        match &self.chart {
            Chart::Folder { files, unused, dependencies, .. } => {
                dependencies.archives.iter().fold(&mut *key, |key, (path, archive)| key.add(path).add(&archive.digest));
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

    pub(crate) fn namespace(&self) -> &str {
        &self.request.namespace
    }

    /// The values files, the last one first, and then the chart's own files.
    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        // A kustomization's chart gets its values files as texts.
        let texts = self.request.values_from.iter().map(|values| &values.name).filter(|_| self.inflation.is_some());
        let values =
            self.values.files.iter().chain(texts).rev().filter_map(|path| self.request.tree.as_ref()?.file(path).ok());
        let mut found: Vec<_> = values.map(|file| (file, Layer::Settings)).collect();
        if let Chart::Folder { files, unused, .. } = &self.chart {
            for (path, file) in files.iter().filter(|(path, _)| !unused.contains(path)) {
                let is_values = files::in_own_chart(path) == "values.yaml";
                found.push((file.clone(), if is_values { Layer::Defaults } else { Layer::Templates }));
            }
        }
        found
    }

    /// Those that the Application's settings ask for.
    fn flags(&self) -> impl Iterator<Item = &String> {
        self.values.flags.iter().chain(self.inflation.iter().flatten())
    }

    /// The path in the repository of a file that Helm knows by its path in the chart.
    fn origin_of(&self, inside: &str) -> String {
        let local =
            if let Chart::Folder { dependencies, .. } = &self.chart { dependencies.origin_of(inside) } else { None };
        local.unwrap_or_else(|| join_path(self.location(), inside))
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

    pub(crate) fn prepare<'a>(&'a self, Tools { runner, cluster, budget }: Tools<'a>) -> Result<Helm<'a>> {
        Ok(Helm { inputs: self, runner, cluster, budget, files: self.read_chart(budget)? })
    }

    pub(crate) fn build<'a>(&'a self, tools: Tools<'a>, rendered: &mut Rendered) -> Result<Helm<'a>> {
        let helm = self.prepare(tools)?;
        (rendered.is_chart, rendered.reads_release) = (true, self.features.has(Features::RELEASE));
        if !tools.cluster.is_connected() && self.features.has(Features::CLUSTER) {
            rendered
                .notes
                .push("without a cluster, lookup finds nothing and .Capabilities is Helm's default".to_owned());
        }
        let manifests = helm.first_run();
        rendered.manifests = helm.report(manifests, rendered)?;
        Ok(helm)
    }

    /// The files by their path in the scratch folder.
    fn read_chart(&self, budget: &Budget) -> Result<Vec<(String, Vec<u8>)>> {
        match &self.chart {
            Chart::Folder { tree, files, dependencies, .. } => {
                let mut reader = Reader::new(budget);
                let contents = files.iter().map(|(_, file)| reader.read(tree, file)).collect::<Result<Vec<_>>>()?;
                // If it is also in `valuesFiles`, it is decrypted, and the decrypted values override it.
                let mut own = files
                    .iter()
                    .zip(&contents)
                    .filter(|((path, file), _)| path != "values.yaml" || !self.values.files.contains(&file.path));
                budget.briefly(|| {
                    own.try_for_each(|((path, file), content)| check_defaults(&file.path, path, content, budget))
                })?;
                let archives =
                    dependencies.archives.iter().map(|(path, archive)| Ok((path, read_archive(archive, budget)?)));
                let all = files.iter().map(|(path, _)| path).zip(contents).map(Ok).chain(archives);
                all.map(|file| file.map(|(path, content)| (format!("{}/{path}", run::FOLDER), content))).collect()
            }
            Chart::Archive(archive) => Ok(vec![(run::ARCHIVE.to_owned(), read_archive(archive, budget)?)]),
        }
    }
}

impl Helm<'_> {
    /// An error does not show what it has made of a secret value.
    fn first_run(&self) -> Result<Vec<Manifest>> {
        self.template(Variant::default(), &[]).map_err(|failure| {
            crate::transform::without_secrets(failure, self.secret_inputs(&[]), |altered| {
                self.template_altered(altered, &[])
            })
        })
    }

    /// The objects of a chart in a kustomization.
    pub(crate) fn inflate(&self, altered: Option<&Value>, shifts_clock: bool) -> Result<Vec<Manifest>> {
        let mut secrets = Redactor::default();
        self.add_secrets(&mut secrets);
        let run = match altered {
            Some(altered) => self.template_altered(altered, &[]),
            None if shifts_clock => self.template(Variant { shifts_clock, ..Variant::default() }, &[]),
            None => self.first_run(),
        };
        run.map_err(|failure| self.explain(failure, &secrets))
    }

    pub(crate) fn add_secrets(&self, secrets: &mut Redactor) {
        secrets.add_all(&self.inputs.values.secret);
    }

    pub(crate) fn find_volatile_fields(&self, finish: Finish<'_>, rendered: &mut Rendered) -> Result<()> {
        let outcome = volatile::find(self, finish, rendered);
        self.report(outcome, rendered)
    }

    /// Records what the runs so far have read, and explains their failure.
    fn report<T>(&self, outcome: Result<T>, rendered: &mut Rendered) -> Result<T> {
        self.add_secrets(&mut rendered.secrets);
        self.cluster.found().iter().for_each(|object| rendered.secrets.add_secret(object));
        rendered.lookups = self.cluster.lookups();
        outcome.map_err(|failure| self.explain(failure, &rendered.secrets))
    }
}

fn read_archive(archive: &ChartArchive, budget: &Budget) -> Result<Vec<u8>> {
    let content = archive.read()?;
    take(budget, &archive.name, content.len())?;
    budget.briefly(|| check_defaults(&archive.name, run::ARCHIVE, &content, budget)).map(|()| content)
}

/// The `values.yaml` of a packaged chart.
pub(crate) fn defaults_of(loader: Loader<'_>, chart: &ChartArchive) -> Result<Vec<u8>> {
    loader.renderer.charts.features_of(chart)?;
    Ok(archive::own_file(&chart.read()?, "values.yaml").map_err(crate::render_failed)?.unwrap_or_default())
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
