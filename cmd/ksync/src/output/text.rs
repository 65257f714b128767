//! Styled text. It is the one place where what git or the cluster says is made safe for a terminal.

use std::fmt::{Display, Write};

use anstyle::Style;
use ksync_view::words::is_unsafe;
use unicode_width::UnicodeWidthStr;

use super::style;
use crate::invocation;

/// Lines of styled text whose only control characters are its own colours and line ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn styled(style: Style, text: impl Display) -> Self {
        let mut new = Self::new();
        new.add(style, text);
        new
    }

    /// Adds to the current line. Control characters in `text`, line breaks too, show as escapes.
    pub(crate) fn add(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}");
        for character in text.to_string().chars() {
            if is_unsafe(character) {
                self.0.extend(character.escape_default());
            } else {
                self.0.push(character);
            }
        }
        let _ = write!(self.0, "{style:#}");
        self
    }

    pub(crate) fn plain(&mut self, text: impl Display) -> &mut Self {
        self.add(style::PLAIN, text)
    }

    /// Ends the current line.
    pub(crate) fn end(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    pub(crate) fn append(&mut self, other: &Self) -> &mut Self {
        self.0.push_str(&other.0);
        self
    }

    /// Whole lines: `label`, then `body`, whose further lines are indented so that they cannot pass for ours.
    pub(crate) fn labelled(&mut self, indent: &str, style: Style, label: &str, body: impl Display) -> &mut Self {
        let body = body.to_string().replace('\t', "    ");
        let body = if style == style::HINT { invocation::with_own_name(&body) } else { body };
        let mut lines = body.trim_end().lines();
        self.plain(indent).add(style, label).plain(lines.next().unwrap_or_default()).end();
        for line in lines {
            self.plain(indent).plain(" ".repeat(label.width())).plain(line).end();
        }
        self
    }

    /// The text without its colours.
    pub(crate) fn to_plain(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    pub(super) fn width(&self) -> usize {
        self.to_plain().width()
    }

    pub(super) fn as_ansi(&self) -> &str {
        &self.0
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Self::styled(style::PLAIN, text.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_show_as_escapes() {
        let text = Text::from("é\u{1b}[2J\r\n\u{9b}\u{202e}");
        assert_eq!(text.as_ansi(), r"é\u{1b}[2J\r\n\u{9b}\u{202e}");
    }

    #[test]
    fn further_lines_of_a_message_are_indented() {
        let mut text = Text::new();
        text.labelled("  ", style::BAD, "error: ", "one\r\ntwo\n");
        assert_eq!(text.to_plain(), "  error: one\n         two\n");
    }
}
