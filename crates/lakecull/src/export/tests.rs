use std::sync::Arc;

use arrow::datatypes::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
use fastrand::Rng;
use lakecull_core::predicate::Clock;
use lakecull_core::value::to_array;
use lakecull_core::{FieldId, Schema, Zone};
use lakecull_exec::source::{Notes, RowRequest, RowSource};

use super::*;
use crate::{Input, ReadOptions};

const NAMES: [&str; 6] = ["a", "b c", "Total", "d,\"e", " f", "1"];
const PIECES: [&str; 24] = [
    "a", "b c", "Total", "1", "1.2E+11", " ", "\t", "\n", "\r", "\"", "'", "\\", ",", ";", "|", "#", "{", "]", "=",
    "NULL", "NaN", "\u{feff}", "\u{a0}", "\0",
];

/// Each scalar type, with values in DuckDB's text that stand at its edges or resemble something else.
fn scalars() -> Vec<(Type, &'static [&'static str])> {
    let moments: &[&str] = &["1970-01-01 00:00:00", "2024-10-27 02:30:00", "infinity", "-infinity"];
    let floats: &[&str] = &["1.234", "-0.0", "1e+20", "1e-7", "123456.5", "nan", "inf", "-inf"];
    let documents: &[&str] = &[
        "null",
        "1.50",
        "\"a\"",
        "\"\"",
        "\"null\"",
        r#"{"a": [1, null]}"#,
        " 1 ",
        "{\r\n  \"a\": 1\r\n}",
        "[NaN]",
        "NaN",
        r#""NaN""#,
        r#""\u006eull""#,
        r#"["\u004eaN"]"#,
        r#""\u00e9""#,
        "\"it's\"",
    ];
    vec![
        (Type::Boolean, &["true", "false"]),
        (Type::Int8, &["-128", "1"]),
        (Type::Int16, &["32767"]),
        (Type::Int32, &["-2147483648", "0", "1"]),
        (Type::Int64, &["9223372036854775807", "9007199254740993", "1"]),
        (Type::UInt8, &["255"]),
        (Type::UInt16, &["65535"]),
        (Type::UInt32, &["4294967295"]),
        (Type::UInt64, &["18446744073709551615"]),
        (Type::Float32, floats),
        (Type::Float64, floats),
        (Type::Decimal { precision: 9, scale: 3 }, &["1.234", "-999999.999", "0"]),
        (Type::Decimal { precision: 3, scale: 3 }, &["0.123", "-0.001"]),
        (Type::Decimal { precision: 38, scale: 0 }, &["99999999999999999999999999999999999999"]),
        (Type::Date, &["2024-03-04", "0044-03-15 (BC)", "12024-01-02", "infinity"]),
        (Type::Time(Microsecond), &["00:00:00", "01:02:03.000004", "24:00:00"]),
        (Type::Time(Nanosecond), &["01:02:03.000000004"]),
        (Type::TimeTz, &["01:02:03+00"]),
        (Type::Timestamp(Second), moments),
        (Type::Timestamp(Millisecond), moments),
        (Type::Timestamp(Microsecond), moments),
        (Type::Timestamp(Nanosecond), &["2024-01-02 03:04:05.000000006"]),
        (Type::TimestampTz(Microsecond), moments),
        (Type::TimestampTz(Nanosecond), moments),
        (Type::Interval, &["-1 year 2 days 00:00:00.000003", "00:00:00"]),
        (Type::Json, documents),
        (Type::Blob, &["", " ", "a", r"\x00\xFF\x5C", "NULL"]),
        (Type::Fixed(2), &["  ", " a", r"\x00\xFF", "NA"]),
        (Type::Uuid, &["f79c3e09-677c-4bbd-a479-3f349cb785e7"]),
    ]
}

struct Generator {
    rng: Rng,
    scalars: Vec<(Type, &'static [&'static str])>,
    last_id: i32,
}

impl Generator {
    fn fields(&mut self, depth: u8) -> Vec<Field> {
        let mut names = NAMES;
        self.rng.shuffle(&mut names);
        names[..self.rng.usize(1..4)].iter().map(|name| self.field(name, depth)).collect()
    }

    fn field(&mut self, name: &str, depth: u8) -> Field {
        let ty = match self.rng.u8(if depth == 0 { 3 } else { 0 }..12) {
            0 => Type::List(Box::new(self.field("element", depth - 1))),
            1 => Type::Struct(self.fields(depth - 1)),
            2 => Type::Map { key: Box::new(self.field("key", 0)), value: Box::new(self.field("value", depth - 1)) },
            3..6 => Type::Varchar,
            6 => Type::Json,
            _ => self.scalars[self.rng.usize(..self.scalars.len())].0.clone(),
        };
        self.last_id += 1;
        Field::new(FieldId(self.last_id), name, ty)
    }

    fn value_or_null(&mut self, ty: &Type) -> Value {
        if self.rng.u8(..4) == 0 { Value::Null } else { self.value(ty) }
    }

    fn value(&mut self, ty: &Type) -> Value {
        let count = self.rng.usize(..3);
        let text: String = match ty {
            Type::List(element) => return Value::Nested((0..count).map(|_| self.value_or_null(&element.ty)).collect()),
            Type::Struct(fields) => {
                return Value::Nested(fields.iter().map(|field| self.value_or_null(&field.ty)).collect());
            }
            Type::Map { key, value } => {
                let mut keys: Vec<Value> = (0..count).map(|_| self.value(&key.ty)).collect();
                keys.dedup();
                let entries = keys.into_iter().map(|key| Value::Nested(vec![key, self.value_or_null(&value.ty)]));
                return Value::Nested(entries.collect());
            }
            Type::Varchar => (0..count).map(|_| self.rng.choice(PIECES).unwrap()).collect(),
            _ => {
                let (_, texts) = self.scalars.iter().find(|(known, _)| known == ty).unwrap();
                (*self.rng.choice(*texts).unwrap()).to_owned()
            }
        };
        Value::parse(&text, ty, Zone::UTC).unwrap()
    }
}

async fn encoded(schema: &Schema, rows: &[Vec<Value>], format: OutputFormat) -> Vec<u8> {
    let columns = schema.fields.iter().enumerate().map(|(index, field)| {
        to_array(&rows.iter().map(|row| row[index].clone()).collect::<Vec<_>>(), &field.ty).unwrap()
    });
    let batch = RecordBatch::try_new(schema.to_arrow(&schema.column_ids()).unwrap(), columns.collect()).unwrap();
    let (schema, fields) = (batch.schema(), schema.fields.clone());
    let rows = Rows { schema, fields, snapshot: None, batches: stream::iter([Ok(batch)]).boxed() };
    rows.encode(format).try_concat().await.unwrap()
}

async fn read_back(schema: &Schema, bytes: &[u8], options: ReadOptions) -> Result<Vec<Vec<Value>>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let request = RowRequest {
        schema: Arc::new(schema.clone()),
        clock: Clock { now: chrono::Utc::now(), zone: "Europe/Zurich".parse()? },
        key_columns: Vec::new(),
        partition_columns: Vec::new(),
        replaces_rows: true,
        allow_empty: true,
        notes: Notes::default(),
    };
    let batches: Vec<RecordBatch> = Box::new(Input::files([file.path()], options)).rows(request).try_collect().await?;
    let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
    rows.map(|(batch, row)| batch.columns().iter().map(|column| Value::from_array(column, row)).collect()).collect()
}

#[tokio::test]
async fn every_format_reads_back_as_the_same_rows() {
    let (scalars, mut faults) = (scalars(), Vec::new());
    for seed in 0..1_000 {
        let mut generator = Generator { rng: Rng::with_seed(seed), scalars: scalars.clone(), last_id: 0 };
        let schema = Schema { fields: generator.fields(2) };
        let rows: Vec<Vec<Value>> = (0..generator.rng.usize(..6))
            .map(|_| schema.fields.iter().map(|field| generator.value_or_null(&field.ty)).collect())
            .collect();
        let is_all_text = schema.fields.iter().all(|field| matches!(field.ty, Type::Varchar | Type::Blob));
        let has_blank_line = is_all_text && rows.iter().any(|row| row.iter().all(Value::is_null));
        for format in [OutputFormat::Csv, OutputFormat::JsonLines, OutputFormat::Arrow] {
            let bytes = encoded(&schema, &rows, format).await;
            let mut read = read_back(&schema, &bytes, ReadOptions::default()).await;
            if format == OutputFormat::Csv && has_blank_line {
                assert!(read.unwrap_err().to_string().contains("keep_blank_rows"), "seed {seed}");
                read = read_back(&schema, &bytes, ReadOptions::default().keep_blank_rows(true)).await;
            }
            let read = read.map_err(|error| error.to_string());
            if read.as_ref() != Ok(&rows) {
                faults.push(format!("seed {seed}: {:?} gives {read:?}, not {rows:?}", String::from_utf8_lossy(&bytes)));
            }
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(10)].join("\n"));
}

#[tokio::test]
async fn a_json_value_is_embedded_in_its_line() {
    let schema = Schema { fields: vec![Field::new(FieldId(1), "doc", Type::Json)] };
    let rows = [r#"{"a": 1}"#, "null"].map(|text| vec![Value::Bytes(text.as_bytes().into())]);
    let lines = String::from_utf8(encoded(&schema, &rows, OutputFormat::JsonLines).await).unwrap();
    assert_eq!(lines, "{\"doc\":{\"a\": 1}}\n{\"doc\":\"\\u006eull\"}\n");
}
