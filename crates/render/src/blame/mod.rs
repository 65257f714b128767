//! Leads from a field of a rendered object back to the line that set it, and to that line's commit.
//!
//! Kustomize and Helm do not tell, so a line is guessed from its text and then proven by rendering once more.

mod clues;
mod definition;
mod edits;
mod field;
mod line_edits;
mod probe;
mod written;

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use ksync_api::{Action, Cause, GitOrigin, Plan, PlannedResource, ResourceRef, reason};
use ksync_manifest::{GroupKind, Manifest, ObjectId, Redactor, decode_text};
use ksync_source::{Entry, History, LastChange, Lines, Tree};

use self::clues::{File, Sought};
use self::field::{Flaw, Place, Suspect, leaves};
use crate::key::Key;
use crate::load::Job;
use crate::{ClusterReader, Rendered, Renderer, Request};

pub use self::edits::{Edits, LiveValue};

/// Larger files are generated, and hold nothing that a person has set.
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 16 << 20;

/// What a file is to the renderer. People change the earlier ones to adapt the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    /// Values files, and all that Kustomize reads.
    Settings,
    /// A chart's own values.
    Defaults,
    /// The rest of a chart.
    Templates,
}

/// Finds origins in one render. Nothing is read or rendered until one is asked for.
pub struct Blame<'a> {
    renderer: &'a Renderer,
    request: &'a Request,
    rendered: &'a Rendered,
    history: Option<&'a History>,
    cluster: Option<&'a dyn ClusterReader>,
    definition: Option<&'a str>,
    inputs: OnceCell<Inputs>,
    spent: Cell<Duration>,
}

#[derive(Default)]
struct Inputs {
    computes_values: bool,
    files: Vec<File>,
}

/// A field of a managed object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    object: ResourceRef,
    suspect: Suspect,
    /// The field was valid until something else changed, so the commit that wrote it is not to blame.
    was_valid_before: bool,
}

impl Question {
    /// The cause's field, in the object that has it.
    pub fn of_cause(cause: &Cause) -> Self {
        let is_refusal = cause.reason == reason::APPLY_REFUSED && cause.chain.len() <= 1;
        let refused = is_refusal.then(|| Suspect::refused(&cause.message)).filter(|found| *found != Suspect::default());
        let object = cause.field_in.as_ref().or(cause.chain.first()).unwrap_or(&cause.resource).clone();
        Self { object, suspect: refused.unwrap_or_else(|| Suspect::field(&cause.field)), was_valid_before: false }
    }

    /// `None` unless the server refuses what the manifest says.
    fn of_refusal(planned: &PlannedResource) -> Option<Self> {
        let failure = planned.blocked.as_ref()?;
        let suspect = match &*failure.reason {
            reason::APPLY_REFUSED => Suspect::refused(&failure.message),
            reason::IMMUTABLE_FIELD => Suspect::field(planned.immutable_fields.first().map_or("", String::as_str)),
            reason::UNKNOWN_KIND => Suspect::field("kind"),
            _ => return None,
        };
        Some(Self { object: planned.resource.clone(), suspect, was_valid_before: false })
    }

    fn of_prediction(cause: &Cause, resources: &[PlannedResource]) -> Self {
        let question = Self::of_cause(cause);
        let planned = |wanted: &ResourceRef| {
            resources.iter().find(|planned| ObjectId::from(&planned.resource) == ObjectId::from(wanted))
        };
        let root_changes = cause.resource != question.object
            && planned(&cause.resource).is_some_and(|root| matches!(root.action, Action::Update | Action::Delete));
        let was_valid_before = planned(&question.object).is_some_and(|user| {
            let mut paths = user.changes.iter().map(|change| &change.path);
            let sets_field = paths.any(|path| cause.field.starts_with(path) || path.starts_with(&cause.field));
            user.action == Action::Unchanged || user.action == Action::Update && root_changes && !sets_field
        });
        Self { was_valid_before, ..question }
    }

    /// Those of a plan's predictions and refusals, each with the place for its answer.
    pub fn of_plan(plan: &mut Plan) -> Vec<(Self, &mut Option<GitOrigin>)> {
        let questions: Vec<_> =
            plan.predictions.iter().map(|cause| Self::of_prediction(cause, &plan.resources)).collect();
        let refused = plan.resources.iter_mut().filter_map(|each| Some((Self::of_refusal(each)?, &mut each.origin)));
        let predicted = questions.into_iter().zip(plan.predictions.iter_mut().map(|cause| &mut cause.origin));
        refused.take(Cause::LIMIT).chain(predicted).collect()
    }
}

impl Renderer {
    /// `rendered` is what `request` and `cluster` gave. Without a history, origins have no commit.
    pub fn blame<'a>(
        &'a self,
        request: &'a Request,
        rendered: &'a Rendered,
        history: Option<&'a History>,
        cluster: Option<&'a dyn ClusterReader>,
    ) -> Blame<'a> {
        Blame {
            renderer: self,
            request,
            rendered,
            history,
            cluster,
            definition: None,
            inputs: OnceCell::new(),
            spent: Cell::default(),
        }
    }
}

impl<'a> Blame<'a> {
    /// Looks for values, patches and variables in the `.ksync.yaml` that the Application comes from, too.
    pub fn defined_in(self, path: Option<&'a str>) -> Self {
        Self { definition: path, ..self }
    }

    /// Equal for as long as every file that an origin could lie in stays as it is.
    pub fn files_key(&self) -> Option<String> {
        let job = Job::load(self.request, self.renderer).ok()?;
        let mut key = Key::default();
        job.files().iter().fold(key.add(&job.key), |key, (file, _)| key.add(&file.path).add(&file.id));
        if let Some(file) = self.request.tree.as_ref().and_then(|tree| self.read_definition(tree)) {
            key.add(file.path).add(file.text);
        }
        Some(key.finish())
    }

    /// `None` if the render has no such object, or several, as hooks may.
    pub fn origin(&self, question: &Question) -> Option<GitOrigin> {
        let mut named = self.rendered.manifests.iter().enumerate().filter(|(_, one)| self.is(one, &question.object));
        let (index, manifest) = named.next().filter(|_| named.next().is_none())?;
        let place = question.suspect.place_in(&manifest.object);
        let is_patched = self.request.render.has_post_build() && place.is_exact && !place.pointer.is_empty();
        let found = self.request.tree.as_ref().and_then(|tree| match written::lines(tree, manifest, &place.pointer) {
            Some((lines, value)) if !is_patched || manifest.object.value().pointer(&place.pointer) == Some(&value) => {
                let change = self.last_changes(tree, std::slice::from_ref(&lines)).pop()?;
                Some((lines, change))
            }
            _ if manifest.origin.line.is_some() && !is_patched => None,
            _ => self.made_from(tree, index, &place),
        });
        let (lines, change) = match found {
            Some((lines, _)) if lines.path == definition::SPEC => {
                return Some(GitOrigin { path: lines.path, ..GitOrigin::default() });
            }
            Some(found) => found,
            None => return Some(GitOrigin { path: manifest.origin.path.clone(), ..GitOrigin::default() }),
        };
        let mut origin =
            GitOrigin { line: i32::try_from(*lines.range.start()).ok(), path: lines.path, ..GitOrigin::default() };
        if let Some(commit) = change.commit.filter(|_| !question.was_valid_before) {
            let secrets = self.secrets();
            origin.subject = secrets.redact(&commit.subject).into_owned();
            origin.author = secrets.redact(&commit.author).into_owned();
            origin.commit = Some(commit.id);
        }
        Some(origin)
    }

    fn is(&self, Manifest { object, .. }: &Manifest, wanted: &ResourceRef) -> bool {
        let prefix = object["metadata"]["generateName"].as_str().unwrap_or_default().trim_end_matches(['-', '.']);
        let name = if object.name().is_empty() { prefix } else { object.name() };
        let namespace = if object.namespace().is_empty() { &self.request.namespace } else { object.namespace() };
        name == wanted.name
            && object.group_kind() == GroupKind::from_api_version(&wanted.api_version, &wanted.kind)
            && (wanted.namespace.is_empty() || namespace == wanted.namespace)
    }

    /// The line that Kustomize or Helm made a field from.
    fn made_from(&self, tree: &Tree, index: usize, place: &Place) -> Option<(Lines, LastChange)> {
        let manifest = &self.rendered.manifests[index];
        let value = manifest.object.value().pointer(&place.pointer);
        let value = value.filter(|_| place.is_exact && !place.pointer.is_empty())?;
        let inputs = self.inputs.get_or_init(|| self.read_inputs(tree));
        let key = Sought::Key(place.pointer.clone());
        if place.flaw == Flaw::Key {
            return self.search(tree, manifest, &key, inputs.files.iter());
        }
        let (volatile, mut parts) = (self.rendered.volatile.get(&index), leaves(value, &place.pointer));
        let is_within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
        parts.retain(|leaf| !volatile.into_iter().flatten().any(|pointer| is_within(&leaf.pointer, pointer)));
        self.search(tree, manifest, &Sought::Values(parts), inputs.files.iter()).or_else(|| {
            // The value is computed, or not from git, so this line's commit says nothing about it.
            let template =
                inputs.files.iter().filter(|file| inputs.computes_values && file.path == manifest.origin.path);
            Some((self.search(tree, manifest, &key, template)?.0, LastChange::default()))
        })
    }

    /// Of the lines that are proven to take part, the one that was changed last.
    fn search<'f>(
        &self,
        tree: &Tree,
        manifest: &Manifest,
        sought: &Sought,
        files: impl Iterator<Item = &'f File>,
    ) -> Option<(Lines, LastChange)> {
        let clues = clues::find(files, &manifest.origin.path, sought);
        let lines: Vec<_> =
            clues.iter().map(|clue| Lines { path: clue.file.path.clone(), range: clue.line..=clue.line }).collect();
        let changes = self.last_changes(tree, &lines);
        let mut order: Vec<usize> = (0..clues.len()).collect();
        order.sort_by_key(|index| changes[*index].age);
        let ordered: Vec<_> = order.iter().map(|index| &clues[*index]).collect();
        let proven = order[self.first_proven(tree, manifest, sought, &ordered)?];
        Some((lines[proven].clone(), changes[proven].clone()))
    }

    fn last_changes(&self, tree: &Tree, lines: &[Lines]) -> Vec<LastChange> {
        match self.history.filter(|_| !lines.is_empty()) {
            Some(history) => history.last_changes(tree, lines),
            None => vec![LastChange::default(); lines.len()],
        }
    }

    fn read_inputs(&self, tree: &Tree) -> Inputs {
        let Ok(job) = Job::load(self.request, self.renderer) else { return Inputs::default() };
        let (mut files, mut bytes) = (Vec::from_iter(self.read_definition(tree)), 0);
        for (entry, layer) in job.files() {
            let is_new = files.iter().all(|file| file.path != entry.path);
            let Some(text) = text_to_alter(tree, &entry).filter(|_| is_new) else { continue };
            bytes += text.len();
            if bytes > MAX_BYTES {
                break;
            }
            files.push(File { path: entry.path, text, layer, values: None });
        }
        Inputs { computes_values: job.is_helm() || self.request.render.substitute.is_some(), files }
    }

    /// The file that holds the very settings that are rendered. Without one, the settings stand for themselves.
    fn read_definition(&self, tree: &Tree) -> Option<File> {
        let render = &self.request.render;
        let file = |path: &str, text: String| {
            let (settings, lines) = definition::settings(&text, self.request)?;
            let is_rendered = definition::with_values_of(render, settings) == *render;
            is_rendered.then(|| File { path: path.to_owned(), text, layer: Layer::Settings, values: Some(lines) })
        };
        let in_git = self.definition.and_then(|path| tree.file(path).ok());
        let in_git = in_git.and_then(|entry| file(&entry.path, text_to_alter(tree, &entry)?));
        in_git.or_else(|| file(definition::SPEC, definition::text_of(render).filter(|_| render.has_post_build())?))
    }

    /// A commit's message may quote what it commits.
    fn secrets(&self) -> Redactor {
        let (mut secrets, manifests) = (self.rendered.secrets.clone(), &self.rendered.manifests);
        manifests.iter().for_each(|manifest| secrets.add_secret(&manifest.object));
        manifests.iter().for_each(|manifest| secrets.allow(manifest.object.name()));
        secrets
    }
}

/// An encrypted file cannot be altered without its check sum failing.
fn text_to_alter(tree: &Tree, file: &Entry) -> Option<String> {
    let bytes = tree.read(file).ok().filter(|bytes| bytes.len() <= MAX_FILE_BYTES)?;
    Some(decode_text(&file.path, &bytes).ok()?.into_owned()).filter(|text| !text.contains("ENC[AES256_GCM,"))
}
