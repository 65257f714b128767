//! One run of `helm template`, and what it said.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use ksync_api::{Failure, reason};
use ksync_manifest::{Manifest, Object, Origin, Redactor, manifests_of, read_documents};
use ksync_sandbox::Scratch;
use ksync_source::join_path;

use super::scan::{Traits, at_another_time};
use super::server::Server;
use super::{Chart, Inputs, Memory, archive, lookup, yaml_safe_json};
use crate::cluster::Recorder;
use crate::programs::{Program, Run, Runner, unwritable};
use crate::{Result, check, render_failed};

pub(super) const FOLDER: &str = "chart";
pub(super) const ARCHIVE: &str = "charts/chart.tgz";
const OUTPUT: &str = "output";
const SOURCE_MARK: &str = "\n---\n# Source: ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    Real,
    Shifted,
}

pub(super) struct Helm<'a> {
    pub(super) inputs: &'a Inputs<'a>,
    pub(super) runner: &'a Runner,
    pub(super) memory: &'a Memory,
    pub(super) cluster: &'a Recorder<'a>,
    /// By their path in the scratch folder.
    pub(super) files: Vec<(String, Vec<u8>)>,
}

impl Helm<'_> {
    /// `lookup` does not find the objects in `hidden`.
    pub(super) fn template(&self, clock: Clock, hidden: &[Object]) -> Result<Vec<Manifest>> {
        let Inputs { request, chart, release, values, traits } = self.inputs;
        let asks_cluster = self.cluster.is_connected() && traits.has(Traits::CLUSTER);
        let shift = clock == Clock::Shifted && traits.has(Traits::CLOCK);
        let scratch = self.runner.scratch(asks_cluster)?;
        self.write_chart(&scratch, shift)?;
        // Values go through a pipe, so that secret ones reach no file and no list of processes.
        let values = if shift { yaml_safe_json(&values.at_another_time()) } else { yaml_safe_json(&values.merged) };

        let mut arguments = vec!["template".to_owned(), format!("--name-template={release}")];
        arguments.push(format!("./{}", if matches!(chart, Chart::Archive(_)) { ARCHIVE } else { FOLDER }));
        arguments.extend([format!("--namespace={}", request.namespace), "--include-crds".into(), "--values=-".into()]);
        let version = self.cluster.is_connected().then(|| self.cluster.version()).transpose()?;
        let mut run = Run {
            program: Program::Helm,
            arguments,
            input: values.as_bytes(),
            scratch: &scratch,
            writable: None,
            port: None,
        };
        let output = if asks_cluster {
            self.run_with_cluster(run, hidden)?
        } else {
            run.arguments.extend(version.map(|version| format!("--kube-version={version}")));
            self.runner.run(&run)?
        };
        self.manifests_in(&String::from_utf8_lossy(&output))
    }

    fn write_chart(&self, scratch: &Scratch, shift: bool) -> Result<()> {
        for (path, content) in &self.files {
            let shifted = match shift {
                true if archive::is_archive(path) => Some(archive::shifted(content).map_err(render_failed)?),
                true => at_another_time(content).map(String::into_bytes),
                false => None,
            };
            scratch.write(path, shifted.as_ref().unwrap_or(content)).map_err(unwritable)?;
        }
        Ok(())
    }

    /// Without a server, Helm adds every API version that it knows to the real ones, removed ones too.
    fn run_with_cluster(&self, mut run: Run<'_>, hidden: &[Object]) -> Result<Vec<u8>> {
        let broke = |error: io::Error| render_failed(format!("cannot run Helm with lookups: {error}"));
        let server = Server::bind().map_err(broke)?;
        run.scratch
            .write("kubeconfig", lookup::kubeconfig(&server.url()).to_string().as_bytes())
            .map_err(unwritable)?;
        run.arguments.extend(self.is_helm_3(run.scratch)?.then(|| "--validate".to_owned()));
        // With an output folder, Helm skips its checks that each object's kind exists and that Helm owns it.
        let output = run.scratch.folder(OUTPUT).map_err(unwritable)?;
        run.arguments.push(format!("--output-dir={OUTPUT}"));
        let flags = [
            "--dry-run=server",
            "--kubeconfig=kubeconfig",
            "--disable-openapi-validation",
            "--qps=1000",
            "--burst-limit=1000",
        ];
        run.arguments.extend(flags.map(str::to_owned));
        let run = Run { writable: Some(&output), port: Some(server.port()), ..run };
        let api = lookup::Api { cluster: self.cluster, hidden };
        server.serve_during(|path| api.get(path), || self.runner.run(&run)).map_err(broke)??;
        let mut text = Vec::new();
        concatenate(&output, &mut text, self.runner.limits.output_bytes).map_err(broke)?;
        Ok(text)
    }

    fn is_helm_3(&self, scratch: &Scratch) -> Result<bool> {
        if let Some(known) = self.memory.is_helm_3.get() {
            return Ok(*known);
        }
        let arguments = vec!["version".to_owned(), "--short".to_owned()];
        let run = Run { program: Program::Helm, arguments, input: &[], scratch, writable: None, port: None };
        let version = self.runner.run(&run)?;
        Ok(*self.memory.is_helm_3.get_or_init(|| version.starts_with(b"v3.")))
    }

    fn manifests_in(&self, output: &str) -> Result<Vec<Manifest>> {
        let mut manifests = Vec::new();
        for piece in format!("\n{output}").split(SOURCE_MARK).skip(1) {
            let (source, text) = piece.split_once('\n').unwrap_or((piece, ""));
            let path = join_path(self.inputs.location(), source.split_once('/').map_or(source, |(_, inner)| inner));
            let unusable = |error: ksync_manifest::ReadError| {
                Failure::new(reason::INVALID_MANIFEST, format!("{path}: in what Helm made of it, {}", error.message))
            };
            for document in read_documents("", format!("{text}\n").as_bytes()).map_err(unusable)? {
                let objects = manifests_of("", document).map_err(unusable)?.into_iter().map(|made| made.object);
                manifests.extend(
                    objects.map(|object| Manifest { object, origin: Origin { path: path.clone(), line: None } }),
                );
            }
            check::count(manifests.len())?;
        }
        manifests.sort_by(|one, other| one.origin.path.cmp(&other.origin.path));
        Ok(without_copies(manifests))
    }

    /// Puts Helm's words on one line, with paths as the repository has them.
    pub(super) fn explain(&self, failure: Failure, secrets: &Redactor) -> Failure {
        let said = secrets.redact(&failure.message);
        let start = if said.starts_with("Error: ") { Some(0) } else { said.find("\nError: ") };
        let Some(start) = start else { return failure };
        if let Some(error) = self.broken_settings() {
            return render_failed(error);
        }
        let lines =
            said[start..].lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
        let mut said = lines.collect::<Vec<_>>().join(" ").trim_start_matches("Error: ").to_owned();
        let location = self.inputs.location();
        let prefix = if location.is_empty() { String::new() } else { format!("{location}/") };
        if let Some(name) = self.chart_name() {
            for inside in ["templates/", "charts/"] {
                for before in [" ", "(", "\""] {
                    said = format!(" {said}")
                        .replace(&format!("{before}{name}/{inside}"), &format!("{before}{prefix}{inside}"))
                        .trim()
                        .to_owned();
                }
            }
        }
        if let Some((_, missing)) = said.split_once("missing in charts/ directory: ") {
            let advice = format!("Run `helm dependency build ./{location}` and commit charts/");
            return render_failed(format!(
                "{prefix}Chart.yaml has dependencies that are not in charts/: {missing}. {advice}"
            ));
        }
        let names_a_file = said.contains(&format!("{prefix}templates/")) || said.contains(&format!("{prefix}charts/"));
        render_failed(if names_a_file { said } else { format!("{prefix}Chart.yaml: {said}") })
    }

    /// Helm does not say where a values.yaml or a Chart.yaml is.
    fn broken_settings(&self) -> Option<ksync_manifest::ReadError> {
        self.files.iter().find_map(|(path, content)| {
            let inside = path.strip_prefix(FOLDER)?.strip_prefix('/')?;
            let is_settings =
                ["Chart.yaml", "values.yaml"].contains(&inside.rsplit('/').next()?) && !inside.contains("templates/");
            is_settings.then(|| read_documents(&join_path(self.inputs.location(), inside), content).err())?
        })
    }

    fn chart_name(&self) -> Option<String> {
        let (_, content) = self.files.iter().find(|(path, _)| *path == format!("{FOLDER}/Chart.yaml"))?;
        Some(read_documents("", content).ok()?.first()?.value["name"].as_str()?.to_owned())
    }
}

/// Two subcharts may bring the same definition, which Helm accepts.
fn without_copies(manifests: Vec<Manifest>) -> Vec<Manifest> {
    let (mut kept, mut index_of): (Vec<Manifest>, _) = (Vec::new(), HashMap::new());
    for manifest in manifests {
        let first = *index_of.entry(manifest.object.id()).or_insert(kept.len());
        if manifest.object.name().is_empty() || kept.get(first).is_none_or(|first| first.object != manifest.object) {
            kept.push(manifest);
        }
    }
    kept
}

fn concatenate(path: &Path, text: &mut Vec<u8>, max_bytes: u64) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| concatenate(&entry?.path(), text, max_bytes));
    }
    text.extend(fs::read(path)?);
    if text.len() as u64 > max_bytes {
        return Err(io::Error::other(format!("it wrote more than {} MiB", max_bytes >> 20)));
    }
    Ok(())
}
