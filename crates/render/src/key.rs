//! A hash of several parts.

use sha2::{Digest, Sha256};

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
}
