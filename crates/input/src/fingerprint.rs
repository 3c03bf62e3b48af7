//! Tells one input from another, so that an idempotency key cannot be reused for other rows.
//!
//! Snapshots store these digests. Whatever changes one makes a rerun of a stored change fail as a different request, so
//! a new option may add to the digest only when it is set.

use std::collections::BTreeSet;
use std::io::{self, Read};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use lakecull_core::{Error, Result, Value};
use lakecull_exec::source::Fingerprint;
use lakecull_exec::workers::compute;
use sha2::{Digest, Sha256};

use crate::input_file::{CopyWriter, InputFile};
use crate::schema::stored_type;
use crate::source::Source;
use crate::text::unreadable;
use crate::typed::cast;
use crate::{KeyName, ReadOptions};

/// SHA-256 over a sequence of items. Each is labelled and counted, so no two sequences give the same bytes.
#[derive(Default)]
struct Hasher(Sha256);

impl Hasher {
    fn add(&mut self, label: &str, bytes: impl AsRef<[u8]>) {
        for part in [label.as_bytes(), bytes.as_ref()] {
            self.0.update((part.len() as u64).to_le_bytes());
            self.0.update(part);
        }
    }

    fn add_value(&mut self, value: &Value) {
        match value {
            Value::Null => self.add("null", []),
            Value::Integer(number) => self.add("integer", number.to_le_bytes()),
            Value::Float(number) if number.is_nan() => self.add("nan", []),
            Value::Float(number) => self.add("float", number.to_le_bytes()),
            Value::Bytes(bytes) => self.add("bytes", bytes),
            Value::Interval { months, days, micros } => self.add("interval", format!("{months} {days} {micros}")),
            Value::Nested(items) => {
                self.add("nested", (items.len() as u64).to_le_bytes());
                items.iter().for_each(|item| self.add_value(item));
            }
        }
    }

    fn finish(self) -> Fingerprint {
        self.0.finalize().into()
    }
}

/// The input's content, with the options that change its meaning and the columns that it holds keys for.
pub(crate) fn combine(content: Fingerprint, options: &ReadOptions, on: &[KeyName]) -> Result<Fingerprint> {
    // No `..` here, so that a new option must be considered. Those that only permit something change no value.
    let ReadOptions {
        format,
        header,
        delimiter,
        skip_rows,
        encoding: _,
        date_format,
        decimal_separator,
        nulls,
        trim,
        keep_blank_rows,
        sheet,
        hidden_rows,
        backslash_escapes,
        ignore_quotes,
        epoch,
        max_expansion: _,
        ignore_folders: _,
        allow_exponent: _,
        allow_missing_columns: _,
        ignore_extra_columns: _,
    } = options;
    let settings = [
        ("format", format.map(|format| format.name().to_owned())),
        ("header", header.map(|header| header.to_string())),
        ("delimiter", delimiter.map(String::from)),
        ("skip_rows", skip_rows.map(|lines| lines.to_string())),
        ("encoding", options.character_set()?.map(|encoding| encoding.name().to_owned())),
        ("date_format", date_format.clone()),
        ("decimal_separator", decimal_separator.map(String::from)),
        ("trim", trim.map(|trim| trim.to_string())),
        ("keep_blank_rows", keep_blank_rows.map(|keep| keep.to_string())),
        ("sheet", sheet.as_deref().map(str::to_lowercase)),
        ("hidden_rows", hidden_rows.map(|read| read.to_string())),
        ("backslash_escapes", backslash_escapes.then(String::new)),
        ("ignore_quotes", ignore_quotes.then(String::new)),
        ("epoch", epoch.map(|unit| unit.name().to_owned())),
    ];
    let mut hasher = Hasher::default();
    hasher.add("content", content);
    for (name, value) in settings {
        if let Some(value) = value {
            hasher.add(name, value);
        }
    }
    for null in nulls.iter().collect::<BTreeSet<_>>() {
        hasher.add("null", null);
    }
    for key in on {
        hasher.add("input", key.input());
        hasher.add("table", key.table());
    }
    Ok(hasher.finish())
}

/// The bytes and `key=value` folders of each file. The files' names and their order do not count, and
/// neither does compression, since gzip stamps its output with the time.
pub(crate) fn of_files(sources: &[Source], options: &ReadOptions) -> Result<Fingerprint> {
    let mut digests = Vec::new();
    for source in sources {
        let mut file = Hasher::default();
        let digest = source.content(options).and_then(|content| of_bytes(content.bytes));
        file.add("bytes", digest.map_err(|error| unreadable(&source.name, error))?);
        for folder in source.folders(options) {
            file.add("folder", &folder.key);
            file.add_value(&folder.bytes.as_deref().map_or(Value::Null, |bytes| Value::Bytes(bytes.into())));
        }
        digests.push(file.finish());
    }
    digests.sort_unstable();
    let mut files = Hasher::default();
    digests.iter().for_each(|digest| files.add("file", digest));
    Ok(files.finish())
}

fn of_bytes(mut bytes: Box<dyn Read>) -> io::Result<Fingerprint> {
    let (mut digest, mut block) = (Sha256::new(), Vec::new());
    while bytes.by_ref().take(1 << 20).read_to_end(&mut block)? > 0 {
        digest.update(&block);
        block.clear();
    }
    Ok(digest.finalize().into())
}

pub(crate) async fn of_batches(batches: Vec<RecordBatch>) -> Result<Fingerprint> {
    compute(move || {
        let mut rows = RowHasher::default();
        batches.iter().try_for_each(|batch| rows.add(batch))?;
        Ok(rows.hasher.finish())
    })
    .await
}

/// Also returns the batches, which a stream gives only once, as an Arrow stream in a temporary file.
pub(crate) async fn of_stream(
    schema: &SchemaRef,
    batches: &mut BoxStream<'static, Result<RecordBatch>>,
) -> Result<(Fingerprint, InputFile)> {
    let mut batch = batches.try_next().await?;
    let schema = batch.as_ref().map_or_else(|| SchemaRef::clone(schema), RecordBatch::schema);
    let file = CopyWriter::new().map_err(copy_failed)?;
    let mut writer = StreamWriter::try_new(file, &schema).map_err(copy_failed)?;
    let mut rows = RowHasher::default();
    while let Some(next) = batch {
        if !has_same_columns(&schema, next.schema_ref()) {
            return Err(Error::invalid("the batches of the input stream differ in their columns"));
        }
        (rows, writer) = compute(move || {
            rows.add(&next)?;
            writer.write(&next).map_err(copy_failed)?;
            Ok((rows, writer))
        })
        .await?;
        batch = batches.try_next().await?;
    }
    let file = writer.into_inner().map_err(copy_failed)?.finish().map_err(copy_failed)?;
    Ok((rows.hasher.finish(), file))
}

fn has_same_columns(left: &ArrowSchema, right: &ArrowSchema) -> bool {
    let mut pairs = left.fields().iter().zip(right.fields());
    left.fields().len() == right.fields().len()
        && pairs.all(|(left, right)| left.name() == right.name() && left.data_type() == right.data_type())
}

fn copy_failed(error: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("cannot copy the input to a temporary file: {error}"))
}

/// Hashes values row by row, so that neither the batches' boundaries nor Arrow's layouts count.
#[derive(Default)]
struct RowHasher {
    hasher: Hasher,
    /// The names and types of the last batch that had rows.
    columns: Vec<(String, String)>,
}

impl RowHasher {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (mut columns, mut arrays) = (Vec::new(), Vec::new());
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            // A column of a type that no table has is refused or left out when it is read.
            let Ok(ty) = stored_type(field) else { continue };
            arrays.push(cast(array, &ty.to_arrow()?)?);
            columns.push((field.name().clone(), ty.to_string()));
        }
        if batch.num_rows() > 0 && columns != self.columns {
            for (name, ty) in &columns {
                self.hasher.add("column", name);
                self.hasher.add("type", ty);
            }
            self.columns = columns;
        }
        for row in 0..batch.num_rows() {
            for array in &arrays {
                self.hasher.add_value(&Value::from_array(array, row)?);
            }
        }
        Ok(())
    }
}
