use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, DictionaryArray, Float32Array, Int32Array, ListArray, MapArray, RecordBatch, StringArray,
    StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Int8Type, TimeUnit};
use bytes::Bytes;
use lakecull_core::{ColumnDefault, ColumnLookup, ConstantColumn, ErrorKind, Field, FieldId, NameMapping, Type, Value};
use parquet::basic::Encoding;
use parquet::data_type::{DataType, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::properties::EnabledStatistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::fixture::*;

fn ints<const N: usize>(values: [i32; N]) -> ArrayRef {
    Arc::new(Int32Array::from(values.to_vec()))
}

fn with_default(field: Field, value: i128) -> Field {
    Field { initial_default: ColumnDefault::Value(Value::Integer(value)), ..field }
}

fn members<const N: usize>(members: [(i32, &'static str, ArrayRef); N], present: &[bool]) -> StructArray {
    let (fields, arrays, _) = StructArray::from(batch(members)).into_parts();
    StructArray::new(fields, arrays, Some(present.to_vec().into()))
}

fn mapped(name: &str, field: i32, children: Vec<NameMapping>) -> NameMapping {
    NameMapping { name: name.into(), field: FieldId(field), children }
}

#[tokio::test]
async fn ids_follow_a_column_through_renames_drops_and_widening() {
    let folder = Folder::local();
    let tenth = Arc::new(Float32Array::from(vec![0.1, 0.5]));
    let file = folder
        .data_file(parquet(&batch([(1, "a", ints([1, 2])), (2, "b", ints([3, 4])), (3, "f", tenth)]), groups_of(1)))
        .await;
    let schema = schema([
        with_default(field(4, "a", Type::Int32), 7),
        field(5, "b", Type::Int32),
        field(1, "renamed", Type::Int64),
        field(3, "f", Type::Float64),
    ]);
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), ["7|NULL|1|0.10000000149011612", "7|NULL|2|0.5"]);
    assert_eq!(folder.scan(&file, &schema, "a = 7 AND b IS NULL AND renamed = 2").await.unwrap(), [1]);
    assert_eq!(folder.scan(&file, &schema, "f > 0.1").await.unwrap(), [0, 1]);
}

#[tokio::test]
async fn a_file_without_ids_goes_by_position_or_by_mapping() {
    let folder = Folder::local();
    let mut file = folder.data_file(parquet(&batch([(0, "x", ints([1])), (0, "y", ints([2]))]), groups_of(9))).await;
    let schema = schema([field(5, "y", Type::Int32), field(6, "x", Type::Int32), field(7, "z", Type::Int32)]);
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), ["1|2|NULL"]);
    file.lookup = ColumnLookup::IdsElseNames([mapped("old", 7, vec![]), mapped("x", 7, vec![])].into());
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), ["NULL|NULL|1"]);
    file.lookup = ColumnLookup::IdsElseNames([].into());
    assert_names(&folder.rows(&file, &schema).await.unwrap_err(), ErrorKind::Unsupported, &file.stored, "no field ids");
}

#[tokio::test]
async fn a_mapping_beats_ids_and_only_an_overriding_constant_beats_the_file() {
    let folder = Folder::local();
    let inner = Arc::new(members([(9, "p", ints([5])), (8, "q", ints([6]))], &[true]));
    let mut file = folder
        .data_file(parquet(&batch([(1, "x", ints([1])), (2, "y", ints([2])), (3, "s", inner)]), groups_of(9)))
        .await;
    let inner = Type::Struct(vec![field(8, "m", Type::Int32)]);
    let schema = schema([
        field(1, "a", Type::Int32),
        field(2, "b", Type::Int32),
        field(3, "s", inner),
        field(4, "c", Type::Int32),
    ]);
    let names = [mapped("y", 1, vec![]), mapped("x", 2, vec![]), mapped("s", 3, vec![mapped("p", 8, vec![])])];
    file.lookup = ColumnLookup::Names(names.into());
    let constant = |id, overrides_file| ConstantColumn { field: FieldId(id), value: Value::Integer(9), overrides_file };
    file.constants = vec![constant(1, false), constant(2, true), constant(4, false)];
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), ["2|9|{'m': 5}|9"]);
    assert_eq!(folder.scan(&file, &schema, "a = 2 AND b = 9 AND s.m = 5 AND c = 9").await.unwrap(), [0]);
}

#[tokio::test]
async fn struct_members_evolve_and_are_null_under_a_null_struct() {
    let folder = Folder::local();
    let old = members([(2, "gone", ints([1, 2, 3])), (3, "kept", ints([4, 5, 6]))], &[true, false, true]);
    let file = folder.data_file(parquet(&batch([(1, "s", Arc::new(old) as _)]), groups_of(9))).await;
    let new = vec![
        field(4, "gone", Type::Int32),
        field(3, "renamed", Type::Int64),
        with_default(field(5, "added", Type::Int32), 7),
    ];
    let later = Type::Struct(vec![with_default(field(7, "x", Type::Int32), 7)]);
    let schema = schema([field(1, "s", Type::Struct(new)), field(6, "later", later)]);
    let present = |value| format!("{{'gone': NULL, 'renamed': {value}, 'added': 7}}|NULL");
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), [present(4), "NULL|NULL".into(), present(6)]);
    for (sql, expected) in [
        ("s.added = 7", vec![0, 2]),
        ("s.added IS NULL", vec![1]),
        ("s.renamed IS NULL", vec![1]),
        ("s.renamed > 4", vec![2]),
        ("s IS NULL", vec![1]),
        ("s.gone IS NULL AND later.x IS NULL", vec![0, 1, 2]),
    ] {
        assert_eq!(folder.scan(&file, &schema, sql).await.unwrap(), expected, "{sql}");
    }
}

#[tokio::test]
async fn structs_evolve_inside_lists_and_maps() {
    let folder = Folder::local();
    let items =
        |id| Arc::new(members([(id, "a", ints([1, 2])), (id + 1, "b", ints([3, 4]))], &[true, true])) as ArrayRef;
    let offsets = OffsetBuffer::from_lengths([2, 0]);
    let element = Arc::new(stored(2, "item", items(3).data_type().clone()));
    let list = ListArray::new(element, offsets.clone(), items(3), Some(vec![true, false].into()));
    let keys = ints([8, 9]);
    let parts = vec![
        stored(11, "k", keys.data_type().clone()).with_nullable(false),
        stored(12, "v", items(13).data_type().clone()),
    ];
    let entries = StructArray::new(parts.into(), vec![keys, items(13)], None);
    let entry = Arc::new(stored(0, "entries", entries.data_type().clone()).with_nullable(false));
    let map = MapArray::new(entry, offsets, entries, None, false);
    let file = folder
        .data_file(parquet(&batch([(1, "l", Arc::new(list) as _), (10, "m", Arc::new(map) as _)]), groups_of(9)))
        .await;

    let item = |id| Type::Struct(vec![field(id, "a", Type::Int64), with_default(field(id + 20, "b", Type::Int32), 7)]);
    let map = Type::Map { key: Box::new(field(11, "key", Type::Int64)), value: Box::new(field(12, "value", item(14))) };
    let schema = schema([field(1, "l", Type::List(Box::new(field(2, "element", item(4))))), field(10, "m", map)]);
    let first = "[{'a': 3, 'b': 7}, {'a': 4, 'b': 7}]|{8={'a': 3, 'b': 7}, 9={'a': 4, 'b': 7}}";
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), [first, "NULL|{}"]);
}

#[tokio::test]
async fn an_opaque_column_or_default_hurts_only_where_it_is_needed() {
    let folder = Folder::local();
    let inner = Arc::new(members([(2, "odd", ints([1, 2])), (3, "x", ints([3, 4]))], &[true, true]));
    let file = folder.data_file(parquet(&batch([(1, "s", inner as _)]), groups_of(9))).await;
    let inner = Type::Struct(vec![field(2, "odd", Type::Opaque("variant".into())), field(3, "x", Type::Int32)]);
    let late = Field { initial_default: ColumnDefault::Expression("f()".into()), ..field(4, "late", Type::Int32) };
    let schema = schema([field(1, "s", inner), late]);
    assert_eq!(folder.scan(&file, &schema, "s.x = 4").await.unwrap(), [1]);
    assert_eq!(folder.rows(&file, &schema).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(folder.scan(&file, &schema, "late = 1").await.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn an_embedded_arrow_schema_is_ignored_and_a_wrong_shape_is_damage() {
    let folder = Folder::local();
    let words =
        DictionaryArray::<Int8Type>::new([1, 0].into_iter().collect(), Arc::new(StringArray::from(vec!["x", "y"])));
    let file = folder.data_file(parquet(&batch([(1, "a", Arc::new(words) as _)]), groups_of(9))).await;
    assert_eq!(folder.rows(&file, &schema([field(1, "a", Type::Varchar)])).await.unwrap(), ["y", "x"]);
    let list = schema([field(1, "a", Type::List(Box::new(field(2, "element", Type::Varchar))))]);
    assert_names(&folder.rows(&file, &list).await.unwrap_err(), ErrorKind::Corrupt, &file.stored, "column \"a\"");
}

fn single_column<T: DataType>(declaration: &str, values: &[T::T]) -> Bytes {
    let schema = Arc::new(parse_message_type(&format!("message m {{ required {declaration} = 1; }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

#[tokio::test]
async fn an_interval_keeps_its_months() {
    let folder = Folder::local();
    let values = [[14u32, 2, 3000], [0, 2, 3000]].map(|parts| parts.map(u32::to_le_bytes).concat().into());
    let file = folder
        .data_file(single_column::<FixedLenByteArrayType>("fixed_len_byte_array(12) a (INTERVAL)", &values))
        .await;
    let schema = schema([field(1, "a", Type::Interval)]);
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), ["1 year 2 months 2 days 00:00:03", "2 days 00:00:03"]);
    assert_eq!(folder.scan(&file, &schema, "a > INTERVAL 1 YEAR").await.unwrap(), [0]);
}

#[tokio::test]
async fn int96_reaches_beyond_the_range_of_nanoseconds() {
    let folder = Folder::local();
    let values = [2_440_588, 5_373_484].map(|julian_day| Int96::from(vec![1_000_000_000, 0, julian_day]));
    let file = folder.data_file(single_column::<Int96Type>("int96 a", &values)).await;
    let schema = schema([field(1, "a", Type::TimestampTz(TimeUnit::Microsecond))]);
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), ["1970-01-01 00:00:01+00", "9999-12-31 00:00:01+00"]);
    assert_eq!(folder.scan(&file, &schema, "a > '3000-01-01'").await.unwrap(), [1]);
}

/// A file of one required BIGINT column in DELTA_BINARY_PACKED, whose pages are those that DuckDB writes for INTEGER.
pub(crate) fn wide_differences(values: &[i32]) -> Bytes {
    let rows = RecordBatch::try_from_iter([("a", longs(values.iter().map(|value| i64::from(*value))))]).unwrap();
    let properties = groups_of(1000).set_dictionary_enabled(false).set_statistics_enabled(EnabledStatistics::None);
    parquet(&rows, properties.set_encoding(Encoding::DELTA_BINARY_PACKED))
}

#[tokio::test]
async fn integers_whose_differences_were_taken_in_64_bits_are_read() {
    let values = [10, -i32::MAX, 34, i32::MAX, i32::MIN, 1];
    let mut bytes = wide_differences(&values).to_vec();
    // The footer gives the type twice, each time as field 1 with the value INT64. The schema goes on with the
    // repetition and the name, and the chunk with its list of encodings.
    for pattern in [&b"\x15\x04\x25\x00\x18\x01a"[..], b"\x1c\x15\x04\x19"] {
        let start = bytes.windows(pattern.len()).rposition(|window| window == pattern).unwrap();
        bytes[start + pattern.iter().position(|byte| *byte == 4).unwrap()] = 2;
    }
    let (folder, schema) = (Folder::local(), schema([field(1, "a", Type::Int32)]));
    let bytes = Bytes::from(bytes);
    assert_eq!(metadata(&bytes).row_group(0).column(0).column_type(), parquet::basic::Type::INT32);
    let file = folder.data_file(bytes).await;
    assert_eq!(folder.rows(&file, &schema).await.unwrap(), values.map(|value| value.to_string()));
    assert_eq!(folder.scan(&file, &schema, "a <= 1").await.unwrap(), [1, 4, 5]);
}
