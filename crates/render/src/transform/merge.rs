//! Puts together the renders of an Application's sources.

use std::collections::BTreeMap;

use ksync_api::Render;

use super::check;
use crate::key::Key;
use crate::{Rendered, Result};

/// The origins of each of `additional` get its name. `render` is that of the main source.
pub fn merge<'a>(
    main: &Rendered,
    additional: impl Iterator<Item = (&'a str, &'a Rendered)>,
    (render, namespace): (&Render, &str),
) -> Result<Rendered> {
    fn shifted<T: Clone>(by_index: &BTreeMap<usize, T>, offset: usize) -> impl Iterator<Item = (usize, T)> {
        by_index.iter().map(move |(index, value)| (index + offset, value.clone()))
    }
    // A change to a source that has neither random fields nor a release must not renew those of another.
    let counts = |rendered: &Rendered| !rendered.volatile.is_empty() || rendered.reads_release;
    let (mut all, mut input_keys) = (main.clone(), Vec::from_iter(counts(main).then_some(&main.input_key)));
    for (name, rendered) in additional {
        let offset = all.manifests.len();
        all.manifests.extend(rendered.manifests.iter().cloned());
        all.manifests[offset..].iter_mut().for_each(|manifest| manifest.origin.path.insert_str(0, &format!("{name}:")));
        all.secrets.merge(&rendered.secrets);
        all.notes.extend(rendered.notes.iter().map(|note| format!("{name}: {note}")));
        all.volatile.extend(shifted(&rendered.volatile, offset));
        all.samples.extend(shifted(&rendered.samples, offset));
        all.secret_fields.extend(shifted(&rendered.secret_fields, offset));
        all.lookups.extend(rendered.lookups.iter().cloned());
        all.read.extend(rendered.read.clone());
        all.is_chart |= rendered.is_chart;
        all.reads_release |= rendered.reads_release;
        all.is_large |= rendered.is_large;
        input_keys.extend(counts(rendered).then_some(&rendered.input_key));
    }
    all.input_key = input_keys.into_iter().fold(&mut Key::default(), Key::add).finish();
    check::manifests(&all.manifests, (render, namespace), false).map(|()| all)
}
