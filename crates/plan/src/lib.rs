//! Decides what a sync does, from desired objects, live objects and dry runs.
