//! The row of totals that spreadsheets put under their data.

use lakecull_core::value::excerpt;
use lakecull_core::{Error, Result};

use super::records::Record;
use crate::ReadOptions;
use crate::values::Number;

const LABELS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];
/// A longer file is not from a spreadsheet, and is spared the cost of adding it up.
const MOST_SHEET_ROWS: u32 = 1 << 20;
/// In a single column, fewer numbers add up by chance too often, as the ids 1, 2 and 3 do.
const FEWEST_TERMS: u32 = 3;
const SEPARATORS: [char; 2] = ['.', ','];

/// Whether the text is a label such as `Total:` or `Sum (12 rows)`.
pub(super) fn is_totals_label(text: &str) -> bool {
    let word = text.split('(').next().unwrap_or_default().trim().trim_end_matches(':');
    LABELS.iter().any(|label| label.eq_ignore_ascii_case(word))
}

/// Adds up a file's columns, to refuse a last row that is labelled as totals and holds their sums. The label alone may
/// be a firm's name.
pub(super) struct Totals<'a> {
    options: &'a ReadOptions,
    /// One for each column and decimal separator under which all values so far are numbers.
    sums: Vec<Sum>,
    rows: u32,
    quotes_mark_data: bool,
    /// The error to give if no row follows the latest.
    refusal: Option<Error>,
}

struct Sum {
    position: usize,
    separator: char,
    is_key: bool,
    total: f64,
    /// How many of the numbers are not zero.
    terms: u32,
    latest: f64,
}

impl<'a> Totals<'a> {
    /// `columns` gives each column's position, and whether it holds keys to delete.
    pub(super) fn new(
        columns: impl Iterator<Item = (usize, bool)>,
        quotes_mark_data: bool,
        options: &'a ReadOptions,
    ) -> Self {
        let sums = columns.flat_map(|(position, is_key)| {
            SEPARATORS.map(|separator| Sum { position, separator, is_key, total: 0.0, terms: 0, latest: 0.0 })
        });
        Self { options, sums: sums.collect(), rows: 0, quotes_mark_data, refusal: None }
    }

    pub(super) fn add(&mut self, row: Record<'_>) {
        self.refusal = None;
        if self.rows == MOST_SHEET_ROWS || self.sums.is_empty() {
            return;
        }
        if let Some(label) = row.cells().find(|cell| !cell.is_blank())
            && is_totals_label(label.trimmed())
            && !(label.is_quoted() && self.quotes_mark_data)
            && self.are_in(row)
        {
            let word = excerpt(label.trimmed());
            let remedy = if self.quotes_mark_data { "put quotes round it" } else { "move the row up" };
            let why = format!("this looks like a row of totals; remove it, or if \"{word}\" is data, {remedy}");
            self.refusal = Some(row.fault(why));
        }
        self.rows += 1;
        self.sums.retain_mut(|sum| {
            let text = row.cell(sum.position).trimmed();
            text.is_empty() || self.options.is_null(text) || sum.number(text).map(|number| sum.add(number)).is_some()
        });
    }

    /// To be called at the end of the file.
    pub(super) fn check_last_row(self) -> Result<()> {
        self.refusal.map_or(Ok(()), Err)
    }

    /// Whether the row holds the totals of the rows so far.
    fn are_in(&self, row: Record<'_>) -> bool {
        let given = self.sums.iter().filter_map(|sum| Some((sum, sum.number(row.cell(sum.position).trimmed())?)));
        let given: Vec<(&Sum, f64)> = given.collect();
        // Other columns of the row may hold an average, so they prove nothing.
        let added_up = given.iter().filter(|(sum, number)| sum.terms >= 2 && sum.is(*number));
        let added_up: Vec<&Sum> = added_up.map(|(sum, _)| *sum).collect();
        // A sum or a count that is read as a key deletes a stranger's row, so it takes less to refuse one.
        let is_false_key = |sum: &Sum, number: f64| {
            let is_count = (number - f64::from(self.rows)).abs() < 0.5;
            let is_next_id = (number - sum.latest - 1.0).abs() < 0.5;
            sum.is_key && self.rows > 0 && (is_count || sum.is(number)) && !is_next_id
        };
        added_up.iter().any(|sum| sum.terms >= FEWEST_TERMS || sum.position != added_up[0].position)
            || given.iter().any(|(sum, number)| is_false_key(sum, *number))
    }
}

impl Sum {
    fn number(&self, text: &str) -> Option<f64> {
        match text.parse::<i32>() {
            Ok(integer) => Some(integer.into()),
            Err(_) => Number::split(text)?.plain(self.separator)?.parse().ok(),
        }
    }

    fn add(&mut self, number: f64) {
        self.total += number;
        self.terms += u32::from(number != 0.0);
        self.latest = number;
    }

    /// A sheet adds up more digits than it shows, so the number need only be close.
    fn is(&self, number: f64) -> bool {
        let size = self.total.abs();
        (number - self.total).abs() <= size / 10_000.0 + (size / 100.0).min(0.05)
    }
}
