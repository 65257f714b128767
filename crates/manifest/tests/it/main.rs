//! Reading YAML, with kubectl as the judge.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod files;
mod kubectl;

use ksync_manifest::{Manifest, ReadError, manifests_of, read_documents};
use proptest::test_runner::{Config, RngSeed};

fn manifests(bytes: impl AsRef<[u8]>) -> Result<Vec<Manifest>, ReadError> {
    let mut manifests = Vec::new();
    for document in read_documents("app.yaml", bytes.as_ref())? {
        manifests.extend(manifests_of("app.yaml", document)?);
    }
    Ok(manifests)
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another run.
fn seeded(cases: u32) -> Config {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    proptest::test_runner::contextualize_config(config)
}
