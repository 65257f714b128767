//! That the manual's commands run, its examples are valid, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use ksync_manifest::read_documents;

use crate::support::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The Markdown files at the root, and at any depth under `docs`.
fn pages() -> Vec<(PathBuf, String)> {
    let (mut folders, mut pages) = (vec![PathBuf::from(ROOT)], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() && path.starts_with(Path::new(ROOT).join("docs")) {
                folders.push(path);
            } else if path.extension().is_some_and(|ending| ending == "md") {
                pages.push((path.clone(), fs::read_to_string(path).unwrap()));
            }
        }
    }
    pages
}

/// The text between code fences, or else all the rest.
fn parts(page: &str, fenced: bool) -> impl Iterator<Item = &str> {
    page.split("```").skip(usize::from(fenced)).step_by(2)
}

#[test]
fn the_quick_start_deploys_changes_and_rolls_back() {
    let f = Fixture::without_controller("quick-start");
    f.restart_controller(&format!("--leader-elect -n {}", f.ns));
    let push = |value| f.commit("Set a value", &[("apps/payments/all.yaml", &config_map("settings", value))]);
    f.wait_fetched(&push("1"));
    // It has the name that the quick start's gets, and the quick start makes its own.
    f.ns.delete("repository/repo");
    let page = fs::read_to_string(format!("{ROOT}/docs/guides/quick-start.md")).unwrap();
    let mut values = Vec::new();
    // The first step builds an image and installs it, which the tests of the installation do.
    for section in page.split("\n## ").skip(2) {
        if section.contains("Push a commit") {
            push("2");
        }
        for line in section.lines().filter_map(|line| line.strip_prefix("$ ")) {
            let command = line.split(" #").next().unwrap().strip_prefix("ksync ").expect("only ksync is run");
            let command = command.replace(" -n shop", "").replace("https://git.example.com/platform.git", &f.git.url());
            match command.split(' ').next().unwrap() {
                "create" | "doctor" => f.ksync(&format!("{command} --shard {}", f.ns)),
                "sync" | "rollback" => {
                    let terminal = f.on_terminal("admin", &command);
                    terminal.wait_for("? [y/N]");
                    terminal.answer("y")
                }
                _ => f.ksync(&command),
            }
            .ok();
        }
        values.push(f.value("settings"));
    }
    assert_eq!(values, ["1", "2", "1"]);
}

/// The whole objects that an example stands for.
fn objects_of(example: Value) -> Vec<Value> {
    let own = |kind: &str, spec: Value| json!({"apiVersion": ksync_api::API_VERSION, "kind": kind, "metadata": {"name": "example"}, "spec": spec});
    let application = own("Application", json!({"source": {"repositoryRef": {"name": "example"}}}));
    let has = |pointer| example.pointer(pointer).is_some();
    let base = match example["applications"].as_array() {
        Some(list) => return list.iter().cloned().flat_map(objects_of).collect(),
        None if has("/kind") => json!({}),
        None if has("/spec/git") || has("/spec/webhook") => {
            own("Repository", json!({"git": {"url": "https://example.com/a"}}))
        }
        None if has("/spec") => application,
        None if has("/metadata") => json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "example"}}),
        // A kustomization is not for the server.
        None if has("/resources") => return Vec::new(),
        None => panic!("begin this example with apiVersion, spec or metadata: {example}"),
    };
    vec![serde_saphyr::from_str(&patched(&base.to_string(), example)).unwrap()]
}

#[test]
fn the_server_accepts_every_example() {
    let f = Fixture::without_controller("examples");
    let (folder, mut count) = (tempfile::tempdir().unwrap(), 0);
    for (path, page) in pages() {
        let name = path.file_stem().unwrap().to_str().unwrap();
        for example in parts(&page, true).filter_map(|block| block.strip_prefix("yaml\n")) {
            let documents = read_documents(name, example.as_bytes()).unwrap();
            for mut object in documents.into_iter().flat_map(|document| objects_of(document.value)) {
                count += 1;
                object["metadata"]["namespace"] = f.ns.name().into();
                fs::write(folder.path().join(format!("{name}-{count}.json")), object.to_string()).unwrap();
            }
        }
    }
    let run = f.kubectl(&format!("create --dry-run=server --validate=strict -f {}", folder.path().display())).ok();
    assert!(count > 10 && run.stdout.lines().count() == count, "{count} examples were found");
}

/// As GitHub makes them of headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = parts(page, false).flat_map(str::lines).filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_in_the_index() {
    let index = fs::read_to_string(format!("{ROOT}/docs/README.md")).unwrap();
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let name = path.strip_prefix(ROOT).unwrap().display().to_string();
        if name.strip_prefix("docs/").is_some_and(|page| page != "README.md" && !index.contains(&format!("({page})"))) {
            broken.push(format!("docs/README.md lacks {name}"));
        }
        let links =
            parts(&page, false).flat_map(|text| text.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|own| own == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
