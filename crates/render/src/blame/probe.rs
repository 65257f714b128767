//! Proves that a line sets a field: with a word of that line altered, the renderer's output is altered there too.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ksync_manifest::{Manifest, Object};
use ksync_source::Tree;

use super::clues::{Clue, Sought};
use super::field::{last_key, text_of};
use super::{Blame, definition};
use crate::cluster::Recorder;
use crate::load::Job;
use crate::{Rendered, build, transform};

/// For one search.
const MAX_RENDERS: usize = 24;
/// For all searches of one [`Blame`], not counting the wait for a turn.
const MAX_TIME: Duration = Duration::from_secs(20);

enum Effect {
    None,
    /// The altered word has arrived in the field.
    Arrived,
    /// The field has changed in another way, or the render has failed.
    Other,
}

impl Blame<'_> {
    /// The index of the first clue that is proven. Those without any effect are ruled out many at a time.
    pub(super) fn first_proven(
        &self,
        tree: &Tree,
        of: &Manifest,
        sought: &Sought,
        clues: &[&Clue<'_>],
    ) -> Option<usize> {
        let (mut first, mut count) = (0, 1);
        for _ in 0..MAX_RENDERS {
            let group = &clues[first..clues.len().min(first + count)];
            if group.is_empty() || self.spent.get() > MAX_TIME {
                break;
            }
            let altered = self.render_altered(tree, group).and_then(|manifests| self.counterpart(of, manifests));
            match (altered.map_or(Effect::Other, |altered| effect(sought, group[0], &altered)), group.len()) {
                (Effect::None, size) => (first, count) = (first + size, count * 2),
                (Effect::Arrived, 1) => return Some(first),
                (_, 1) => (first, count) = (first + 1, 1),
                (_, size) => count = size / 2,
            }
        }
        None
    }

    fn render_altered(&self, tree: &Tree, clues: &[&Clue<'_>]) -> Option<Vec<Manifest>> {
        let (mut clues, mut files) = (clues.to_vec(), BTreeMap::new());
        clues.sort_by_key(|clue| clue.bytes.start);
        for clue in clues.iter().rev() {
            let text = files.entry(clue.file.path.clone()).or_insert_with(|| clue.file.text.clone());
            text.replace_range(clue.bytes.clone(), &clue.altered);
        }
        let mut request = self.request.clone();
        if let Some(clue) = clues.iter().find(|clue| clue.file.values.is_some()) {
            request.render =
                definition::with_values_of(&request.render, definition::settings(&files[&clue.file.path], &request)?.0);
        }
        request.tree = Some(tree.edited(files));
        let (job, cluster) = (Job::load(&request, self.renderer).ok()?, Recorder::new(self.cluster));
        self.renderer.with_slot(&job, || {
            let (started, mut rendered) = (Instant::now(), Rendered::default());
            let built = build::build(self.renderer, &job, &cluster, &mut rendered);
            let outcome = built.and_then(|builder| transform::settle(&job, &builder, &mut rendered));
            self.spent.set(self.spent.get() + started.elapsed());
            outcome.ok().map(|()| rendered.manifests)
        })
    }

    /// What has become of `original`, whose name or kind may have been altered too.
    fn counterpart(&self, original: &Manifest, mut altered: Vec<Manifest>) -> Option<Object> {
        altered.retain(|other| other.origin == original.origin);
        altered.retain(|Manifest { object, .. }| {
            object.kind() == original.object.kind() || object.name() == original.object.name()
        });
        let same = altered.iter().position(|other| other.object.id() == original.object.id());
        let is_new = |other: &Manifest| self.rendered.manifests.iter().all(|old| old.object.id() != other.object.id());
        let mut renamed = (0..altered.len()).filter(|index| is_new(&altered[*index]));
        let index = same.or_else(|| renamed.next().filter(|_| renamed.next().is_none()))?;
        Some(altered.swap_remove(index).object)
    }
}

fn effect(sought: &Sought, clue: &Clue<'_>, altered: &Object) -> Effect {
    match sought {
        Sought::Values(leaves) => {
            let now = |pointer: &str| altered.value().pointer(pointer).map(text_of).unwrap_or_default();
            let texts = leaves.iter().map(|leaf| (&leaf.text, now(&leaf.pointer)));
            let changed: Vec<_> = texts.filter(|(before, now)| *before != now).collect();
            let has_arrived = |(before, now): &(&String, String)| {
                before.contains(clue.word())
                    && now.matches(&clue.altered).count() > before.matches(&clue.altered).count()
            };
            match changed.iter().any(has_arrived) {
                true => Effect::Arrived,
                false if changed.is_empty() => Effect::None,
                false => Effect::Other,
            }
        }
        Sought::Key(pointer) => {
            let holder = altered.value().pointer(pointer.rsplit_once('/').map_or("", |(holder, _)| holder));
            let has = |key: &str| holder.is_some_and(|holder| holder.get(key).is_some());
            match (has(&clue.altered), has(&last_key(pointer))) {
                (true, _) => Effect::Arrived,
                (false, true) => Effect::None,
                (false, false) => Effect::Other,
            }
        }
    }
}
