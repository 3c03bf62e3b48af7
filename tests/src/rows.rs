//! The rows of the table that the checks use. What a table should hold is always a plain `Vec` of them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use lakecull::Input;

/// `(id BIGINT NOT NULL, day INTEGER, score DOUBLE, name VARCHAR)`, with the field ids 1 to 4.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) id: i64,
    pub(crate) day: Option<i32>,
    pub(crate) score: Option<f64>,
    pub(crate) name: Option<String>,
}

impl Row {
    /// Each day has a hundred ids, and the score is the id.
    pub(crate) fn new(id: i64) -> Self {
        let number = i32::try_from(id).unwrap();
        Self { id, day: Some(number / 100), score: Some(number.into()), name: Some(format!("row {id}")) }
    }
}

pub(crate) fn rows(ids: impl IntoIterator<Item = i64>) -> Vec<Row> {
    ids.into_iter().map(Row::new).collect()
}

/// Rows that can be told from the ones they replace.
pub(crate) fn rows_named(ids: impl IntoIterator<Item = i64>, name: &str) -> Vec<Row> {
    ids.into_iter().map(|id| Row { name: Some(name.to_owned()), ..Row::new(id) }).collect()
}

pub(crate) fn input(rows: &[Row]) -> Input {
    Input::batches([to_batch(rows)])
}

pub(crate) fn to_batch(rows: &[Row]) -> RecordBatch {
    let columns: [(&str, ArrayRef, bool); 4] = [
        ("id", Arc::new(rows.iter().map(|row| row.id).collect::<Int64Array>()), false),
        ("day", Arc::new(rows.iter().map(|row| row.day).collect::<Int32Array>()), true),
        ("score", Arc::new(rows.iter().map(|row| row.score).collect::<Float64Array>()), true),
        ("name", Arc::new(rows.iter().map(|row| row.name.as_deref()).collect::<StringArray>()), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub(crate) fn from_batch(batch: &RecordBatch) -> Vec<Row> {
    let ids = batch["id"].as_primitive::<Int64Type>().iter();
    let days = batch["day"].as_primitive::<Int32Type>().iter();
    let scores = batch["score"].as_primitive::<Float64Type>().iter();
    let names = batch["name"].as_string::<i32>().iter().map(|name| name.map(str::to_owned));
    let columns = ids.zip(days).zip(scores).zip(names);
    columns.map(|(((id, day), score), name)| Row { id: id.unwrap(), day, score, name }).collect()
}

/// Compares as multisets, NaN equalling NaN, and names the first few rows that differ.
#[track_caller]
pub(crate) fn assert_same_rows(found: &[Row], expected: &[Row], place: &str) {
    let mut surplus = std::collections::BTreeMap::new();
    for (row, weight) in found.iter().map(|row| (row, 1)).chain(expected.iter().map(|row| (row, -1))) {
        let score = row.score.map(|score| if score.is_nan() { u64::MAX } else { score.to_bits() });
        surplus.entry((row.id, row.day, score, &row.name)).or_insert((row, 0)).1 += weight;
    }
    let some = |sign: i32| {
        surplus.values().filter(|(_, count)| count * sign > 0).map(|(row, _)| *row).take(5).collect::<Vec<_>>()
    };
    let (extra, missing) = (some(1), some(-1));
    assert!(
        extra.is_empty() && missing.is_empty(),
        "wrong rows {place}: found {}, expected {}; too many of {extra:?}; too few of {missing:?}",
        found.len(),
        expected.len()
    );
}
