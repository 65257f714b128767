//! The patterns of `render.directory`, which are Argo CD's: a `*` matches slashes too, and braces hold alternatives.

use glob::Pattern;
use ksync_api::{Directory, Failure, reason};

use crate::Result;

const MAX_ALTERNATIVES: usize = 256;

pub(crate) struct Filter {
    include: Option<Vec<Pattern>>,
    exclude: Option<Vec<Pattern>>,
}

impl Filter {
    pub(crate) fn of(directory: &Directory) -> Result<Self> {
        let read = |field: &str, text: &Option<String>| {
            let invalid = || {
                let advice = format!("Close each bracket and brace, and use at most {MAX_ALTERNATIVES} alternatives");
                Failure::new(reason::INVALID_SPEC, format!("render.directory.{field} is not a pattern. {advice}"))
            };
            text.as_deref().filter(|text| !text.is_empty()).map(|text| patterns(text).ok_or_else(invalid)).transpose()
        };
        Ok(Self { include: read("include", &directory.include)?, exclude: read("exclude", &directory.exclude)? })
    }

    /// `path` is that of a file below the Application's folder.
    pub(crate) fn admits(&self, path: &str) -> bool {
        let matches = |patterns: &Vec<Pattern>| patterns.iter().any(|pattern| pattern.matches(path));
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}

/// A pattern in which several stars mean what one does.
pub(crate) fn glob(text: &str) -> Option<Pattern> {
    let mut characters: Vec<_> = text.chars().collect();
    characters.dedup_by(|one, other| (*one, *other) == ('*', '*'));
    Pattern::new(&String::from_iter(characters)).ok()
}

fn patterns(text: &str) -> Option<Vec<Pattern>> {
    let (mut open, mut done) = (vec![text.to_owned()], Vec::new());
    while let Some(text) = open.pop() {
        match text.rsplit_once('{') {
            Some((before, rest)) => {
                let (choices, after) = rest.split_once('}')?;
                open.extend(choices.split(',').map(|choice| format!("{before}{}{after}", choice.trim())));
            }
            None => done.push(glob(text.trim_start_matches("./"))?),
        }
        if open.len() + done.len() > MAX_ALTERNATIVES {
            return None;
        }
    }
    Some(done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_cross_folders_and_braces_nest() {
        let filter = |include: &str, exclude: &str| {
            Filter::of(&Directory { recurse: None, include: Some(include.into()), exclude: Some(exclude.into()) })
        };
        let chosen = filter("{apps/**, *.{yml,json}}", "*/test-*").unwrap();
        let paths = ["apps/a/b.yaml", "deep/c.yml", "d.json", "e.yaml", "apps/test-f.yaml"];
        assert_eq!(paths.map(|path| chosen.admits(path)), [true, true, true, false, false]);
        for broken in ["{a", "[a", &"{a,b}".repeat(20)] {
            assert!(filter("", broken).is_err_and(|failure| failure.message.contains("exclude")), "{broken}");
        }
    }
}
