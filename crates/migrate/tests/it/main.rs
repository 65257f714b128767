//! Conversions from text to objects and notes. The tests of `ksync` show that a cluster takes the objects.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod accounting;
mod argo;
mod flux;

use ksync_migrate::{Migration, Options, Severity};
use serde_json::Value;

const ARGO: &str = include_str!("../../../../testdata/migration/argo.yaml");
const FLUX: &str = include_str!("../../../../testdata/migration/flux.yaml");

fn migrate(text: &str) -> Migration {
    migrate_with(text, &Options::default())
}

fn migrate_with(text: &str, options: &Options) -> Migration {
    ksync_migrate::migrate(&[("in.yaml".to_owned(), text.into())], options).unwrap()
}

fn yaml(text: &str) -> Value {
    ksync_manifest::read_documents("", text.as_bytes()).unwrap().remove(0).value
}

/// The object given as `Kind namespace/name`.
#[track_caller]
fn object<'a>(migration: &'a Migration, title: &str) -> &'a Value {
    let found =
        migration.objects.iter().find(|own| format!("{} {}/{}", own.kind(), own.namespace(), own.name()) == title);
    found.unwrap_or_else(|| panic!("no {title} in {:?}", migration.objects)).value()
}

/// The notes on one input as `LINE FIELD`, with `!` after those to act on, and `!!` after essential losses.
fn notes(migration: &Migration, input: usize) -> Vec<String> {
    let mark = |severity| match severity {
        Severity::Essential => "!!",
        Severity::ActionNeeded => "!",
        Severity::Info => "",
    };
    migration.reports[input]
        .notes
        .iter()
        .map(|note| format!("{} {}{}", note.line, note.field, mark(note.severity)))
        .collect()
}
