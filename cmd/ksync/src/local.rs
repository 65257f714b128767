//! Files on this machine: where they lie in their repository, and how to render them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ksync_api::{Helm, HelmParameter, Jsonnet, JsonnetVariable, Plugin, Render, RenderType, Substitute, reason};
use ksync_render::ValuesText;
use ksync_sandbox::{AllowedProgram, AllowedPrograms};
use ksync_source::{SecretEntries, join_path};

use crate::exit::hinted;

/// What an Application's `spec.source.render` would say.
#[derive(clap::Args, Debug)]
pub(crate) struct RenderFlags {
    /// The renderer [default: helm for Chart.yaml, kustomize for a kustomization, jsonnet for Jsonnet alone, else yaml]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<Kind>,
    /// A Helm values file; later ones win
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The Helm release's name [default: the folder's]
    #[arg(long, value_name = "NAME")]
    release_name: Option<String>,
    /// One Helm value, with the type that `helm --set` gives it. A comma is part of the value
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// A variable to substitute for ${NAME} in the objects
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    var: Vec<(String, String)>,
    /// Replace a variable that has no value and no default by nothing
    #[arg(long)]
    allow_unset: bool,
    /// An external variable for Jsonnet
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    ext_str: Vec<(String, String)>,
    /// A top-level argument for Jsonnet
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    tla_str: Vec<(String, String)>,
    /// A folder for Jsonnet's imports, relative to the repository's root
    #[arg(long, value_name = "FOLDER")]
    jpath: Vec<String>,
    /// Render with this plugin of --programs
    #[arg(long, value_name = "NAME", conflicts_with = "kind")]
    plugin: Option<String>,
    /// Fetch chart dependencies, and Kustomize's remote bases, files and charts
    #[arg(long)]
    fetch_remotes: bool,
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Kind {
    Yaml,
    Kustomize,
    Helm,
    Jsonnet,
}

impl RenderFlags {
    pub(crate) fn render(&self) -> Render {
        let kind = self.kind.map(|kind| match kind {
            Kind::Yaml => RenderType::Yaml,
            Kind::Kustomize => RenderType::Kustomize,
            Kind::Helm => RenderType::Helm,
            Kind::Jsonnet => RenderType::Jsonnet,
        });
        let kind = kind.or((!self.values.is_empty() || !self.set.is_empty()).then_some(RenderType::Helm));
        let parameters =
            self.set.iter().cloned().map(|(name, value)| HelmParameter { name, value, force_string: false }).collect();
        let variables = |all: &[(String, String)]| {
            all.iter().cloned().map(|(name, value)| JsonnetVariable { name, value, code: false }).collect()
        };
        let jsonnet =
            Jsonnet { ext_vars: variables(&self.ext_str), tlas: variables(&self.tla_str), libs: self.jpath.clone() };
        Render {
            jsonnet: Some(jsonnet).filter(|jsonnet| *jsonnet != Jsonnet::default()),
            kind: self.plugin.as_ref().map(|_| RenderType::Plugin).or(kind),
            fetch_remotes: self.fetch_remotes,
            helm: Some(Helm { release_name: self.release_name.clone(), parameters, ..Helm::default() }),
            plugin: self.plugin.clone().map(|name| Plugin { name, ..Plugin::default() }),
            substitute: (!self.var.is_empty() || self.allow_unset).then(|| Substitute {
                values: self.var.iter().cloned().collect(),
                allow_unset: self.allow_unset,
                ..Substitute::default()
            }),
            ..Render::default()
        }
    }

    pub(crate) fn values_files(&self) -> &[PathBuf] {
        &self.values
    }

    pub(crate) fn values(&self) -> Result<Vec<ValuesText>> {
        let values = |path: &PathBuf| {
            Ok(ValuesText { name: path.display().to_string(), text: read(path)?, ..ValuesText::default() })
        };
        self.values.iter().map(values).collect()
    }

    /// The paths of the values files from `root`, if all of them lie in that repository.
    pub(crate) fn values_files_in(&self, root: &Path) -> Option<Vec<String>> {
        let inside = |path: &PathBuf| {
            let (own_root, inside) = locate(path).ok()?;
            (path.is_file() && own_root == root).then_some(inside)
        };
        self.values.iter().map(inside).collect()
    }
}

/// What the controller has from a Secret or from its own flags.
#[derive(clap::Args, Debug)]
pub(crate) struct ToolFlags {
    /// A file of age keys, for files encrypted with SOPS
    #[arg(long, value_name = "FILE", env = "SOPS_AGE_KEY_FILE")]
    age_key_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) programs: ProgramsFlag,
}

#[derive(clap::Args, Debug)]
pub(crate) struct ProgramsFlag {
    /// A YAML list of the render plugins, credential helpers and sops that may run
    #[arg(long, value_name = "FILE", env = "KSYNC_PROGRAMS")]
    programs: Option<PathBuf>,
}

impl ProgramsFlag {
    pub(crate) fn read(&self) -> Result<AllowedPrograms> {
        let Some(path) = &self.programs else { return Ok(AllowedPrograms::default()) };
        let (name, mut programs) = (path.display().to_string(), Vec::new());
        for document in ksync_manifest::read_documents(&name, &read(path)?)? {
            programs.extend(
                serde_json::from_value::<Vec<AllowedProgram>>(document.value)
                    .with_context(|| format!("{name} is no list of programs"))?,
            );
        }
        programs.try_into().map_err(|problem| anyhow::anyhow!("{name}: {problem}"))
    }
}

impl ToolFlags {
    pub(crate) fn age_keys(&self) -> Result<Option<SecretEntries>> {
        let keys = |path: &PathBuf| {
            Ok(SecretEntries::new(&path.display().to_string(), [("file.agekey".to_owned(), read(path)?)]))
        };
        self.age_key_file.as_ref().map(keys).transpose()
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The root of the repository, and the path from there. Outside git, the root is the current folder if that holds the path.
pub(crate) fn locate(path: &Path) -> Result<(PathBuf, String)> {
    let missing = |error| hinted(format!("cannot read {}: {error}", path.display()), "name a folder of manifests");
    let path = path.canonicalize().map_err(missing)?;
    let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
    let current = std::env::current_dir().ok().filter(|current| path.starts_with(current));
    let root = folder.ancestors().find(|folder| is_checkout(folder)).or(current.as_deref()).unwrap_or(folder);
    Ok((root.to_owned(), path.strip_prefix(root)?.to_string_lossy().into_owned()))
}

/// For a `path` that is the root of an Application's repository or its `folder` there: the root. If it is neither,
/// it stands in for the folder, and its path from the root comes along.
pub(crate) fn locate_application(path: &Path, folder: &str) -> Result<(PathBuf, Option<String>)> {
    let (root, inside) = locate(path)?;
    let (path, folder) = (root.join(&inside), join_path("", folder.trim_start_matches('/')));
    if is_checkout(&root) && (inside.is_empty() || inside == folder) {
        return Ok((root, None));
    }
    if path.join(&folder).exists() {
        return Ok((path, None));
    }
    let above = path.ancestors().nth(folder.split('/').count()).filter(|_| path.ends_with(&folder));
    Ok(above.map_or((root, Some(inside)), |above| (above.to_owned(), None)))
}

fn is_checkout(folder: &Path) -> bool {
    folder.join(".git").exists()
}

pub(crate) fn release_name_for(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("release").to_owned()
}

/// An error from fetching a commit, with the way around it.
pub(crate) fn unfetched(error: ksync_preview::Error) -> anyhow::Error {
    let is_out_of_reach = match &error {
        ksync_preview::Error::Source(failure) => {
            [reason::FORBIDDEN, reason::FETCH_FAILED, reason::AUTHENTICATION_FAILED].contains(&&*failure.reason)
        }
        _ => false,
    };
    if is_out_of_reach {
        let hint = "this runs with your own rights and network. --local PATH reads commits from a checkout, and \
                    --age-key-file spares the decryption Secret";
        return hinted(error, hint);
    }
    error.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_applications_files_are_found_from_the_root_or_from_its_folder() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        for folder in ["git/.git", "git/apps/web", "git/apps/next", "export/apps/web", "copy"] {
            std::fs::create_dir_all(top.join(folder)).unwrap();
        }
        for (path, root, stand_in) in [
            ("git", "git", None),
            ("git/apps/web", "git", None),
            ("git/apps/next", "git", Some("apps/next")),
            ("export", "export", None),
            ("export/apps/web", "export", None),
            ("copy", "copy", Some("")),
        ] {
            let found = locate_application(&top.join(path), "./apps/web/").unwrap();
            assert_eq!(found, (top.join(root), stand_in.map(str::to_owned)), "{path}");
        }
        // A checkout that lacks the folder must not pass for the folder.
        assert_eq!(locate_application(&top.join("git"), "apps/gone").unwrap(), (top.join("git"), None));
    }
}
