//! Runs `helm template` once, and reads its output and errors.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::{fs, io};

use ksync_api::{Failure, Release, reason};
use ksync_manifest::{Budget, Manifest, Object, Redactor, read_documents_within};
use ksync_sandbox::Scratch;
use ksync_source::join_path;
use serde_json::Value;

use super::scan::{Features, with_shifted_clock};
use super::server::Server;
use super::{Chart, Inputs, archive, lookup, yaml_safe_json};
use crate::cluster::Recorder;
use crate::output::Output;
use crate::programs::{Program, Run, Runner, unavailable, unwritable};
use crate::transform::check;
use crate::{Result, files, render_failed};

pub(super) const FOLDER: &str = "chart";
pub(super) const ARCHIVE: &str = "charts/chart.tgz";
const OUTPUT: &str = "output";
const SOURCE_MARK: &str = "\n---\n# Source: ";

/// How a run differs from the real one.
#[derive(Clone, Copy, Default)]
pub(super) struct Variant<'a> {
    pub(super) shifts_clock: bool,
    pub(super) is_first_install: bool,
    /// Objects that `lookup` does not find.
    pub(super) hidden: &'a [Object],
    pub(super) values: Option<&'a Value>,
    /// What `lookup` finds in place of the real Secrets. Such a run does not read the cluster.
    pub(super) secrets: Option<&'a [Value]>,
}

pub(crate) struct Helm<'a> {
    pub(super) inputs: &'a Inputs,
    pub(super) runner: &'a Runner,
    pub(super) cluster: &'a Recorder<'a>,
    pub(super) budget: &'a Budget,
    /// By their path in the scratch folder.
    pub(super) files: Vec<(String, Vec<u8>)>,
}

impl Helm<'_> {
    /// Objects that equal one of `like` share its memory.
    pub(super) fn template(&self, variant: Variant<'_>, like: &[Manifest]) -> Result<Vec<Manifest>> {
        let Inputs { request, chart, release, values, features, inflation } = self.inputs;
        let needs_cluster = self.cluster.is_connected() && features.has(Features::CLUSTER);
        // Under Argo CD, `lookup` finds nothing, so a project's charts could read no other's Secrets.
        let asks_cluster =
            needs_cluster && inflation.is_none() && request.render.tool() != Some(ksync_api::Tool::Argocd);
        let shift = variant.shifts_clock && features.has(Features::CLOCK);
        self.budget.end_turn_if_small();
        let scratch = self.runner.scratch(asks_cluster)?;
        let numbered = self.inputs.numbered_release().filter(|_| !variant.is_first_install);
        self.write_chart(&scratch, shift, numbered)?;
        // Values go through a pipe, so that secret ones appear in no file and no process list.
        let values = if shift {
            yaml_safe_json(&values.with_shifted_clock())
        } else {
            yaml_safe_json(variant.values.unwrap_or(&values.merged))
        };

        let mut arguments = vec!["template".to_owned(), format!("--name-template={release}")];
        arguments.push(format!("./{}", if matches!(chart, Chart::Archive(_)) { ARCHIVE } else { FOLDER }));
        arguments.extend([format!("--namespace={}", request.namespace), "--values=-".into()]);
        arguments.extend((!self.inputs.values.skips_crds).then(|| "--include-crds".to_owned()));
        arguments.extend(numbered.filter(|release| release.is_upgrade).map(|_| "--is-upgrade".to_owned()));
        let version = self.cluster.is_connected().then(|| self.cluster.version()).transpose()?;
        let mut run = Run {
            program: Program::Helm,
            arguments,
            input: values.as_bytes(),
            scratch: &scratch,
            writable: None,
            port: None,
        };
        if needs_cluster && !asks_cluster {
            let served = self
                .cluster
                .kinds()?
                .iter()
                .flat_map(|kind| [kind.api_version.clone(), format!("{}/{}", kind.api_version, kind.kind)]);
            run.arguments.extend(BTreeSet::from_iter(served).into_iter().map(|name| format!("--api-versions={name}")));
        }
        if !asks_cluster {
            run.arguments.extend(version.map(|version| format!("--kube-version={version}")));
        }
        // Last, so that a kustomization's own version wins.
        run.arguments.extend(self.inputs.flags().cloned());
        let output = if asks_cluster { self.run_with_cluster(run, variant)? } else { self.runner.run(&run)? };
        self.manifests_in(output, like)
    }

    fn write_chart(&self, scratch: &Scratch, shift: bool, release: Option<Release>) -> Result<()> {
        let numbering = release.map(numbering_template);
        for (path, content) in &self.files {
            let mut changed = match shift {
                true if archive::is_archive(path) => Some(archive::shifted(content).map_err(render_failed)?),
                true => with_shifted_clock(content).map(String::into_bytes),
                false => None,
            };
            if let Some((name, text)) = numbering.as_ref().filter(|_| path == ARCHIVE) {
                let archive = changed.as_ref().unwrap_or(content);
                changed = Some(archive::with_file(archive, name, text).map_err(render_failed)?);
            }
            scratch.write(path, changed.as_ref().unwrap_or(content)).map_err(unwritable)?;
        }
        match (numbering, &self.inputs.chart) {
            (Some((name, text)), Chart::Folder { .. }) => {
                scratch.write(&format!("{FOLDER}/{name}"), text.as_bytes()).map_err(unwritable)
            }
            _ => Ok(()),
        }
    }

    /// Without a server, Helm adds every API version that it knows to the real ones, including removed ones.
    fn run_with_cluster(&self, mut run: Run<'_>, variant: Variant<'_>) -> Result<Vec<u8>> {
        let cannot_serve = |error: io::Error| {
            unavailable(format!(
                "cannot run Helm with lookups: {error}. Check the loopback interface, and the limit on open files"
            ))
        };
        let server = Server::bind().map_err(cannot_serve)?;
        run.scratch
            .write("kubeconfig", lookup::kubeconfig(&server.url()).to_string().as_bytes())
            .map_err(unwritable)?;
        let is_helm_3 = self.runner.describe(Program::Helm, run.scratch)?.starts_with("v3.");
        run.arguments.extend(is_helm_3.then(|| "--validate".to_owned()));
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
        let api = lookup::Api { cluster: self.cluster, hidden: variant.hidden, secrets: variant.secrets };
        server.serve_during(|path| api.get(path), || self.runner.run(&run)).map_err(cannot_serve)??;
        let mut text = Vec::new();
        match concatenate(&output, &mut text, self.runner.limits.output_bytes) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(render_failed(error)),
            read => read.map(|()| text).map_err(cannot_serve),
        }
    }

    fn manifests_in(&self, mut bytes: Vec<u8>, like: &[Manifest]) -> Result<Vec<Manifest>> {
        files::take(self.budget, &join_path(self.inputs.location(), "Chart.yaml"), bytes.len())?;
        bytes.insert(0, b'\n');
        bytes.push(b'\n');
        let (all, mut output) = (String::from_utf8_lossy(&bytes), Output::new(like, self.budget));
        let mut marks = all.match_indices(SOURCE_MARK).map(|(at, _)| at).peekable();
        while let Some(start) = marks.next() {
            // The line break that starts the next mark also ends this piece.
            let piece = &all[start + SOURCE_MARK.len()..marks.peek().map_or(all.len(), |next| next + 1)];
            let (source, text) = piece.split_once('\n').unwrap_or((piece, ""));
            let inside = source.split_once('/').map_or(source, |(_, inner)| inner);
            let (path, known) = (self.inputs.origin_of(inside), output.manifests.len());
            output.read(&path, text.as_bytes(), |_| path.clone()).map_err(|error| {
                Failure::new(reason::INVALID_MANIFEST, format!("{path}: in Helm's output, {}", error.message))
            })?;
            check::count(output.manifests.len())?;
            if self.inputs.values.skips_crd_updates && is_in_crds(inside) {
                for Manifest { object, .. } in &mut output.manifests[known..] {
                    object.set(&["metadata", "annotations", ksync_api::keys::UPDATE], "disabled");
                }
            }
        }
        self.budget.give_back(bytes.len());
        let mut manifests = output.manifests;
        manifests.sort_by(|one, other| one.origin.path.cmp(&other.origin.path));
        Ok(without_duplicates(manifests))
    }

    /// Puts Helm's error on one line, with paths relative to the repository.
    pub(super) fn explain(&self, failure: Failure, secrets: &Redactor) -> Failure {
        let stderr = secrets.redact(&failure.message);
        let start = if stderr.starts_with("Error: ") { Some(0) } else { stderr.find("\nError: ") };
        let Some(start) = start else { return failure };
        if let Some(error) = self.syntax_error() {
            return render_failed(error);
        }
        let lines =
            stderr[start..].lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
        let mut stderr = lines.collect::<Vec<_>>().join(" ").trim_start_matches("Error: ").to_owned();
        let location = self.inputs.location();
        let prefix = if location.is_empty() { String::new() } else { format!("{location}/") };
        if let Some(name) = self.chart_name() {
            for inside in ["templates/", "charts/"] {
                for before in [" ", "(", "\""] {
                    stderr = format!(" {stderr}")
                        .replace(&format!("{before}{name}/{inside}"), &format!("{before}{prefix}{inside}"))
                        .trim()
                        .to_owned();
                }
            }
        }
        if let Some((_, missing)) = stderr.split_once("missing in charts/ directory: ") {
            let setting = self.inputs.request.fetch_setting();
            let advice = format!("Set {setting}, or run `helm dependency build ./{location}` and commit charts/");
            return render_failed(format!(
                "{prefix}Chart.yaml has dependencies that are not in charts/: {missing}. {advice}"
            ));
        }
        let names_a_file =
            stderr.contains(&format!("{prefix}templates/")) || stderr.contains(&format!("{prefix}charts/"));
        render_failed(if names_a_file { stderr } else { format!("{prefix}Chart.yaml: {stderr}") })
    }

    /// Helm's error about an invalid values.yaml or Chart.yaml does not give the file's path.
    fn syntax_error(&self) -> Option<ksync_manifest::ReadError> {
        self.files.iter().find_map(|(path, content)| {
            let inside = path.strip_prefix(FOLDER)?.strip_prefix('/')?;
            let is_settings =
                ["Chart.yaml", "values.yaml"].contains(&inside.rsplit('/').next()?) && !inside.contains("templates/");
            let path = join_path(self.inputs.location(), inside);
            is_settings.then(|| self.budget.briefly(|| read_documents_within(&path, content, self.budget).err()))?
        })
    }

    fn chart_name(&self) -> Option<String> {
        let (_, content) = self.files.iter().find(|(path, _)| *path == format!("{FOLDER}/Chart.yaml"))?;
        Some(read_documents_within("", content, self.budget).ok()?.first()?.value["name"].as_str()?.to_owned())
    }
}

/// `helm template` has no flag for the number. All templates share one `.Release`, and the deepest path runs first.
fn numbering_template(release: Release) -> (String, String) {
    let path = format!("templates/{}release.yaml", "z/".repeat(32));
    (path, format!(r#"{{{{- $_ := set .Release "Revision" {} -}}}}"#, release.revision))
}

/// Whether a file is in the `crds/` folder of the chart or of a subchart, and not in such a folder among the templates.
fn is_in_crds(inside: &str) -> bool {
    match inside.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        Some((_, in_subchart)) => is_in_crds(in_subchart),
        None => inside.starts_with("crds/"),
    }
}

/// Two subcharts may bring the same definition, which Helm accepts.
fn without_duplicates(manifests: Vec<Manifest>) -> Vec<Manifest> {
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
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("helm wrote more than {} MiB. Split the Application", max_bytes >> 20),
        ));
    }
    Ok(())
}
