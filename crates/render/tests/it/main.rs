//! Rendering with the real Helm, Kustomize and SOPS. Most of what needs a cluster is tested through the controller.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod blame;
mod caching;
mod containment;
mod damage;
mod folders;
mod helm;
mod kustomize;
mod memory;
mod plain;
mod post_build;
mod secret_fields;
mod sops;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use ksync_render::{Limits, Programs, Rendered, Renderer, Request, Result};
use ksync_source::Tree;
use ksync_testkit::programs::{Program, path_of, search_path};
use serde_json::Value;
use tempfile::TempDir;

const CHART: &str = "{apiVersion: v2, name: web, version: 1.0.0}";

fn config_map(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: {value}\n")
}

fn renderer(limits: Limits) -> Renderer {
    let programs = Programs { search_path: Some(search_path(Program::RENDER).unwrap()), ..Programs::default() };
    Renderer::new(&std::env::temp_dir(), programs, limits)
}

fn render(request: &Request) -> Result<Arc<Rendered>> {
    renderer(Limits::default()).render(request, None)
}

fn request(tree: Tree, path: &str) -> Request {
    let application = ("team".to_owned(), "shop".to_owned());
    Request { application, tree: Some(tree), path: path.into(), namespace: "prod".into(), ..Request::default() }
}

/// A working tree.
struct Files(TempDir);

impl Files {
    fn new(files: &[(&str, &str)]) -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        for (path, content) in files {
            this.write(path, content);
        }
        this
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn link(&self, path: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.path().join(path)).unwrap();
        self
    }

    fn request(&self, path: &str) -> Request {
        request(Tree::of_folder(self.path()), path)
    }

    fn render(&self, path: &str) -> Result<Arc<Rendered>> {
        render(&self.request(path))
    }

    /// What a program prints when it is run here. `args` is split at spaces.
    fn run(&self, program: Program, args: &str) -> Vec<u8> {
        let output = Command::new(path_of(program)).args(args.split(' ')).current_dir(self.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    #[track_caller]
    fn assert_same_as(&self, rendered: &Rendered, program: Program, args: &str) {
        let documents = ksync_manifest::read_documents("output", &self.run(program, args)).unwrap();
        let mut theirs: Vec<_> = documents.into_iter().map(|document| document.value).collect();
        let mut ours = objects(rendered);
        theirs.sort_by_key(Value::to_string);
        ours.sort_by_key(Value::to_string);
        assert_eq!(ours, theirs);
    }
}

fn objects(rendered: &Rendered) -> Vec<Value> {
    rendered.manifests.iter().map(|manifest| manifest.object.value().clone()).collect()
}

fn origins(rendered: &Rendered) -> Vec<String> {
    rendered.manifests.iter().map(|manifest| manifest.origin.to_string()).collect()
}

#[track_caller]
fn assert_fails(result: Result<Arc<Rendered>>, words: &str) -> String {
    let message = result.unwrap_err().message;
    assert!(message.contains(words), "{message}");
    message
}

/// `settings` is an Application's `spec.source.render`.
fn with_settings(request: Request, settings: Value) -> Request {
    Request { render: serde_json::from_value(settings).unwrap(), ..request }
}
