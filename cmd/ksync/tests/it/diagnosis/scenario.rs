//! The scenario files. `testdata/diagnosis/README.md` describes them.

use std::fs;
use std::path::Path;

use ksync_api::Cause;

#[derive(Clone)]
pub(super) struct Scenario {
    pub(super) name: String,
    pub(super) is_repaired: bool,
    pub(super) text: String,
}

/// Each broken manifest, and its twin.
pub(super) fn all() -> Vec<Scenario> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/diagnosis");
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    paths.sort();
    let pair = |path: &std::path::PathBuf| {
        let (name, text) =
            (path.file_stem().unwrap().to_string_lossy().into_owned(), fs::read_to_string(path).unwrap());
        let kept = text.lines().filter(|line| !line.ends_with("#-"));
        let repaired: String = kept.flat_map(|line| [line.strip_prefix("#+ ").unwrap_or(line), "\n"]).collect();
        assert_ne!(repaired, text, "{name} has no repair");
        [
            Scenario { name: name.clone(), is_repaired: false, text },
            Scenario { name, is_repaired: true, text: repaired },
        ]
    };
    paths.iter().flat_map(pair).collect()
}

impl Scenario {
    pub(super) fn headers(&self, key: &str) -> impl Iterator<Item = &str> {
        let prefix = format!("# {key}: ");
        self.text.lines().filter_map(move |line| line.strip_prefix(&prefix))
    }

    pub(super) fn reason(&self) -> &str {
        self.headers("expect").next().and_then(|line| line.split(' ').next()).expect("a scenario expects a reason")
    }

    pub(super) fn has_kind(&self, kinds: &[&str]) -> bool {
        let mut own = self.text.lines().filter_map(|line| line.strip_prefix("kind: "));
        own.any(|kind| kinds.contains(&kind.trim_end_matches(" #-")))
    }

    pub(super) fn in_namespace(&self, namespace: &str) -> Self {
        Self { text: self.text.replace("$NS", namespace), ..self.clone() }
    }

    pub(super) fn has_root_of(&self, cause: &Cause) -> bool {
        let root = format!("{} {}", cause.reason, cause.resource);
        self.headers("expect").all(|line| line.strip_suffix('*').map_or(root == line, |start| root.starts_with(start)))
    }

    pub(super) fn is_answered_by(&self, cause: &Cause) -> bool {
        let kinds: Vec<&str> = cause.chain.iter().map(|link| &*link.kind).collect();
        self.has_root_of(cause)
            && self.headers("says").all(|text| cause.message.contains(text) || cause.hint.contains(text))
            && self.headers("field").all(|field| cause.field == field)
            && self.headers("chain").all(|chain| kinds.join(" ") == chain)
            && cause.chain.last() == Some(&cause.resource)
            && !cause.hint.is_empty()
    }
}
