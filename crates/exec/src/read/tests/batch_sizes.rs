//! Small files of large values: each batch stays small, however the values are encoded.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, ListArray, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use lakecull_core::{ConstantColumn, DataFile, FieldId, Positions, Type, Value};
use parquet::basic::Encoding;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};

use super::fixture::*;
use crate::read::Rows;
use crate::write::row_bytes;

/// The limit of a batch is 16 MiB by estimate. All the long values together take about 40 MB.
const MOST_BYTES: usize = 20 << 20;
const LONG: usize = 50_000;

fn writer() -> WriterPropertiesBuilder {
    groups_of(1 << 20).set_statistics_enabled(EnabledStatistics::None)
}

/// 30,000 rows, of which the 800 from 20,000 on are long. The mean would allow batches of 3,000.
fn is_long(row: usize) -> bool {
    (20_000..20_800).contains(&row)
}

fn skewed_text() -> ArrayRef {
    let keys: Int32Array = (0..30_000).map(|row| Some(i32::from(is_long(row)))).collect();
    Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(vec!["s".to_owned(), "x".repeat(LONG)]))))
}

fn lists_of(values: ArrayRef, lengths: impl IntoIterator<Item = usize>) -> ArrayRef {
    let element = Arc::new(stored(3, "element", values.data_type().clone()));
    Arc::new(ListArray::new(element, OffsetBuffer::from_lengths(lengths), values, None))
}

fn list_type(ty: Type) -> Type {
    Type::List(Box::new(field(3, "element", ty)))
}

/// Reads a file of row numbers and a second column, and checks the rows and the size of each batch.
async fn assert_bounded(folder: &Folder, file: DataFile, ty: Type, wanted: Positions) -> usize {
    let schema = schema([field(1, "n", Type::Int64), field(2, "x", ty)]);
    let reader = folder.reader(table(&schema, []));
    let mut batches = reader.read(Arc::new(file), Rows::At(wanted.clone()), &schema.column_ids(), false);
    let (mut rows, mut count) = (Vec::new(), 0);
    while let Some(next) = batches.try_next().await.unwrap() {
        let batch: RecordBatch = next.batch;
        assert!(row_bytes(&batch) * batch.num_rows() < MOST_BYTES, "a batch of {} rows", batch.num_rows());
        rows.extend(batch.column(0).as_primitive::<Int64Type>().values().iter().map(|row| row.cast_unsigned()));
        count += 1;
    }
    assert!(rows.into_iter().eq(&wanted));
    count
}

async fn file_with(folder: &Folder, values: ArrayRef, properties: WriterPropertiesBuilder) -> DataFile {
    let numbers = longs((0..).take(values.len()));
    folder.data_file(parquet(&batch([(1, "n", numbers), (2, "x", values)]), properties)).await
}

#[tokio::test]
async fn long_strings_shorten_batches_in_every_encoding() {
    let folder = Folder::local();
    let plain = || writer().set_dictionary_enabled(false);
    let delta = plain().set_column_encoding("x".into(), Encoding::DELTA_BYTE_ARRAY);
    let text = cast(&skewed_text(), &DataType::Utf8).unwrap();
    for (values, properties) in [(skewed_text(), writer()), (text.clone(), plain()), (text, delta)] {
        let file = file_with(&folder, values, properties).await;
        assert_bounded(&folder, file.clone(), Type::Varchar, (0..30_000).collect()).await;
        assert_bounded(&folder, file, Type::Varchar, (0..30_000).filter(|row| row % 3 != 0).collect()).await;
    }
}

#[tokio::test]
async fn long_lists_and_lists_of_long_strings_shorten_batches() {
    let folder = Folder::local();
    let file = file_with(&folder, lists_of(skewed_text(), [10; 3000]), writer()).await;
    assert_bounded(&folder, file, list_type(Type::Varchar), (0..3000).collect()).await;

    let lengths = (0..30_000).map(|row| if is_long(row) { 4000 } else { 0 });
    let file = file_with(&folder, lists_of(longs(std::iter::repeat_n(7, 3_200_000)), lengths), writer()).await;
    assert_bounded(&folder, file, list_type(Type::Int64), (0..30_000).collect()).await;
}

#[tokio::test]
async fn a_long_constant_shortens_batches() {
    let folder = Folder::local();
    let mut file = folder.data_file(parquet(&batch([(1, "n", longs(0..800))]), writer())).await;
    let value = Value::Bytes(vec![b'x'; LONG].into());
    file.constants.push(ConstantColumn { field: FieldId(2), value, overrides_file: false });
    assert_bounded(&folder, file, Type::Varchar, (0..800).collect()).await;
}

#[tokio::test]
async fn one_long_entry_in_a_dictionary_leaves_batches_long() {
    let folder = Folder::local();
    let texts: StringArray = (0..30_000).map(|row| Some("x".repeat(if row == 9 { 500_000 } else { 1 }))).collect();
    let file = file_with(&folder, Arc::new(texts), writer()).await;
    assert_eq!(assert_bounded(&folder, file, Type::Varchar, (0..30_000).collect()).await, 4);
}
