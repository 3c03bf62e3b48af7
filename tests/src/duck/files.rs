//! Data and delete files as DuckDB writes and reads them.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};

use crate::rows::{Row, from_batch, to_batch};

const ROW_ID: &str = "_ducklake_internal_row_id";
const SNAPSHOT_ID: &str = "_ducklake_internal_snapshot_id";

/// A row as it is stored, live or not.
#[derive(Clone, Debug)]
pub(super) struct Version {
    pub(super) row: Row,
    pub(super) row_id: i64,
    pub(super) since: i64,
}

/// The snapshot that deleted each position.
pub(super) type Deleted = BTreeMap<i64, i64>;

/// A file that has been written, as the catalog records it.
pub(super) struct Written {
    pub(super) name: String,
    pub(super) size: usize,
    pub(super) footer_size: u32,
}

pub(super) fn read_data(path: &str, first_row_id: Option<i64>, since: i64) -> Vec<Version> {
    let batch = read(path);
    let hidden = |name, at: usize| Some(batch.column_by_name(name)?.as_primitive::<Int64Type>().value(at));
    let version = |((at, row), position): ((usize, Row), i64)| Version {
        row,
        row_id: hidden(ROW_ID, at).unwrap_or_else(|| first_row_id.unwrap() + position),
        since: hidden(SNAPSHOT_ID, at).unwrap_or(since),
    };
    from_batch(&batch).into_iter().enumerate().zip(0..).map(version).collect()
}

pub(super) fn read_deletes(path: &str, since: i64) -> Deleted {
    let batch = read(path);
    assert_eq!(batch.column(0).data_type(), &DataType::Utf8, "the first column of {path}");
    assert!(batch.num_columns() <= 3, "{path} has too many columns");
    let positions = batch.column(1).as_primitive::<Int64Type>().values();
    assert!(positions.is_sorted_by(|left, right| left < right), "the positions of {path} do not rise strictly");
    let dates = batch.column_by_name(SNAPSHOT_ID).map(|dates| dates.as_primitive::<Int64Type>());
    positions
        .iter()
        .enumerate()
        .map(|(at, position)| (*position, dates.map_or(since, |dates| dates.value(at))))
        .collect()
}

pub(super) fn write_data(folder: &str, versions: &[Version], dated: bool) -> Written {
    let rows = to_batch(&versions.iter().map(|version| version.row.clone()).collect::<Vec<_>>());
    let mut columns: Vec<_> = (["id", "day", "score", "name"].into_iter().zip(1..))
        .map(|(name, id)| (name, id, Arc::clone(&rows[name])))
        .collect();
    columns.push((ROW_ID, 2_147_483_540, numbers(versions.iter().map(|version| version.row_id))));
    columns.extend(dated.then(|| (SNAPSHOT_ID, 2_147_483_539, numbers(versions.iter().map(|version| version.since)))));
    write(folder, "", columns)
}

pub(super) fn write_deletes(folder: &str, data_file: &str, deleted: &Deleted) -> Written {
    let paths: ArrayRef = Arc::new(StringArray::from(vec![data_file; deleted.len()]));
    let columns = vec![
        ("file_path", 2_147_483_646, paths),
        ("pos", 2_147_483_645, numbers(deleted.keys().copied())),
        (SNAPSHOT_ID, 2_147_483_539, numbers(deleted.values().copied())),
    ];
    write(folder, "-delete", columns)
}

fn numbers(numbers: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(numbers))
}

fn read(path: &str) -> RecordBatch {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path).unwrap(), options).unwrap();
    let schema = Arc::clone(reader.schema());
    concat_batches(&schema, &reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

fn write(folder: &str, suffix: &str, columns: Vec<(&str, i32, ArrayRef)>) -> Written {
    let field = |(name, id, values): &(&str, i32, ArrayRef)| {
        let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]);
        Field::new(*name, values.data_type().clone(), true).with_metadata(id)
    };
    let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
    let batch = RecordBatch::try_new(Arc::clone(&schema), columns.into_iter().map(|(.., values)| values).collect());
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, None).unwrap();
    writer.write(&batch.unwrap()).unwrap();
    let bytes = writer.into_inner().unwrap();

    let name = format!("ducklake-{}{suffix}.parquet", uuid::Uuid::now_v7());
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(format!("{folder}{name}"), &bytes).unwrap();
    let footer_size = u32::from_le_bytes(*bytes[bytes.len() - 8..].first_chunk().unwrap());
    Written { name, size: bytes.len(), footer_size }
}
