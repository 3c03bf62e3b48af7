mod columnar;
mod columns;
mod compressed;
mod conventions;
mod dialects;
mod fingerprints;
mod folders;
mod inference;
mod keys;
mod paths;
mod rows;
mod typed;
mod workbooks;

use std::io::Write;

use arrow::datatypes::TimeUnit;
use lakecull_core::predicate::Clock;
use lakecull_core::{ErrorKind, FieldId, Type, Value};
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

/// Files with these paths and contents. They last as long as the folder.
fn files(contents: &[(&str, &str)], options: ReadOptions) -> (tempfile::TempDir, Input) {
    let folder = tempfile::tempdir().unwrap();
    let paths = contents.iter().map(|(path, content)| {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    });
    let input = Input::files(paths, options);
    (folder, input)
}

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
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

fn append_to(table: &Schema) -> RowRequest {
    RowRequest {
        schema: Arc::new(table.clone()),
        clock: clock(),
        key_columns: Vec::new(),
        partition_columns: Vec::new(),
        replaces_rows: false,
        allow_empty: false,
        notes: Notes::default(),
    }
}

fn rows_for(input: Input, request: &RowRequest) -> Result<Vec<String>> {
    let batches: Vec<RecordBatch> = block_on(Box::new(input).rows(request.clone()).try_collect())?;
    Ok(batches.iter().flat_map(|batch| shown(&request.schema.fields, batch.columns())).collect())
}

fn rows_of(input: Input, table: &Schema) -> Result<Vec<String>> {
    rows_for(input, &append_to(table))
}

fn read_files(contents: &[(&str, &str)], request: &RowRequest, options: ReadOptions) -> Result<Vec<String>> {
    let (_folder, input) = files(contents, options);
    rows_for(input, request)
}

fn keys_of(input: Input, table: &Schema, on: &str, zone: Zone, notes: &Notes) -> Result<ReadKeys> {
    let keys = KeyInput { input, on: KeyName::parse_list(on)? };
    block_on(Box::new(keys).keys(Arc::new(table.clone()), zone, notes.clone()))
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
