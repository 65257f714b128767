//! Untyped Kubernetes objects: identity, origin, YAML reading and redaction.
