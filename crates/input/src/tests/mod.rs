mod inference;
mod keys;
mod rows;
mod typed;

use std::io::Write;

use arrow::datatypes::TimeUnit;
use lakecull_core::{Field, FieldId, Type, Value};
use tempfile::NamedTempFile;

use super::*;

const MONEY: Type = Type::Decimal { precision: 12, scale: 3 };
const TIMESTAMP: Type = Type::Timestamp(TimeUnit::Microsecond);
const INSTANT: Type = Type::TimestampTz(TimeUnit::Microsecond);

fn table(columns: &[(&str, Type)]) -> Schema {
    let fields = columns.iter().zip(1..).map(|((name, ty), id)| Field::new(FieldId(id), *name, ty.clone()));
    Schema { fields: fields.collect() }
}

fn plain() -> ReadOptions {
    ReadOptions::default()
}

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn clock() -> Clock {
    Clock { now: "2024-06-01T23:30:00Z".parse().unwrap(), zone: "Europe/Zurich".parse().unwrap() }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

/// Each row as its values' text, with bars between them.
fn shown(fields: &[Field], columns: &[arrow::array::ArrayRef]) -> Vec<String> {
    let row = |row| {
        let values = fields.iter().zip(columns);
        let texts = values.map(|(field, column)| Value::from_array(column, row).unwrap().to_text(&field.ty).unwrap());
        texts.collect::<Vec<_>>().join("|")
    };
    (0..columns[0].len()).map(row).collect()
}

fn rows_of(input: Input, table: &Schema) -> Result<Vec<String>> {
    let batches: Vec<RecordBatch> = block_on(input.rows(Arc::new(table.clone()), clock()).try_collect())?;
    Ok(batches.iter().flat_map(|batch| shown(&table.fields, batch.columns())).collect())
}

fn read(content: impl AsRef<[u8]>, table: &Schema, options: ReadOptions) -> Result<Vec<String>> {
    let file = file(content);
    rows_of(Input::files([file.path()], options), table)
}

#[track_caller]
fn refused<T: fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}
