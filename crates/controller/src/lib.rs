//! The reconcilers for Repositories and Applications.
