//! Rows as bytes that an [`Input`](crate::Input) reads back unchanged.
//!
//! Arrow's own text writers fail on infinite and far dates, and on nested values in CSV.

mod aligned;
#[cfg(test)]
mod tests;

use std::mem::take;
use std::str::FromStr;

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Field, Result, Type, Value};
use lakecull_exec::ParquetExport;
use lakecull_exec::workers::compute;
use lakecull_input::{embed_json, needs_csv_quotes};

use crate::Rows;

/// How [`Rows::encode`] writes rows. It parses from `csv`, `jsonl`, `arrow`, `parquet` or `table`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// A header, then DuckDB's text for each value. NULL is an empty field, and the empty string is `""`.
    ///
    /// A row of nothing but NULLs has `""` in its first column that is not text, so that it is no blank line.
    #[default]
    Csv,
    /// One JSON object per row. What JSON has no form for, such as a date or NaN, is a string.
    ///
    /// The value of a JSON column is embedded, unless it is `null` or has line breaks, outer spaces or NaN. Then it is a
    /// string too.
    JsonLines,
    /// An Arrow IPC stream.
    Arrow,
    /// A Parquet file. An interval that Parquet cannot hold exactly is an error.
    Parquet,
    /// Aligned columns for people, with control characters spelt out. It is not meant to be read back.
    Table,
}

impl FromStr for OutputFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "jsonl" => Ok(Self::JsonLines),
            "arrow" => Ok(Self::Arrow),
            "parquet" => Ok(Self::Parquet),
            "table" => Ok(Self::Table),
            _ => Err(Error::invalid(format!(
                "'{name}' is not an output format; use csv, jsonl, arrow, parquet or table"
            ))),
        }
    }
}

impl Rows {
    /// The rows as a file of this format, piece by piece.
    pub fn encode(self, format: OutputFormat) -> impl Stream<Item = Result<Vec<u8>>> + Send + Unpin + 'static {
        let fields = self.fields.clone();
        match format {
            OutputFormat::Csv => {
                let csv = CsvWriter::new(fields);
                let header = csv.header();
                let rows = self.map(move |batch| lines(&batch?, |values| csv.row(values)));
                stream::iter([Ok(header.into_bytes())]).chain(rows).boxed()
            }
            OutputFormat::JsonLines => self.map(move |batch| lines(&batch?, |row| json_object(row, &fields))).boxed(),
            OutputFormat::Arrow => match StreamWriter::try_new(Vec::new(), &self.schema()) {
                Ok(writer) => stream::try_unfold(Some((self, writer)), next_ipc_piece).boxed(),
                Err(error) => stream::iter([Err(error.into())]).boxed(),
            },
            OutputFormat::Parquet => match ParquetExport::new(&fields) {
                Ok(file) => stream::try_unfold(Some((self, file)), next_parquet_piece).boxed(),
                Err(error) => stream::iter([Err(error)]).boxed(),
            },
            OutputFormat::Table => aligned::encode(self).boxed(),
        }
    }
}

type ParquetState = Option<(Rows, ParquetExport)>;

async fn next_parquet_piece(state: ParquetState) -> Result<Option<(Vec<u8>, ParquetState)>> {
    let Some((mut rows, mut file)) = state else { return Ok(None) };
    let Some(batch) = rows.try_next().await? else { return Ok(Some((compute(move || file.finish()).await?, None))) };
    let (piece, file) = compute(move || Ok((file.write(&batch)?, file))).await?;
    Ok(Some((piece, Some((rows, file)))))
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

struct CsvWriter {
    fields: Vec<Field>,
    /// The column names. A row that starts with one of them unquoted could pass for a second header.
    names: Vec<String>,
}

impl CsvWriter {
    fn new(fields: Vec<Field>) -> Self {
        Self { names: fields.iter().map(|field| field.name.trim().to_owned()).collect(), fields }
    }

    fn header(&self) -> String {
        // A word needs no quotes here, and a row can then be told from the header by having them.
        let cell = |name: &String| {
            if name.chars().all(char::is_alphanumeric) { name.clone() } else { csv_cell(name.clone(), false) }
        };
        self.fields.iter().map(|field| cell(&field.name)).collect::<Vec<_>>().join(",") + "\n"
    }

    fn row(&self, values: &[Value]) -> Result<String> {
        let mut cells = Vec::with_capacity(values.len());
        for (value, field) in values.iter().zip(&self.fields) {
            if value.is_null() {
                cells.push(String::new());
                continue;
            }
            let text = value.to_text(&field.ty)?;
            let is_a_name = cells.is_empty() && self.names.iter().any(|name| name.eq_ignore_ascii_case(&text));
            cells.push(csv_cell(text, is_a_name));
        }
        if values.iter().all(Value::is_null)
            && let Some(not_text) = self.fields.iter().position(|field| !matches!(field.ty, Type::Varchar | Type::Blob))
        {
            cells[not_text] = csv_cell(String::new(), true);
        }
        Ok(cells.join(","))
    }
}

fn csv_cell(text: String, force_quotes: bool) -> String {
    if force_quotes || needs_csv_quotes(&text) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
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
        (_, Type::Json) => embed_json(&value.to_text(ty)?).into_owned(),
        (Value::Float(number), _) if number.is_finite() => value.to_text(ty)?,
        // DuckDB's text has no digit before the point if the type has none, and JSON needs one.
        (_, Type::Decimal { precision, scale }) if precision == scale => value.to_text(ty)?.replace('.', "0."),
        (Value::Integer(_), _) if !ty.to_arrow()?.is_temporal() => value.to_text(ty)?,
        _ => serde_json::Value::from(value.to_text(ty)?).to_string(),
    })
}
