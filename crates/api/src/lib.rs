//! The custom resources of ksync, with their label keys and reasons.
