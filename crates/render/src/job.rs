//! Chooses the renderer, and computes a render's cache key from its inputs.

use ksync_api::{Failure, RenderType, reason};
use ksync_source::{Entry, EntryKind, Tree, join_path};
use sha2::{Digest, Sha256};

use crate::blame::Layer;
use crate::cluster::Recorder;
use crate::programs::Runner;
use crate::sops::Keys;
use crate::{Rendered, Request, Result, check, helm, kustomize, plain};

/// Limits a walk through folders. With links, it can visit far more entries than the repository has.
const MAX_ENTRIES: usize = 200_000;
const MAX_FOLDER_DEPTH: usize = 64;
const MAX_INPUT_BYTES: usize = 128 << 20;

#[derive(Clone, Default)]
pub(crate) struct Key(Sha256);

impl Key {
    pub(crate) fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(part.as_ref().len().to_le_bytes());
        self.0.update(part);
        self
    }

    pub(crate) fn finish(&self) -> String {
        hex::encode(self.0.clone().finalize())
    }

    fn add_decryption(&mut self, request: &Request) -> &mut Self {
        if let Some(secret) = &request.decryption {
            secret.iter().fold(self.add(secret.name()), |key, (name, value)| key.add(name).add(value));
        }
        self
    }
}

/// Equal for equal requests. With it, no file is read while the commit stays the same.
pub(crate) fn request_key(request: &Request) -> Option<String> {
    let mut key = Key::default();
    key.add(request.tree.as_ref().map_or(Some(""), Tree::id)?).add(&request.path).add(&request.namespace);
    key.add(serde_json::to_vec(&request.render).ok()?).add(request.chart.as_ref().map_or("", |chart| &chart.digest));
    for values in &request.values_from {
        key.add(&values.text);
    }
    Some(key.add_decryption(request).finish())
}

pub(crate) struct Job<'a> {
    pub(crate) key: String,
    input_key: String,
    request: &'a Request,
    inputs: Inputs<'a>,
}

enum Inputs<'a> {
    Plain(plain::Inputs<'a>),
    Kustomize(kustomize::Inputs<'a>),
    Helm(helm::Inputs<'a>),
}

impl<'a> Job<'a> {
    pub(crate) fn prepare(request: &'a Request, charts: &helm::ChartCache) -> Result<Self> {
        let inputs = match (&request.chart, &request.tree) {
            (Some(_), _) if request.render.kind.is_some_and(|kind| kind != RenderType::Helm) => {
                return Err(helm_settings_unused());
            }
            (Some(archive), _) => Inputs::Helm(helm::Inputs::of_archive(request, archive, charts)?),
            (None, Some(tree)) => Self::inputs_in(tree, request, charts)?,
            (None, None) => return Err(Failure::new(reason::INVALID_SPEC, "set spec.source.repositoryRef")),
        };
        let mut key = Key::default();
        key.add(&request.namespace);
        match &inputs {
            Inputs::Plain(inputs) => inputs.add_to(key.add("yaml")),
            Inputs::Kustomize(inputs) => inputs.add_to(key.add("kustomize")),
            Inputs::Helm(inputs) => inputs.add_to(key.add("helm")),
        }
        let input_key = key.finish();
        // These require a new render, but not new random values.
        if let Inputs::Helm(inputs) = &inputs {
            inputs.add_context_to(&mut key);
        }
        Ok(Self { input_key, key: key.add_decryption(request).finish(), request, inputs })
    }

    fn inputs_in(tree: &'a Tree, request: &'a Request, charts: &helm::ChartCache) -> Result<Inputs<'a>> {
        let path = join_path("", request.path.trim_start_matches('/'));
        let start = tree.find(&path)?.ok_or_else(|| {
            let message =
                format!("the repository has no {path}. Check spec.source.path, which is relative to its root");
            Failure::new(reason::PATH_NOT_FOUND, message)
        })?;
        let detected = if tree.find(&join_path(&start.path, "Chart.yaml"))?.is_some() {
            RenderType::Helm
        } else if kustomize::file_in(tree, &start.path)?.is_some() {
            RenderType::Kustomize
        } else {
            RenderType::Yaml
        };
        let has_helm_settings = request.render.helm.as_ref().is_some_and(|helm| *helm != Default::default());
        Ok(match request.render.kind.unwrap_or(if has_helm_settings { RenderType::Helm } else { detected }) {
            RenderType::Helm => Inputs::Helm(helm::Inputs::of_folder(request, tree, &start, charts)?),
            _ if has_helm_settings => return Err(helm_settings_unused()),
            RenderType::Kustomize => Inputs::Kustomize(kustomize::Inputs::find(tree, &start)?),
            RenderType::Yaml => Inputs::Plain(plain::Inputs::find(tree, &start)?),
        })
    }

    pub(crate) fn is_helm(&self) -> bool {
        matches!(self.inputs, Inputs::Helm(_))
    }

    /// The files of the repository that the render reads.
    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        match &self.inputs {
            Inputs::Plain(inputs) => inputs.files().map(|file| (file.clone(), Layer::Settings)).collect(),
            Inputs::Kustomize(inputs) => inputs.files().map(|file| (file.clone(), Layer::Settings)).collect(),
            Inputs::Helm(inputs) => inputs.files(),
        }
    }

    pub(crate) fn run(&self, runner: &Runner, charts: &helm::ChartCache, cluster: &Recorder<'_>) -> Result<Rendered> {
        let keys = || Keys::of(self.request.decryption.as_ref());
        let mut rendered = Rendered { input_key: self.input_key.clone(), ..Rendered::default() };
        let outcome = match &self.inputs {
            Inputs::Plain(inputs) => inputs.render(keys()?.as_ref(), &mut rendered),
            Inputs::Kustomize(inputs) => inputs.render(runner, keys()?.as_ref(), &mut rendered),
            Inputs::Helm(inputs) => inputs.render(runner, charts, cluster, &mut rendered),
        };
        // SOPS may have encrypted these too, but every message about an object needs them.
        for object in rendered.manifests.iter().map(|manifest| &manifest.object) {
            let identity = [object.api_version(), object.kind(), object.namespace(), object.name()];
            identity.into_iter().for_each(|public| rendered.secrets.allow(public));
        }
        match outcome.and_then(|()| check::manifests(&rendered.manifests, &self.request.namespace)) {
            Ok(()) => Ok(rendered),
            Err(failure) => Err(Failure { message: shortened(&rendered.secrets.redact(&failure.message)), ..failure }),
        }
    }
}

/// Keeps both ends: Kustomize and Helm put the cause last.
fn shortened(message: &str) -> String {
    const END: usize = 700;
    if message.len() <= 2 * END {
        return message.to_owned();
    }
    let (head, tail) = (message.floor_char_boundary(END), message.ceil_char_boundary(message.len() - END));
    format!("{} … {}", &message[..head], &message[tail..])
}

fn helm_settings_unused() -> Failure {
    Failure::new(reason::INVALID_SPEC, "render.helm is set, but render.type is not helm. Remove one of them")
}

/// The files at any depth of `start` that `wanted` accepts, by their path below it. Links are followed.
///
/// `wanted` is asked about folders too, and about a link as both kinds, because its target is not known yet.
pub(crate) fn files_under(
    tree: &Tree,
    start: &Entry,
    wanted: &dyn Fn(&str, EntryKind) -> bool,
) -> Result<Vec<(String, Entry)>> {
    let refused = |message: String| Failure::new(reason::PATH_REFUSED, message);
    let (mut files, mut visited) = (Vec::new(), 0);
    let mut pending = vec![(String::new(), start.clone(), 0)];
    while let Some((relative, folder, depth)) = pending.pop() {
        if depth > MAX_FOLDER_DEPTH {
            let advice = "Look for a symbolic link to a folder that holds it";
            return Err(refused(format!("{} is more than {MAX_FOLDER_DEPTH} folders deep. {advice}", folder.path)));
        }
        for (name, kind) in tree.list(&folder)? {
            visited += 1;
            if visited > MAX_ENTRIES {
                return Err(refused(format!("./{} has more than {MAX_ENTRIES} files. Split it", start.path)));
            }
            let (path, relative) = (join_path(&folder.path, &name), join_path(&relative, &name));
            let as_file = matches!(kind, EntryKind::File | EntryKind::Link) && wanted(&relative, EntryKind::File);
            let as_folder = kind != EntryKind::File && wanted(&relative, EntryKind::Folder);
            if !as_file && !as_folder && name != ksync_source::RESERVED_NAME {
                continue;
            }
            match tree.find(&path)? {
                Some(entry) if entry.kind == EntryKind::File => files.extend(as_file.then_some((relative, entry))),
                Some(entry) => pending.extend(as_folder.then_some((relative, entry, depth + 1))),
                // Its target may have been a folder of manifests. Skipping it would prune them.
                None => {
                    let message = format!("{path} is a symbolic link that leads nowhere. Fix or remove it");
                    return Err(Failure::new(reason::PATH_NOT_FOUND, message));
                }
            }
        }
    }
    files.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(files)
}

/// Reads the files of one render, up to a total size.
#[derive(Default)]
pub(crate) struct Budget(usize);

impl Budget {
    pub(crate) fn read(&mut self, tree: &Tree, file: &Entry) -> Result<Vec<u8>> {
        let content = tree.read(file)?;
        self.0 += content.len();
        if self.0 > MAX_INPUT_BYTES {
            let message =
                format!("the files to render are larger than {} MiB. Split the Application", MAX_INPUT_BYTES >> 20);
            return Err(crate::render_failed(message));
        }
        Ok(content)
    }
}
