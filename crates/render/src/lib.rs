//! Turns a file tree into objects with YAML, Kustomize or Helm.
