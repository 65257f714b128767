//! Damaged files, for the readers that run before any program does.

use std::sync::LazyLock;

use ksync_render::{Limits, Programs, Renderer, Request};
use ksync_source::SecretEntries;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, contextualize_config};

use crate::sops::{SECRET, Vault};
use crate::{Files, objects};

const KUSTOMIZATION: &str = "resources: [a.yaml, ./a.yaml]
secretGenerator: [{name: a, envs: [a.env], files: [k=a.bin], literals: [a=b]}]
transformers: ['{apiVersion: builtin, kind: PatchTransformer, path: a.yaml}']
";

/// The files, and the key for those that are encrypted.
type Originals = ([(&'static str, Vec<u8>); 4], Option<SecretEntries>);

static ORIGINALS: LazyLock<Originals> = LazyLock::new(|| {
    let files = [("a.yaml", SECRET), ("a.env", "A=1\n"), ("a.bin", "bytes"), ("kustomization.yaml", KUSTOMIZATION)];
    let vault = Vault::new(&files);
    vault.encrypt("a.yaml").encrypt("a.env").encrypt("a.bin");
    let read = |(name, _)| (name, std::fs::read(vault.files.path().join(name)).unwrap());
    (files.map(read), vault.request("").decryption)
});

proptest! {
    #![proptest_config(contextualize_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }))]

    #[test]
    fn no_damage_causes_a_panic_or_changes_a_secret(
        damaged in 0..4usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12usize, "[-:,=\\[\\]{}/.@#é\n a0]{0,3}"), 1..3),
    ) {
        let (files, (originals, decryption)) = (Files::new(&[]), &*ORIGINALS);
        for (index, (name, content)) in originals.iter().enumerate() {
            let mut content = content.clone();
            for (place, length, replacement) in edits.iter().filter(|_| index == damaged) {
                let start = place.index(content.len());
                content.splice(start..content.len().min(start + length), replacement.bytes());
            }
            files.write(name, content);
        }
        let renderer = Renderer::new(&std::env::temp_dir(), Programs { search_path: Some("".into()), ..Programs::default() }, Limits::default());
        let render = |path| renderer.render(&Request { decryption: decryption.clone(), ..files.request(path) }, None);
        prop_assert!(render("").is_err(), "there is no Kustomize to run");
        if let Ok(rendered) = render("a.yaml") {
            let secrets: Vec<_> = objects(&rendered).iter().map(|object| object["stringData"]["z"].clone()).collect();
            prop_assert_eq!(secrets, ["hunter22"]);
        }
    }
}
