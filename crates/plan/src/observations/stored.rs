//! An object that is kept packed between reconciles, and parsed when it is first needed.

use std::sync::OnceLock;

use ksync_manifest::{Object, Packed};

pub(super) struct Stored {
    packed: Option<Packed>,
    parsed: OnceLock<Object>,
}

impl Stored {
    pub(super) fn new(object: Object) -> Self {
        Self { packed: None, parsed: object.into() }
    }

    pub(super) fn get(&self) -> &Object {
        self.parsed.get_or_init(|| self.packed.as_ref().map(Packed::unpack).unwrap_or_default())
    }

    pub(super) fn compact(&mut self) {
        if let Some(object) = self.parsed.take() {
            self.packed.get_or_insert_with(|| Packed::of(&object));
        }
    }
}
