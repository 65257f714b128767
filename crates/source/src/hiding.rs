//! A tree without the files that patterns hide, or with one file replaced.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use parking_lot::Mutex;

use crate::Result;
use crate::disk::name_for;
use crate::tree::{Entry, EntryKind, Listing, Store, Tree, join_path, parent_path};

/// Patterns in the format of `.gitignore`. As in Flux, the last one that matches a file or one of its folders decides.
#[derive(Default)]
pub struct Hiding {
    /// They lose against those of the files.
    pub first: String,
    /// The name of the files that hold patterns for their folder.
    pub file: Option<&'static str>,
    pub last: String,
    /// If there are any, the files outside these folders are hidden, whatever the patterns say.
    pub only: Vec<String>,
    /// A path, and the content that it is to have.
    pub replaced: Option<(String, Vec<u8>)>,
}

#[derive(Clone)]
struct Rule {
    /// From the root.
    pattern: Pattern,
    only_folders: bool,
    shows: bool,
}

struct Hidden {
    inner: Tree,
    hiding: Hiding,
    last: Vec<Rule>,
    /// By folder, all but the last ones.
    rules: Mutex<HashMap<String, Arc<Vec<Rule>>>>,
}

/// What follows this in a folder's id stands for the rules, so that the id still changes with the content.
const MARK: char = '~';

impl Tree {
    #[must_use]
    pub fn hiding(&self, hiding: Hiding) -> Self {
        let hidden = Hidden { inner: self.clone(), last: parse("", &hiding.last), hiding, rules: Mutex::default() };
        let id = hidden.marked(&self.root.id, &[]);
        Self::new(Arc::new(hidden), id)
    }
}

fn parse(folder: &str, text: &str) -> Vec<Rule> {
    let rule = |line: &str| {
        let (shows, line) = line.strip_prefix('!').map_or((false, line), |rest| (true, rest));
        let (only_folders, line) = line.strip_suffix('/').map_or((false, line), |rest| (true, rest));
        let names = line.trim_start_matches('/').split('/');
        let names: Vec<_> =
            names.map(|name| if name == "**" { name.to_owned() } else { name.replace("**", "*") }).collect();
        let start = if folder.is_empty() { String::new() } else { Pattern::escape(folder) + "/" };
        let anywhere = if line.contains('/') { "" } else { "**/" };
        Some(Rule {
            pattern: Pattern::new(&format!("{start}{anywhere}{}", names.join("/"))).ok()?,
            only_folders,
            shows,
        })
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(rule).collect()
}

impl Rule {
    fn matches(&self, file: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let folders = file.match_indices('/').map(|(end, _)| &file[..end]);
        folders.chain((!self.only_folders).then_some(file)).any(|path| self.pattern.matches_with(path, options))
    }
}

impl Hidden {
    fn marked(&self, id: &str, rules: &[Rule]) -> String {
        if id.is_empty() {
            return String::new();
        }
        let Hiding { first, last, only, replaced, .. } = &self.hiding;
        let patterns: String =
            rules.iter().map(|rule| format!("{} {} {}\n", rule.shows, rule.only_folders, rule.pattern)).collect();
        let content = replaced.as_ref().map(|(_, content)| String::from_utf8_lossy(content)).unwrap_or_default();
        format!("{id}{MARK}{}", name_for(&[first, last, &only.join("\n"), &patterns, &content]))
    }

    fn rules_in(&self, folder: &str) -> Result<Arc<Vec<Rule>>> {
        if let Some(known) = self.rules.lock().get(folder) {
            return Ok(known.clone());
        }
        let mut rules = match folder {
            "" => parse("", &self.hiding.first),
            _ => self.rules_in(parent_path(folder))?.to_vec(),
        };
        if let Some(name) = self.hiding.file
            && let Some(file) = self.inner.find(&join_path(folder, name))?.filter(|entry| entry.kind == EntryKind::File)
        {
            rules.extend(parse(folder, &String::from_utf8_lossy(&self.inner.read(&file)?)));
        }
        Ok(self.rules.lock().entry(folder.to_owned()).or_insert(rules.into()).clone())
    }

    fn replacement(&self, path: &str) -> Option<&Vec<u8>> {
        self.hiding.replaced.as_ref().filter(|(own, _)| own == path).map(|(_, content)| content)
    }
}

impl Store for Hidden {
    fn list(&self, folder: &Entry) -> Result<Arc<Listing>> {
        let id = folder.id.rsplit_once(MARK).map_or(&*folder.id, |(id, _)| id).to_owned();
        let (rules, mut listing) = (self.rules_in(&folder.path)?, Listing::new());
        let only = &self.hiding.only;
        let is_inside = only.is_empty() || only.iter().any(|own| Path::new(&folder.path).starts_with(own));
        for (name, (kind, id)) in self.inner.store.list(&Entry { id, ..folder.clone() })?.iter() {
            let path = join_path(&folder.path, name);
            let is_shown =
                || rules.iter().chain(&self.last).rfind(|rule| rule.matches(&path)).is_none_or(|rule| rule.shows);
            match kind {
                EntryKind::Folder => listing.insert(name.clone(), (*kind, self.marked(id, &rules))),
                _ if is_inside && is_shown() => listing.insert(name.clone(), (*kind, id.clone())),
                _ => None,
            };
        }
        Ok(listing.into())
    }

    fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        self.replacement(&entry.path).map_or_else(|| self.inner.store.read(entry), |content| Ok(content.clone()))
    }

    fn object_id(&self, file: &Entry) -> Option<String> {
        self.replacement(&file.path)
            .map_or_else(|| self.inner.store.object_id(file), |content| crate::tree::blob_id(content))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_pattern_that_matches_a_file_or_one_of_its_folders_decides() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["top.yaml", "apps/a.yaml", "apps/web/b.yaml", "apps/web/test/c.yaml", "apps/web/d.md", "test"];
        for path in files.map(|path| folder.path().join(path)) {
            std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, "")).unwrap();
        }
        std::fs::write(folder.path().join("apps/.ignore"), "\u{feff}# drafts\r\n/a.yaml\r\ntest/\r\n").unwrap();
        let shown = |last: &str, only: Option<&str>| {
            let (first, only) = ("*.md".into(), Vec::from_iter(only.map(str::to_owned)));
            let hiding = Hiding { first, file: Some(".ignore"), last: last.into(), only, replaced: None };
            let tree = Tree::of_folder(folder.path()).hiding(hiding);
            files.into_iter().filter(|path| tree.find(path).unwrap().is_some()).collect::<Vec<_>>()
        };
        assert_eq!(shown("", None), ["top.yaml", "apps/web/b.yaml", "test"]);
        assert_eq!(shown("/*\n!/apps/web/", None), files[2..5]);
        assert_eq!(shown("!top.yaml", Some("apps")), ["apps/web/b.yaml"]);
    }
}
