//! Untyped Kubernetes objects: identity, origin, YAML reading and redaction.
//!
//! Objects stay JSON from the file to the API server, because typed structs add and drop fields.

mod id;
mod object;
mod origin;
mod redact;

pub use id::{GroupKind, ObjectId};
pub use object::Object;
pub use origin::{Manifest, Origin};
pub use redact::{REDACTED, Redactor};
