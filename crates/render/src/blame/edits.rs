//! Edits the files so that they render what the cluster has. Each edit is a guess, which another render must prove.

use std::collections::BTreeMap;

use ksync_api::ResourceRef;
use ksync_manifest::{Manifest, Object};
use ksync_source::Tree;
use serde_json::{Value, json};

use super::field::{Suspect, last_key, leaves, resolve};
use super::line_edits::Lines;
use super::{Blame, Question};
use crate::{ClusterReader, Rendered, Renderer, Request};

/// A field of a managed object, with the live object that holds its value.
#[derive(Clone)]
pub struct LiveValue {
    pub object: ResourceRef,
    pub field: String,
    pub live: Object,
}

#[derive(Default)]
pub struct Edits {
    /// By path, the text before and after.
    pub files: BTreeMap<String, (String, String)>,
    /// The values that no edit brings in, each with why.
    pub rest: Vec<(LiveValue, &'static str)>,
}

const NO_LINE: &str = "no line in git is known to set it";

impl Renderer {
    pub fn edits(
        &self,
        request: &Request,
        cluster: Option<&dyn ClusterReader>,
        values: &[LiveValue],
    ) -> crate::Result<Edits> {
        let mut edits = Edits::default();
        for value in values {
            let files = edits.files.iter().map(|(path, (_, after))| (path.clone(), after.clone())).collect();
            let request = Request { tree: request.tree.as_ref().map(|tree| tree.edited(files)), ..request.clone() };
            let rendered = self.render(&request, cluster)?;
            match self.blame(&request, &rendered, None, cluster).edit(value) {
                Ok(Some((path, before, after))) => edits.files.entry(path).or_insert((before, String::new())).1 = after,
                Ok(None) => {}
                Err(why) => edits.rest.push((value.clone(), why)),
            }
        }
        Ok(edits)
    }
}

fn at<'a>(object: &'a Object, field: &str) -> Option<&'a Value> {
    let (pointer, is_exact) = resolve(object.value(), field);
    object.value().pointer(&pointer).filter(|_| is_exact)
}

impl Blame<'_> {
    /// The file, with its text before and after. `None` if the files have the value already.
    fn edit(&self, value: &LiveValue) -> Result<Option<(String, String, String)>, &'static str> {
        let (tree, manifest) = self.request.tree.as_ref().zip(self.find(self.rendered, value)).ok_or(NO_LINE)?;
        let (old, new) = (at(&manifest.object, &value.field), at(&value.live, &value.field));
        if old == new {
            return Ok(None);
        }
        let mut items = value.field.match_indices("].").map(|(end, _)| &value.field[..=end]);
        if items.any(|item| at(&value.live, item).is_none()) {
            return Err("its list item has been removed");
        }
        let (anchor, missing) = match old {
            Some(_) => (value.field.clone(), None),
            None => {
                insertion(&manifest.object, value).map(|(anchor, missing)| (anchor, Some(missing))).ok_or(NO_LINE)?
            }
        };
        let question =
            Question { object: value.object.clone(), suspect: Suspect::field(&anchor), was_valid_before: false };
        let origin = self.origin(&question).ok_or(NO_LINE)?;
        let line = origin.line.and_then(|line| usize::try_from(line - 1).ok()).ok_or(NO_LINE)?;
        let file = tree.file(&origin.path).map_err(|_| NO_LINE)?;
        let before =
            tree.read(&file).ok().and_then(|bytes| String::from_utf8(bytes).ok()).ok_or("its file is not in UTF-8")?;
        let lines = Lines::new(&before, line).ok_or(NO_LINE)?;
        let guesses = match (old, new, &missing) {
            (Some(old), Some(new), _) => lines.with_value(old, new),
            (_, _, Some(missing)) => lines.with_sibling(missing),
            _ => lines.without_field(),
        };
        let proven = guesses.into_iter().find(|after| self.is_proven(tree, (&file.path, after), value));
        let after = proven.ok_or("no edit of its line gives this value and leaves the rest as it is")?;
        Ok(Some((file.path, before, after)))
    }

    fn find<'r>(&self, rendered: &'r Rendered, value: &LiveValue) -> Option<&'r Manifest> {
        rendered.manifests.iter().find(|manifest| self.is(manifest, &value.object))
    }

    fn is_proven(&self, tree: &Tree, (path, text): (&str, &str), value: &LiveValue) -> bool {
        let request =
            Request { tree: Some(tree.edited([(path.to_owned(), text.to_owned())].into())), ..self.request.clone() };
        let Ok(rendered) = self.renderer.render(&request, self.cluster) else { return false };
        let Some((before, after)) = self.find(self.rendered, value).zip(self.find(&rendered, value)) else {
            return false;
        };
        // An edit may add or change values, but only the field itself may go.
        let count = |manifest: &Manifest| {
            let own = at(&manifest.object, &value.field).map_or(0, |own| leaves(own, "").len());
            leaves(manifest.object.value(), "").len() - own
        };
        at(&after.object, &value.field) == at(&value.live, &value.field)
            && count(after) >= count(before)
            && rendered.manifests.len() == self.rendered.manifests.len()
    }
}

/// For a field that `manifest` lacks: a field beside the place for it, and what to write there.
fn insertion(manifest: &Object, value: &LiveValue) -> Option<(String, Value)> {
    let mut prefixes = value.field.rmatch_indices(['.', '[']).map(|(end, _)| &value.field[..end]);
    let (parent, holder) =
        prefixes.find_map(|prefix| Some((prefix, at(manifest, prefix).filter(|one| !one.is_null())?)))?;
    let (outer, _) = resolve(value.live.value(), parent);
    let (mut pointer, _) = resolve(value.live.value(), &value.field);
    let mut missing = value.live.value().pointer(&pointer)?.clone();
    while pointer.len() > outer.len() {
        let key = last_key(&pointer);
        pointer.truncate(pointer.rfind('/')?);
        missing =
            if value.live.value().pointer(&pointer)?.is_array() { json!([missing]) } else { json!({key: missing}) };
    }
    let (place, beside) = match holder.as_array() {
        Some(items) => (format!("{parent}[{}]", items.len().checked_sub(1)?), items.last()?),
        None => (parent.to_owned(), holder),
    };
    let is_scalar = |(key, inner): &(&String, &Value)| !inner.is_object() && !inner.is_array() && !key.contains(']');
    let (key, _) = beside.as_object()?.iter().filter(is_scalar).max_by_key(|(key, _)| *key == "name")?;
    Some((format!("{place}[{key}]"), missing))
}
