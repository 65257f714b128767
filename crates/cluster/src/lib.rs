//! The Kubernetes API server, as one identity.
