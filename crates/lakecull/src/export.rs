//! Rows as bytes. Arrow's own text writers fail on infinite and far dates, and on nested values in CSV.

use std::mem::take;
use std::str::FromStr;

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Field, Result, Type, Value};

use crate::Rows;

/// How [`Rows::encode`] writes rows. It parses from `csv`, `jsonl` or `arrow`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// A header, then DuckDB's text for each value. NULL is an empty field, and the empty string is `""`.
    #[default]
    Csv,
    /// One JSON object per row. What JSON has no form for, such as a date or NaN, is a string.
    JsonLines,
    /// An Arrow IPC stream.
    Arrow,
}

impl FromStr for OutputFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "jsonl" => Ok(Self::JsonLines),
            "arrow" => Ok(Self::Arrow),
            _ => Err(Error::invalid(format!("'{name}' is not an output format; use csv, jsonl or arrow"))),
        }
    }
}

impl Rows {
    /// The rows as a file of this format, piece by piece.
    pub fn encode(self, format: OutputFormat) -> impl Stream<Item = Result<Vec<u8>>> + Send + Unpin + 'static {
        let fields = self.fields.clone();
        match format {
            OutputFormat::Csv => {
                let header = csv_line(fields.iter().map(|field| Ok(Some(field.name.clone()))));
                let rows = self.map(move |batch| lines(&batch?, |values| csv_row(values, &fields)));
                stream::iter([header.map(|line| (line + "\n").into_bytes())]).chain(rows).boxed()
            }
            OutputFormat::JsonLines => self.map(move |batch| lines(&batch?, |row| json_object(row, &fields))).boxed(),
            OutputFormat::Arrow => match StreamWriter::try_new(Vec::new(), &self.schema()) {
                Ok(writer) => stream::try_unfold(Some((self, writer)), next_ipc_piece).boxed(),
                Err(error) => stream::iter([Err(error.into())]).boxed(),
            },
        }
    }
}

type IpcState = Option<(Rows, StreamWriter<Vec<u8>>)>;

async fn next_ipc_piece(state: IpcState) -> Result<Option<(Vec<u8>, IpcState)>> {
    let Some((mut rows, mut writer)) = state else { return Ok(None) };
    let Some(batch) = rows.try_next().await? else { return Ok(Some((writer.into_inner()?, None))) };
    writer.write(&batch)?;
    Ok(Some((take(writer.get_mut()), Some((rows, writer)))))
}

fn lines(batch: &RecordBatch, line: impl Fn(&[Value]) -> Result<String>) -> Result<Vec<u8>> {
    let mut text = String::new();
    for row in 0..batch.num_rows() {
        let values = batch.columns().iter().map(|column| Value::from_array(column, row)).collect::<Result<Vec<_>>>()?;
        text.push_str(&line(&values)?);
        text.push('\n');
    }
    Ok(text.into_bytes())
}

fn csv_row(values: &[Value], fields: &[Field]) -> Result<String> {
    csv_line(
        values
            .iter()
            .zip(fields)
            .map(|(value, field)| (!value.is_null()).then(|| value.to_text(&field.ty)).transpose()),
    )
}

fn csv_line(cells: impl Iterator<Item = Result<Option<String>>>) -> Result<String> {
    let needs_quotes = |text: &str| text.is_empty() || text.contains([',', '"', '\n', '\r']) || text.trim() != text;
    let quoted = cells.map(|cell| {
        Ok(match cell? {
            Some(text) if needs_quotes(&text) => format!("\"{}\"", text.replace('"', "\"\"")),
            other => other.unwrap_or_default(),
        })
    });
    Ok(quoted.collect::<Result<Vec<_>>>()?.join(","))
}

fn json_object(values: &[Value], fields: &[Field]) -> Result<String> {
    let members = values.iter().zip(fields).map(|(value, field)| member(&field.name, value, &field.ty));
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(",")))
}

fn member(name: &str, value: &Value, ty: &Type) -> Result<String> {
    Ok(format!("{}:{}", serde_json::Value::from(name), json(value, ty)?))
}

fn json(value: &Value, ty: &Type) -> Result<String> {
    Ok(match (value, ty) {
        (Value::Null, _) => "null".to_owned(),
        (Value::Nested(values), Type::Struct(fields)) => json_object(values, fields)?,
        (Value::Nested(elements), Type::List(element)) => {
            format!(
                "[{}]",
                elements.iter().map(|value| json(value, &element.ty)).collect::<Result<Vec<_>>>()?.join(",")
            )
        }
        (Value::Nested(entries), Type::Map { key, value }) => {
            let members = entries.iter().map(|entry| match entry {
                Value::Nested(pair) if pair.len() == 2 => member(&pair[0].to_text(&key.ty)?, &pair[1], &value.ty),
                _ => Err(Error::corrupt("a map has an entry that is not a key and a value")),
            });
            format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(","))
        }
        (Value::Float(number), _) if number.is_finite() => value.to_text(ty)?,
        (Value::Integer(_), _) if !ty.to_arrow()?.is_temporal() => value.to_text(ty)?,
        _ => serde_json::Value::from(value.to_text(ty)?).to_string(),
    })
}
