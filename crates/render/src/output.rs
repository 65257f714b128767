//! Reads the objects that Helm or Kustomize has printed.

use std::collections::HashMap;

use ksync_manifest::{Budget, Manifest, Object, ObjectId, Origin, ReadError, each_document, manifests_of};
use serde_json::Value;

pub(crate) struct Output<'a> {
    pub(crate) manifests: Vec<Manifest>,
    earlier: HashMap<ObjectId, &'a Object>,
    budget: &'a Budget,
}

impl<'a> Output<'a> {
    /// An object that equals one of `like` shares its memory, so a repeated run costs only what differs.
    pub(crate) fn new(like: &'a [Manifest], budget: &'a Budget) -> Self {
        let earlier = like.iter().map(|Manifest { object, .. }| (object.id(), object)).collect();
        Self { manifests: Vec::new(), earlier, budget }
    }

    /// An error has the path that `origin_of` gives for its document, or else `path`.
    pub(crate) fn read(
        &mut self,
        path: &str,
        text: &[u8],
        origin_of: impl Fn(&mut Value) -> String,
    ) -> Result<(), ReadError> {
        each_document(path, text, self.budget, |mut document| {
            let origin = Origin { path: origin_of(&mut document.value), line: None };
            let (value_bytes, layout_bytes) = (document.value_bytes(), document.layout_bytes());
            let mut is_shared = true;
            for Manifest { object, .. } in manifests_of(&origin.path, document)? {
                let same = self.earlier.get(&object.id()).copied().filter(|earlier| **earlier == object);
                is_shared &= same.is_some();
                self.manifests.push(Manifest { object: same.cloned().unwrap_or(object), origin: origin.clone() });
            }
            self.budget.give_back(layout_bytes + if is_shared { value_bytes } else { 0 });
            Ok(())
        })
    }
}
