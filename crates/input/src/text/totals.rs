//! The row of totals that spreadsheets put under their data.

use lakecull_core::Result;
use lakecull_core::value::excerpt;

use super::records::Record;
use crate::values::Number;

const LABELS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];

/// Whether the text is a label such as `Total:` or `Sum (12 rows)`.
pub(super) fn is_totals_label(text: &str) -> bool {
    let word = text.split('(').next().unwrap_or_default().trim().trim_end_matches(':');
    LABELS.iter().any(|label| label.eq_ignore_ascii_case(word))
}

/// Refuses a last row that is labelled as totals and looks like them. The label alone may be a firm's name.
///
/// `rows` end the file, and `are_all` says whether they begin it too.
pub(super) fn check_last_row(rows: &[Record<'_>], are_all: bool, quotes_mark_data: bool) -> Result<()> {
    let Some((last, above)) = rows.split_last() else { return Ok(()) };
    let Some(label_at) = last.cells().position(|cell| !cell.is_blank()) else { return Ok(()) };
    let label = last.cell(label_at);
    let word = excerpt(label.trimmed());
    if !is_totals_label(&word) || (label.is_quoted && quotes_mark_data) || (are_all && above.is_empty()) {
        return Ok(());
    }
    let sums_up = |position: usize| {
        let (text, texts) = (last.cell(position).trimmed(), above.iter().map(|row| row.cell(position).trimmed()));
        if text.is_empty() {
            return texts.clone().all(|text| !text.is_empty());
        }
        ['.', ','].into_iter().any(|separator| {
            let number = |text| Number::split(text)?.plain(separator)?.parse::<f64>().ok();
            let Some(total) = number(text) else { return false };
            let (sum, count) = (texts.clone().filter_map(number).sum::<f64>(), above.len() as f64);
            // A sheet adds up more digits than it shows.
            let is_sum = (total - sum).abs() <= sum.abs() / 10_000.0 + 0.05;
            // The earlier rows of a long file are out of sight, and can only have added to the total.
            if are_all { is_sum || total == count } else { total.abs() >= sum.abs().min(count) }
        })
    };
    if (0..last.width).filter(|position| *position != label_at).any(sums_up) {
        let remedy = if quotes_mark_data { "put quotes round it" } else { "move the row up" };
        return Err(
            last.fault(format!("this looks like a row of totals; remove it, or if \"{word}\" is data, {remedy}"))
        );
    }
    Ok(())
}
