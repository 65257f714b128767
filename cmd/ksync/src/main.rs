//! A GitOps engine for Kubernetes that explains its own failures.

fn main() {}
