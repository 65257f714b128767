//! Columns, laid out as kubectl does.

use super::{Text, style};

const GAP: usize = 3;

pub(crate) struct Table(Vec<Vec<Text>>);

impl Table {
    pub(crate) fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        Self(vec![headings.into_iter().map(|heading| Text::styled(style::STRONG, heading)).collect()])
    }

    /// An empty cell shows as `-`, so that `awk` counts the columns right.
    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = Text>) {
        let filled = |cell: Text| if cell.width() == 0 { Text::styled(style::DIM, "-") } else { cell };
        self.0.push(cells.into_iter().map(filled).collect());
    }

    pub(crate) fn text(&self) -> Text {
        let width = |column| self.0.iter().filter_map(|row| row.get(column)).map(Text::width).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.0.first().map_or(0, Vec::len)).map(width).collect();
        let mut text = Text::new();
        for row in &self.0 {
            let mut padding = 0;
            for (cell, width) in row.iter().zip(&widths) {
                text.plain(" ".repeat(padding)).append(cell);
                padding = width - cell.width() + GAP;
            }
            text.end();
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_and_wide_characters_do_not_shift_columns() {
        let mut table = Table::new(["A", "B"]);
        table.row([Text::styled(style::BAD, "日本"), "x".into()]);
        table.row(["abc".into(), "".into()]);
        assert_eq!(table.text().to_plain(), "A      B\n日本   x\nabc    -\n");
    }
}
