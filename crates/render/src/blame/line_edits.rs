//! Guesses at how to change one field in the text of a YAML file, so that all other lines stay as they are.

use serde_json::{Value, json};

use super::field::text_of;

/// A file, and the line that has the field.
pub(super) struct Lines<'a> {
    all: Vec<&'a str>,
    at: usize,
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Where the key begins, also in `- key: value`.
fn column(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '-']).len()
}

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a str, at: usize) -> Option<Self> {
        let all: Vec<_> = text.split_inclusive('\n').collect();
        (at < all.len()).then_some(Self { all, at })
    }

    pub(super) fn with_value(&self, old: &Value, new: &Value) -> Vec<String> {
        let (line, (old_text, new_text)) = (self.all[self.at], (text_of(old), text_of(new)));
        // Kustomize and charts often set an image's name and its tag apart.
        let tag = |text: &'_ str| text.rsplit_once(':').map(|(name, tag)| (name.to_owned(), tag.to_owned()));
        let parts =
            tag(&old_text).zip(tag(&new_text)).into_iter().flat_map(|(old, new)| [(old.1, new.1), (old.0, new.0)]);
        let mut guesses = Vec::new();
        for (old, new) in [(old_text, new_text)].into_iter().chain(parts).filter(|(old, new)| old != new) {
            let Some(start) = line.find(':').into_iter().chain([0]).find_map(|key| Some(key + line[key..].find(&old)?))
            else {
                continue;
            };
            for written in [new.clone(), json!(new).to_string()]
                .iter()
                .filter(|written| !old.is_empty() && !written.contains('\n'))
            {
                guesses.push(self.splice(
                    self.at,
                    self.at + 1,
                    &[&line[..start], written, &line[start + old.len()..]].concat(),
                ));
            }
        }
        if let Some((key, _)) = line[column(line)..].split_once(':') {
            let block = self.yaml(&json!({key.trim_matches(['"', '\'']): new}), column(line));
            guesses.push(self.splice(
                self.at,
                self.end(self.at, column(line)),
                &[&line[..column(line)], block.trim_start()].concat(),
            ));
        }
        guesses
    }

    /// `missing` is a map for the map that has the field, or a list for the list whose last item has it.
    pub(super) fn with_sibling(&self, missing: &Value) -> Vec<String> {
        let own = column(self.all[self.at]);
        let is_dash = |index: &usize| indent(self.all[*index]) < own && self.all[*index].trim_start().starts_with('-');
        let (start, depth) = match missing.is_array().then(|| (0..=self.at).rfind(is_dash)) {
            None => (self.at, own),
            Some(Some(item)) => (item, indent(self.all[item])),
            Some(None) => return Vec::new(),
        };
        let end = self.end(start, depth);
        let gap = if self.all[end - 1].ends_with('\n') { "" } else { self.line_end() };
        vec![self.splice(end, end, &[gap, &self.yaml(missing, depth)].concat())]
    }

    pub(super) fn without_field(&self) -> Vec<String> {
        vec![self.splice(self.at, self.end(self.at, indent(self.all[self.at])), "")]
    }

    /// The line after the block that begins at `start`, whose further lines are indented by more than `depth`.
    fn end(&self, start: usize, depth: usize) -> usize {
        let is_blank = |index: &usize| self.all[*index].trim().is_empty();
        let inside =
            (start + 1..self.all.len()).take_while(|index| is_blank(index) || indent(self.all[*index]) > depth);
        inside.filter(|index| !is_blank(index)).last().unwrap_or(start) + 1
    }

    fn line_end(&self) -> &'static str {
        if self.all[0].ends_with("\r\n") { "\r\n" } else { "\n" }
    }

    fn yaml(&self, value: &Value, depth: usize) -> String {
        let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2 };
        let text = serde_saphyr::to_string_with_options(value, options).unwrap_or_default();
        text.lines().map(|line| format!("{:depth$}{line}{}", "", self.line_end())).collect()
    }

    fn splice(&self, start: usize, end: usize, text: &str) -> String {
        [&self.all[..start], &[text], &self.all[end..]].concat().concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "image: web:1 # pinned\r\nenv:\r\n- value: |\r\n    x\r\n  name: A\r\n\r\nsize: 1";

    #[test]
    fn a_new_value_keeps_the_comment_and_the_line_ends() {
        let guesses = Lines::new(FILE, 0).unwrap().with_value(&json!("web:1"), &json!("web:2"));
        assert_eq!(guesses[0], FILE.replace("web:1", "web:2"));
        let guesses = Lines::new(FILE, 2).unwrap().with_value(&json!("x\n"), &json!("z"));
        assert_eq!(guesses.last().unwrap(), &FILE.replace("|\r\n    x", "z"));
    }

    #[test]
    fn an_item_goes_after_the_last_and_a_field_after_its_sibling() {
        let added = Lines::new(FILE, 4).unwrap().with_sibling(&json!([{"name": "B"}]));
        assert_eq!(added, [FILE.replace("name: A\r\n", "name: A\r\n- name: B\r\n")]);
        assert_eq!(Lines::new(FILE, 6).unwrap().with_sibling(&json!({"mode": 2})), [format!("{FILE}\r\nmode: 2\r\n")]);
    }
}
