//! Follows lines from one version of a file to an earlier one.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use git2::{DiffOptions, Patch};
use ksync_manifest::decode_text;

/// The lines of a file without comments and blank lines, each with its number.
pub(super) struct Content(Vec<(usize, String)>);

/// Indices into a [`Content`].
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: usize,
    end: usize,
}

/// Lines of the earlier version, and those that replaced them.
struct Hunk {
    old: Span,
    new: Span,
}

impl Content {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let text = decode_text("", bytes).unwrap_or_default();
        let lines = text.lines().map(without_comment).zip(1..).filter(|(line, _)| !line.is_empty());
        Self(lines.map(|(line, number)| (number, line.to_owned())).collect())
    }

    pub(super) fn span(&self, lines: &RangeInclusive<usize>) -> Option<Span> {
        let start = self.0.partition_point(|(number, _)| number < lines.start());
        let end = self.0.partition_point(|(number, _)| number <= lines.end());
        (start < end).then_some(Span { start, end })
    }

    pub(super) fn percent_shared(&self, other: &Self) -> usize {
        let theirs: HashSet<_> = other.0.iter().map(|(_, line)| line).collect();
        let shared = self.0.iter().filter(|(_, line)| theirs.contains(line)).count();
        100 * shared / self.0.len().max(other.0.len()).max(1)
    }

    /// Removes the spans that are unchanged in `earlier`, and returns their positions there.
    pub(super) fn take_unchanged(
        &self,
        earlier: &Self,
        spans: &mut Vec<(usize, Span)>,
    ) -> Result<Vec<(usize, Span)>, git2::Error> {
        let (hunks, mut unchanged) = (self.hunks(earlier)?, Vec::new());
        spans.retain(|(index, span)| {
            let before = self.place_in(earlier, &hunks, *span);
            unchanged.extend(before.map(|before| (*index, before)));
            before.is_none()
        });
        Ok(unchanged)
    }

    fn place_in(&self, earlier: &Self, hunks: &[Hunk], span: Span) -> Option<Span> {
        let (above, below) = hunks.split_at(hunks.partition_point(|hunk| hunk.new.end <= span.start));
        let is_block = span.end - span.start > 1;
        let cuts_its_end = |hunk: &Hunk| {
            let is_deeper = || earlier.indent(hunk.old.start) > self.indent(span.start);
            is_block && hunk.new.start == span.end && hunk.old.start < hunk.old.end && is_deeper()
        };
        if below.first().is_some_and(|hunk| hunk.new.start < span.end || cuts_its_end(hunk)) {
            return None;
        }
        let start = above.last().map_or(span.start, |hunk| hunk.old.end + span.start - hunk.new.end);
        Some(Span { start, end: start + span.end - span.start })
    }

    fn indent(&self, index: usize) -> usize {
        self.0.get(index).map_or(0, |(_, line)| line.len() - line.trim_start().len())
    }

    fn hunks(&self, earlier: &Self) -> Result<Vec<Hunk>, git2::Error> {
        let text = |content: &Self| content.0.iter().flat_map(|(_, line)| [line, "\n"]).collect::<String>();
        let (old, new, mut options) = (text(earlier), text(self), DiffOptions::new());
        options.context_lines(0).force_text(true).indent_heuristic(true);
        let patch = Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, Some(&mut options))?;
        // git counts from 1, and gives an empty range the number of the line above it.
        let span = |first: u32, count: u32| {
            let start = first.saturating_sub(u32::from(count > 0)) as usize;
            Span { start, end: start + count as usize }
        };
        let hunk = |index| {
            let (hunk, _) = patch.hunk(index)?;
            Ok(Hunk { old: span(hunk.old_start(), hunk.old_lines()), new: span(hunk.new_start(), hunk.new_lines()) })
        };
        (0..patch.num_hunks()).map(hunk).collect()
    }
}

/// A line of YAML up to its comment. After an open quote, a `#` may be text, and so it stays.
pub fn without_comment(line: &str) -> &str {
    let starts_comment = |(at, _): &(usize, &str)| {
        let before = &line[..*at];
        before.chars().next_back().is_none_or(char::is_whitespace)
            && ['"', '\''].iter().all(|quote| before.matches(*quote).count().is_multiple_of(2))
    };
    line.match_indices('#').take(8).find(starts_comment).map_or(line, |(at, _)| &line[..at]).trim_end()
}
