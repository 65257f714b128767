//! Finds the folders of a repository that a cluster may start from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use ksync_api::Tool;
use ksync_manifest::read_documents;
use ksync_source::{EntryKind, Tree, join_path, parent_path};
use regex::Regex;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) struct Root {
    pub(super) path: String,
    pub(super) tool: Tool,
    /// The folder that the paths of its resources are likely to start from.
    pub(super) top: String,
    pub(super) values_files: Vec<String>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// The files with resources that deploy, each with its tool, and whether it has more than HelmReleases.
    pub(super) files: BTreeMap<String, (Tool, bool)>,
    /// By file or folder, the folders whose kustomization names it.
    users: BTreeMap<String, BTreeSet<String>>,
    patches: BTreeSet<String>,
    /// Those of the files that are no YAML until something fills them in.
    templates: BTreeSet<String>,
    kustomizations: BTreeSet<String>,
    components: BTreeSet<String>,
    charts: BTreeSet<String>,
    /// What those resources have as their `path`.
    named: BTreeSet<String>,
}

pub(super) fn is_inside(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Survey {
    pub(super) fn of(tree: &Tree) -> Result<Self> {
        let (mut survey, failed) = (Self::default(), |failure: ksync_api::Failure| anyhow!(failure.message));
        let mut open = Vec::from_iter(tree.find("").map_err(failed)?);
        while let Some(folder) = open.pop() {
            for (name, kind) in
                tree.list(&folder).map_err(failed)?.into_iter().filter(|(name, _)| !name.starts_with('.'))
            {
                let path = join_path(&folder.path, &name);
                match kind {
                    EntryKind::Folder => open.extend(tree.find(&path).unwrap_or_default()),
                    EntryKind::File
                        if [".yaml", ".yml", ".json", "Kustomization"].iter().any(|end| name.ends_with(end)) =>
                    {
                        // One that cannot be read fails the render that needs it.
                        tree.file(&path)
                            .and_then(|file| tree.read(&file))
                            .iter()
                            .for_each(|content| survey.note(&path, &name, content));
                    }
                    _ => {}
                }
            }
        }
        Ok(survey)
    }

    fn note(&mut self, path: &str, name: &str, content: &[u8]) {
        static PATTERNS: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
            let patterns = [
                r#"apiVersion"?: *["']?(argoproj\.io/v1alpha1|kustomize\.toolkit\.fluxcd\.io|helm\.toolkit\.fluxcd\.io)"#,
                r#"(?m)kind"?: *["']?(Application|ApplicationSet|Kustomization|HelmRelease)\b"#,
                r#"(?m)^\s+path: *["']?([\w./-]+)"#,
            ];
            Vec::from_iter(patterns.into_iter().flat_map(Regex::new)).try_into().ok()
        });
        let (folder, text) = (parent_path(path), ksync_manifest::decode_text(path, content).unwrap_or_default());
        if KUSTOMIZATIONS.contains(&name) {
            let kustomization = read_documents(path, content)
                .unwrap_or_default()
                .pop()
                .map(|document| document.value)
                .unwrap_or_default();
            for key in ["resources", "bases", "components", "patches", "patchesStrategicMerge"] {
                let entries = kustomization[key].as_array().into_iter().flatten();
                for named in entries.filter_map(|entry| entry.as_str().or(entry["path"].as_str())) {
                    self.patches.extend(key.starts_with("patches").then(|| join_path(folder, named)));
                    self.users.entry(join_path(folder, named)).or_default().insert(folder.to_owned());
                }
            }
            self.components.extend((kustomization["kind"] == "Component").then(|| folder.to_owned()));
            self.kustomizations.insert(folder.to_owned());
        } else if name == "Chart.yaml" {
            self.charts.insert(folder.to_owned());
            self.files.extend(text.contains("name: argocd-apps").then(|| (path.to_owned(), (Tool::Argocd, true))));
        } else if let Some([version, kind, named]) = PATTERNS.as_ref().filter(|_| !text.contains("openAPIV3Schema")) {
            let groups: BTreeSet<_> = version
                .captures_iter(&text)
                .map(|found| found[1].split('.').next().unwrap_or_default().to_owned())
                .collect();
            let kinds: BTreeSet<_> = kind.captures_iter(&text).map(|found| found[1].to_owned()).collect();
            let is_argo_cds = groups.contains("argoproj") && kinds.iter().any(|kind| kind.starts_with("Application"));
            let deploys_folders = is_argo_cds || (groups.contains("kustomize") && kinds.contains("Kustomization"));
            if deploys_folders || (groups.contains("helm") && kinds.contains("HelmRelease")) {
                self.files
                    .insert(path.to_owned(), (if is_argo_cds { Tool::Argocd } else { Tool::Flux }, deploys_folders));
                let is_template = text.contains("{{") && read_documents(path, content).is_err();
                self.templates.extend(is_template.then(|| path.to_owned()));
                self.named.extend(
                    named
                        .captures_iter(&text)
                        .map(|found| join_path("", &found[1]))
                        .filter(|named| !is_inside(path, named)),
                );
            }
        }
    }

    /// A patch gives no object of its own.
    pub(super) fn is_patch(&self, file: &str) -> bool {
        self.patches.contains(file)
    }

    pub(super) fn is_chart(&self, folder: &str) -> bool {
        self.charts.contains(folder)
    }

    fn root(&self, path: String, tool: Tool) -> Root {
        let has_files = |folder: String| self.files.keys().any(|file| is_inside(file, &folder));
        let fits = |top: &&str| self.named.iter().filter(|named| has_files(join_path(top, named))).count();
        let above = path.match_indices('/').map(|(at, _)| &path[..at]);
        let top = [""].into_iter().chain(above).rev().max_by_key(fits).unwrap_or_default().to_owned();
        Root { path, tool, top, values_files: Vec::new() }
    }

    /// The likeliest come first. Some will turn out to be deployed by another.
    pub(super) fn roots(&self, below: &str) -> Vec<Root> {
        let has_parents = self.files.values().any(|(_, deploys_folders)| *deploys_folders);
        let mut roots = BTreeMap::new();
        for (file, (tool, _)) in self.files.iter().filter(|(_, (_, deploys_folders))| *deploys_folders || !has_parents)
        {
            roots
                .extend(self.tops(file, *tool).into_iter().filter(|top| is_inside(top, below)).map(|top| (top, *tool)));
        }
        let is_built = self.kustomizations.contains(below) || self.charts.contains(below);
        if !below.is_empty() && (is_built || roots.is_empty()) {
            let tool = self.files.iter().find(|(file, _)| is_inside(file, below)).or(self.files.iter().next());
            return Vec::from_iter(tool.map(|(_, (tool, _))| self.root(below.to_owned(), *tool)));
        }
        // That is where Flux's own guides put them.
        let is_cluster = |path: &str| path.split('/').any(|name| name == "clusters" || name == "cluster");
        if roots.iter().any(|(path, tool)| *tool == Tool::Flux && is_cluster(path)) {
            roots.retain(|path, tool| *tool != Tool::Flux || is_cluster(path));
        }
        let mut roots: Vec<_> = roots.into_iter().map(|(path, tool)| self.root(path, tool)).collect();
        let is_likely =
            |path: &str| ["bootstrap", "root", "app-of-", "flux", "cluster"].iter().any(|word| path.contains(word));
        roots.sort_by_key(|Root { path, .. }| {
            (
                self.named.iter().any(|named| !named.is_empty() && is_inside(path, named)),
                !is_likely(path),
                path.split('/').count(),
            )
        });
        roots
    }

    /// The outermost chart, kustomizations or folder that the file is part of.
    fn tops(&self, file: &str, tool: Tool) -> BTreeSet<String> {
        if let Some(chart) = self
            .charts
            .iter()
            .find(|chart| is_inside(file, &join_path(chart, "templates")) || file == join_path(chart, "Chart.yaml"))
        {
            return [chart.clone()].into();
        }
        let (mut open, mut seen, mut tops) = (vec![file], BTreeSet::new(), BTreeSet::new());
        while let Some(path) = open.pop() {
            match self.users.get(path) {
                _ if !seen.insert(path) => {}
                Some(users) => open.extend(users.iter().map(String::as_str)),
                None if self.components.contains(path) || (path == file && file.contains("/patches/")) => {}
                None if self.templates.contains(path) => {}
                None if path != file => tops.extend([path.to_owned()]),
                // Beside a kustomization that does not name it, it is deployed by hand.
                None if tool == Tool::Argocd || self.kustomizations.contains(parent_path(file)) => {
                    tops.extend([file.to_owned()])
                }
                None => tops.extend([parent_path(file).to_owned()]),
            }
        }
        // Flux scans the folder above its own.
        tops.into_iter()
            .map(|top| {
                top.strip_suffix("/flux-system")
                    .filter(|above| above.contains("cluster"))
                    .map_or(top.clone(), str::to_owned)
            })
            .collect()
    }
}
