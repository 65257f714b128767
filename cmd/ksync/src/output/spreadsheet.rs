//! CSV whose cells stay text in a spreadsheet.

use anyhow::Result;

use super::Text;

/// What makes a spreadsheet read a cell as a formula, in ASCII and at full width.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub(crate) fn to_csv<Row: IntoIterator<Item = String>>(rows: impl IntoIterator<Item = Row>) -> Result<String> {
    // Quotes also keep a cell whole where a semicolon or a tab is taken for the separator.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.into_iter().map(|cell| as_text(&cell)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn as_text(cell: &str) -> String {
    let cell = Text::from(cell).to_plain();
    if cell.trim_start().starts_with(FORMULA_STARTS) { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_or_breaks_its_row() {
        let row = ["=1+1", " @SUM(A1)", "\t-2", "a;=1,\"b\"\n\u{1b}[2J", "a-b"].map(str::to_owned);
        assert_eq!(to_csv([row]).unwrap().trim_end(), r#""'=1+1","' @SUM(A1)","\t-2","a;=1,""b""\n\u{1b}[2J","a-b""#);
    }
}
