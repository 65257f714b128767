//! Reading a release's manual.

/// All pages as one text, so that nothing depends on the page that a fact is on.
pub(super) struct Docs(pub(super) String);

impl Docs {
    /// The rows of each table whose header passes the test.
    pub(super) fn rows(&self, is_wanted: impl Fn(&[&str]) -> bool) -> Vec<Vec<&str>> {
        let tables = self.0.split("\n\n").map(|block| block.lines().filter_map(cells).collect::<Vec<_>>());
        let wanted = tables.filter(|table| table.first().is_some_and(|header| is_wanted(header)));
        wanted.flat_map(|table| table.into_iter().skip(2)).collect()
    }
}

/// The cells of a line that is a table's row.
pub(super) fn cells(line: &str) -> Option<Vec<&str>> {
    Some(line.strip_prefix("| ")?.strip_suffix(" |")?.split(" | ").collect())
}

/// What stands between backticks.
pub(super) fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}
