//! The reconcilers for Repositories and Applications.

mod sources;
