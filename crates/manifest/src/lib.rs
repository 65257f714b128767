//! Untyped Kubernetes objects: identity, origin, YAML reading and redaction.
//!
//! Objects stay JSON from the file to the API server, because typed structs add and drop fields.

mod budget;
mod escape;
mod fingerprint;
mod id;
mod image;
mod merge_patch;
mod object;
mod origin;
mod packed;
pub mod quantity;
mod read;
mod redact;
mod scope;
mod spellings;
mod yaml;

pub use budget::{Budget, OverBudget, Turns};
pub use escape::escape_json;
pub use fingerprint::{fingerprint, settings_of};
pub use id::{GroupKind, ObjectId};
pub use image::ImageRef;
pub use merge_patch::with_patch;
pub use object::Object;
pub use origin::{Manifest, Origin};
pub use packed::Packed;
pub use read::{is_clearly_not_a_manifest, manifests_of, manifests_with_pointers, pointer_step};
pub use redact::{REDACTED, Redactor};
pub use scope::{ClusterId, Interest, Selector};
pub use yaml::{
    Document, Layout, ReadError, decode_text, each_document, read_documents, read_documents_within, read_subtree,
};
