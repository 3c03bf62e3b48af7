//! Rows in aligned columns, for people.

use std::iter::repeat_n;

use arrow::array::RecordBatch;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakecull_core::{Field, Result, Value};
use unicode_width::UnicodeWidthStr;

use crate::Rows;

/// The rows that decide the widths. Later rows are written as they arrive.
const ROWS_MEASURED: usize = 1000;
/// A longer value is written whole, and pushes the rest of its own row aside.
const WIDEST_COLUMN: usize = 60;

struct Layout {
    fields: Vec<Field>,
    widths: Vec<usize>,
    is_numeric: Vec<bool>,
}

pub(super) fn encode(rows: Rows) -> impl Stream<Item = Result<Vec<u8>>> + Send {
    stream::once(start(rows)).try_flatten()
}

async fn start(rows: Rows) -> Result<impl Stream<Item = Result<Vec<u8>>> + Send> {
    let (fields, schema, mut rows) = (rows.fields.clone(), rows.schema(), rows.fuse());
    let header: Vec<String> = fields.iter().map(|field| escaped(&field.name)).collect();
    let mut first = Vec::new();
    while first.len() < ROWS_MEASURED
        && let Some(batch) = rows.try_next().await?
    {
        first.extend(cells(&batch, &fields)?);
    }
    let width = |column: usize| first.iter().chain([&header]).map(|row| row[column].width()).max().unwrap_or(0);
    let layout = Layout {
        widths: (0..fields.len()).map(|column| width(column).min(WIDEST_COLUMN)).collect(),
        is_numeric: schema.fields().iter().map(|field| field.data_type().is_numeric()).collect(),
        fields,
    };
    let rule = layout.widths.iter().map(|width| "-".repeat(*width)).collect();
    let top = layout.lines([header, rule].into_iter().chain(first));
    let rest = rows.map(move |batch| Ok(layout.lines(cells(&batch?, &layout.fields)?)));
    Ok(stream::iter([Ok(top)]).chain(rest))
}

impl Layout {
    fn lines(&self, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
        let mut text = String::new();
        for row in rows {
            for (column, cell) in row.iter().enumerate() {
                let padding = self.widths[column].saturating_sub(cell.width());
                let (before, after) = if self.is_numeric[column] { (padding, 0) } else { (0, padding) };
                text.extend(repeat_n(' ', before));
                text.push_str(cell);
                text.extend(repeat_n(' ', if column + 1 < row.len() { after + 2 } else { 0 }));
            }
            text.push('\n');
        }
        text.into_bytes()
    }
}

fn cells(batch: &RecordBatch, fields: &[Field]) -> Result<Vec<Vec<String>>> {
    let cell = |row, column, field: &Field| {
        let value = Value::from_array(column, row)?;
        if value.is_null() {
            return Ok("NULL".to_owned());
        }
        // Quotes show what padding would hide, and tell a word from a missing value.
        let text = escaped(&value.to_text(&field.ty)?);
        Ok(if text.is_empty() || text.trim() != text || text == "NULL" { format!("'{text}'") } else { text })
    };
    let row = |row| batch.columns().iter().zip(fields).map(|(column, field)| cell(row, column, field)).collect();
    (0..batch.num_rows()).map(row).collect()
}

fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}
