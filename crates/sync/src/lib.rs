//! The steps of a sync that talk to the cluster.
