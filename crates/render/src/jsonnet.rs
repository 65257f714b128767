//! Runs `jsonnet` on a copy of the files that it imports.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ksync_api::{Failure, Jsonnet, JsonnetVariable, reason};
use ksync_manifest::Manifest;
use ksync_source::{Entry, EntryKind, Tree, join_path, parent_path};
use regex::Regex;
use serde_json::Value;

use crate::build::Tools;
use crate::files::{self, Reader};
use crate::key::Key;
use crate::output::Output;
use crate::programs::{Program, Run, unwritable};
use crate::{Request, Result, at, render_failed};

const MAX_FILES: usize = 20_000;
const STRING: &str = r#"@"(?:[^"]|"")*"|@'(?:[^']|'')*'|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#;

/// Comments, text blocks, strings and words: all that tells an import from the word "import" in a text.
static TOKENS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let text_block = r"\|\|\|-?[ \t\r]*\n.*?\n[ \t]*\|\|\|";
    Regex::new(&format!(r"(?s)(?<comment>//[^\n]*|#[^\n]*|/\*.*?\*/)|{text_block}|{STRING}|[A-Za-z0-9_]+")).ok()
});

pub(crate) struct Inputs {
    settings: Jsonnet,
    programs: Vec<String>,
    /// By the path under which each is imported, which may lead through a link.
    files: BTreeMap<String, Entry>,
}

impl Inputs {
    /// Imports cannot be computed, so the text of a file shows all that it may read.
    pub(crate) fn find(request: &Request, tree: &Tree, programs: Vec<String>) -> Result<Self> {
        let mut settings = request.render.jsonnet.clone().unwrap_or_default();
        for library in &mut settings.libs {
            *library = join_path("", library.trim_start_matches('/'));
            let missing = || {
                Failure::new(
                    reason::PATH_NOT_FOUND,
                    format!("there is no {library}. Paths are relative to the repository's root"),
                )
            };
            tree.find(library)
                .and_then(|found| found.ok_or_else(missing))
                .map_err(|failure| at("render.jsonnet.libs", failure))?;
        }
        let mut inputs = Self { settings, programs, files: BTreeMap::new() };
        let mut pending = Vec::new();
        for program in &inputs.programs {
            pending.push((program.clone(), tree.file(program)?, true));
        }
        for variable in inputs.settings.ext_vars.iter().chain(&inputs.settings.tlas).filter(|variable| variable.code) {
            pending.extend(inputs.imports(tree, &format!("the variable {}", variable.name), "", &variable.value)?);
        }
        let mut scanned = std::collections::HashSet::new();
        while let Some((path, file, is_code)) = pending.pop() {
            if is_code && scanned.insert(path.clone()) {
                pending.extend(inputs.imports(
                    tree,
                    &path,
                    parent_path(&path),
                    &String::from_utf8_lossy(&tree.read(&file)?),
                )?);
            }
            inputs.files.insert(path, file);
            if inputs.files.len() > MAX_FILES {
                return Err(render_failed(format!(
                    "the Jsonnet imports more than {MAX_FILES} files. Split the Application"
                )));
            }
        }
        Ok(inputs)
    }

    /// Each with whether it is imported as code. One that does not exist is left out, since it may never be evaluated.
    fn imports(&self, tree: &Tree, name: &str, folder: &str, code: &str) -> Result<Vec<(String, Entry, bool)>> {
        let mut found = Vec::new();
        for (offset, keyword, literal) in import_literals(code) {
            let place = || format!("{name}:{}", code[..offset].matches('\n').count() + 1);
            let written = literal
                .trim_start_matches('@')
                .strip_prefix(['"', '\''])
                .and_then(|rest| rest.strip_suffix(['"', '\'']));
            let written = written.filter(|path| !path.contains(['\\', '"', '\'']));
            let written = written
                .ok_or_else(|| render_failed(format!("{}: write the path of an import as a plain string", place())))?;
            for (index, start) in [folder].into_iter().chain(self.settings.libs.iter().map(String::as_str)).enumerate()
            {
                let path = join_path(start, written);
                match tree.find(&path) {
                    Ok(Some(file)) if file.kind == EntryKind::File => found.push((path, file, keyword == "import")),
                    Err(failure) if index == 0 || failure.reason != reason::PATH_REFUSED => {
                        return Err(at(&place(), failure));
                    }
                    _ => continue,
                }
                break;
            }
        }
        Ok(found)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Entry> {
        self.files.values()
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        key.add(serde_json::json!([self.settings, self.programs]).to_string());
        self.files.iter().fold(key, |key, (path, file)| key.add(path).add(&file.id));
    }

    pub(crate) fn build(&self, tree: &Tree, Tools { runner, budget, .. }: Tools<'_>) -> Result<Vec<Manifest>> {
        let (scratch, mut reader, mut output) = (runner.scratch(false)?, Reader::new(budget), Output::new(&[], budget));
        for (path, file) in &self.files {
            budget.briefly(|| scratch.write(path, &reader.read(tree, file)?).map_err(unwritable))?;
        }
        // The program lets the last folder win.
        let mut arguments: Vec<_> =
            self.settings.libs.iter().rev().flat_map(|path| ["-J".to_owned(), format!("./{path}")]).collect();
        for (flag, variables) in [("ext", &self.settings.ext_vars), ("tla", &self.settings.tlas)] {
            for JsonnetVariable { name, value, code } in variables {
                arguments
                    .extend([format!("--{flag}-{}", if *code { "code" } else { "str" }), format!("{name}={value}")]);
            }
        }
        for path in &self.programs {
            let arguments = [&arguments[..], &[format!("./{path}")]].concat();
            let run =
                Run { program: Program::Jsonnet, arguments, input: &[], scratch: &scratch, writable: None, port: None };
            let printed = runner.run(&run).map_err(|failure| {
                let message = failure.message.replace("\t./", " ").replace(" ./", " ");
                let place = if message.contains(path) { String::new() } else { format!("{path}: ") };
                Failure { message: place + &message.split_whitespace().collect::<Vec<_>>().join(" "), ..failure }
            })?;
            let objects = budget.briefly(|| objects_in(path, &printed, budget))?;
            output
                .read(path, objects.as_bytes(), |_| path.clone())
                .map_err(|error| render_failed(format!("{path}: in its result, {}", error.message)))?;
        }
        Ok(output.manifests)
    }
}

/// The offset, the keyword and the string of each import.
fn import_literals(code: &str) -> Vec<(usize, &str, &str)> {
    let tokens =
        TOKENS.iter().flat_map(|tokens| tokens.captures_iter(code)).filter(|token| token.name("comment").is_none());
    let tokens: Vec<_> = tokens.filter_map(|token| token.get(0)).collect();
    let imports = tokens.windows(2).filter(|pair| matches!(pair[0].as_str(), "import" | "importstr" | "importbin"));
    imports.map(|pair| (pair[0].start(), pair[0].as_str(), pair[1].as_str())).collect()
}

/// As YAML documents. Objects may be nested in lists and maps to any depth, as Tanka allows.
fn objects_in(path: &str, printed: &[u8], budget: &ksync_manifest::Budget) -> Result<String> {
    files::take(budget, path, printed.len())?;
    let documents = ksync_manifest::read_documents_within(path, printed, budget);
    let documents = documents.map_err(|error| render_failed(format!("{path}: in its result, {}", error.message)))?;
    let (mut pending, mut text) =
        (Vec::from_iter(documents.iter().map(|document| (String::new(), &document.value))), String::new());
    while let Some((field, value)) = pending.pop() {
        match value {
            Value::Null => {}
            Value::Object(entries) if entries.contains_key("kind") || entries.contains_key("apiVersion") => {
                text.extend(["---\n", &crate::helm::yaml_safe_json(value), "\n"]);
            }
            Value::Object(entries) => {
                pending.extend(entries.iter().rev().map(|(key, entry)| (format!("{field}.{key}"), entry)))
            }
            Value::Array(items) => {
                pending.extend(items.iter().enumerate().rev().map(|(at, item)| (format!("{field}[{at}]"), item)))
            }
            _ => {
                let advice = "Return objects, or lists or maps of them, and name a library .libsonnet";
                return Err(Failure::new(
                    reason::INVALID_MANIFEST,
                    format!("{path}: its result{field} is in no Kubernetes object. {advice}"),
                ));
            }
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_imports_are_found() {
        let code = "// import 'a'\nlocal s = \"import 'b' \\\" #\"; local t = |||\n  import 'c'\n|||;\n\
                    [import /* 'x' */ 'd', importstr\n@\"e\", reimport 'f']";
        let found: Vec<_> = import_literals(code).into_iter().map(|(_, keyword, literal)| (keyword, literal)).collect();
        assert_eq!(found, [("import", "'d'"), ("importstr", "@\"e\"")]);
    }
}
