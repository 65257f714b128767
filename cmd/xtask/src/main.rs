//! Development commands for ksync.

fn main() {}
