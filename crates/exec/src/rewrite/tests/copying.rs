//! Which chunks are copied, and what the new file says about them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Int64Type};
use bytes::Bytes;
use lakecull_core::{ColumnLookup, Field, FieldId, NameMapping, Type, Value, WrittenColumn};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder, WriterVersion};

use super::{Fixture, footer_with_indexes, treatment};
use crate::read::tests::fixture::{Folder, batch, field, groups_of, longs, parquet, stored};

fn fields() -> Vec<Field> {
    vec![
        field(1, "n", Type::Int64),
        field(2, "text", Type::Varchar),
        field(3, "ratio", Type::Float64),
        field(4, "list", Type::List(Box::new(field(5, "element", Type::Int64)))),
        field(6, "point", Type::Struct(vec![field(7, "x", Type::Int64)])),
    ]
}

/// Rows of [`fields`] with NULLs at every level, empty lists, a NaN, and strings that a footer cuts short.
fn sample(numbers: impl Iterator<Item = i64> + Clone) -> RecordBatch {
    let rows = || numbers.clone();
    let text: StringArray = rows().map(|n| (n % 7 != 0).then(|| format!("{}{n:03}", "t".repeat(80)))).collect();
    let ratio = rows().map(|n| if n == 5 { f64::NAN } else { f64::from(i32::try_from(n).unwrap()) - 20.0 });
    let list = rows().map(|n| (n % 5 != 0).then(|| (0..n % 3).map(move |at| (at == 0).then_some(n))));
    let x: ArrayRef = Arc::new(rows().map(|n| (n % 4 != 1).then_some(-n)).collect::<Int64Array>());
    let present = rows().map(|n| n % 4 != 3).collect();
    let point = StructArray::new(vec![stored(7, "x", DataType::Int64)].into(), vec![x], Some(present));
    batch([
        (1, "n", longs(rows())),
        (2, "text", Arc::new(text) as ArrayRef),
        (3, "ratio", Arc::new(Float64Array::from_iter_values(ratio))),
        (4, "list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(list))),
        (6, "point", Arc::new(point)),
    ])
}

fn without_sizes(columns: &[WrittenColumn]) -> Vec<WrittenColumn> {
    columns.iter().map(|column| WrittenColumn { size: 0, ..column.clone() }).collect()
}

fn paged() -> WriterPropertiesBuilder {
    groups_of(10).set_data_page_row_count_limit(4).set_write_batch_size(2)
}

#[tokio::test]
async fn untouched_row_groups_are_copied_with_exact_statistics_whatever_their_footer_says() {
    let writers = [
        (paged(), "ccccc"),
        (paged().set_writer_version(WriterVersion::PARQUET_2_0).set_dictionary_enabled(false), "ccccc"),
        (paged().set_statistics_enabled(EnabledStatistics::None).set_offset_index_disabled(true), "ccccc"),
        (paged().set_statistics_enabled(EnabledStatistics::Chunk).set_bloom_filter_enabled(true), "ccccc"),
        (paged().set_created_by("parquet-cpp version 1.5.1".into()), "eeeee"),
    ];
    let integer = |number: i128| Some(Value::Integer(number));
    let text = |n: i64| Some(Value::Bytes(format!("{}{n:03}", "t".repeat(80)).into_bytes().into()));
    let column = |id, values, nulls, nans, min, max| WrittenColumn {
        field: FieldId(id),
        size: 0,
        values,
        nulls,
        nans,
        min,
        max,
    };
    // Rows 12 and 20 to 29 go.
    let expected = [
        column(1, 29, 0, 0, integer(0), integer(39)),
        column(2, 25, 4, 0, text(1), text(39)),
        column(3, 29, 0, 1, Some(Value::Float(-20.0)), Some(Value::Float(19.0))),
        column(5, 16, 20, 0, integer(1), integer(38)),
        column(7, 14, 15, 0, integer(-38), integer(0)),
    ];
    let is_removed = |n: i64| n == 12 || (20..30).contains(&n);
    for (properties, untouched) in writers {
        for folder in [Folder::local(), Folder::remote()] {
            let fixture = Fixture::new(folder, fields());
            let source = fixture.folder.data_file(parquet(&sample(0..40), properties.clone())).await;
            let files = fixture.remove(&source, (0..40).filter(|n| is_removed(*n)).map(i64::cast_unsigned)).await;
            assert_eq!(treatment(&fixture.bytes(&files[0]).await), [untouched, "eeeee", untouched]);
            let kept = fixture.folder.data_file(parquet(&sample((0..40).filter(|n| !is_removed(*n))), paged())).await;
            assert_eq!(
                fixture.rows(&files, &[]).await,
                fixture.folder.rows(&kept, &fixture.table.schema).await.unwrap()
            );
            assert_eq!(without_sizes(&files[0].columns), expected);
        }
    }
}

#[tokio::test]
async fn page_indexes_and_bloom_filters_follow_their_chunks_but_bounds_beside_nan_do_not() {
    let fixture = Fixture::local(fields());
    let source = fixture.folder.data_file(parquet(&sample(0..40), paged().set_bloom_filter_enabled(true))).await;
    let bytes = fixture.bytes(&fixture.remove(&source, [12]).await[0]).await;
    let footer = footer_with_indexes(&bytes);
    assert_eq!(footer.offset_index().unwrap()[3][0].page_locations().len(), 3);
    assert_eq!(footer.column_index().unwrap()[3][0].num_pages(), 3);
    let filter = Sbbf::read_from_column_chunk(footer.row_group(3).column(0), &bytes).unwrap().unwrap();
    assert!(filter.check(&35i64) && !filter.check(&5i64));
    let has_bounds = |group| footer.row_group(group).column(2).statistics().unwrap().max_bytes_opt().is_some();
    assert_eq!((has_bounds(0), has_bounds(3)), (false, true));
    assert_eq!(footer.row_group(0).column(2).column_index_offset(), None);

    // With a page index, this reader jumps to the page by its recorded offset.
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options).unwrap();
    let schema = Arc::clone(reader.schema());
    let selection = RowSelection::from(vec![RowSelector::skip(34), RowSelector::select(2)]);
    let batches: Vec<_> = reader.with_row_selection(selection).build().unwrap().map(Result::unwrap).collect();
    assert_eq!(concat_batches(&schema, &batches).unwrap().columns()[..3], sample(35..37).columns()[..3]);
}

#[tokio::test]
async fn only_columns_that_the_file_stores_as_the_table_now_would_are_copied() {
    let pair = |names: [(i32, &str); 2]| -> ArrayRef {
        let members = names.map(|(id, name)| stored(id, name, DataType::Int64));
        Arc::new(StructArray::new(members.to_vec().into(), vec![longs(10..14), longs(20..24)], None))
    };
    let rows = batch([
        (9, "dropped", longs(0..4)),
        (2, "widened", Arc::new(Int32Array::from_iter_values(0..4)) as ArrayRef),
        (1, "old name", longs(4..8)),
        (3, "now required", longs(0..4)),
        (5, "reordered", pair([(6, "a"), (7, "b")])),
    ]);
    let fixture = Fixture::local([
        field(1, "renamed", Type::Int64),
        field(2, "widened", Type::Int64),
        Field { nullable: false, ..field(3, "now required", Type::Int64) },
        field(4, "from the partition", Type::Int64),
        field(5, "reordered", Type::Struct(vec![field(7, "b", Type::Int64), field(6, "a", Type::Int64)])),
    ]);
    let mut source = fixture.folder.data_file(parquet(&rows, groups_of(2))).await;
    let value = Value::Integer(77);
    source.constants.push(lakecull_core::ConstantColumn { field: FieldId(4), value, overrides_file: false });
    let files = fixture.remove(&source, [3]).await;
    assert_eq!(treatment(&fixture.bytes(&files[0]).await), ["ceeeee", "eeeeee"]);
    let expected = ["4|0|0|77|{'b': 20, 'a': 10}", "5|1|1|77|{'b': 21, 'a': 11}", "6|2|2|77|{'b': 22, 'a': 12}"];
    assert_eq!(fixture.rows(&files, &[]).await, expected);
}

#[tokio::test]
async fn chunks_of_a_file_without_field_ids_get_them() {
    let fixture = Fixture::local([field(1, "x", Type::Int64), field(2, "y", Type::Int64)]);
    let rows = batch([(0, "b", longs(10..14)), (0, "a", longs(0..4))]);
    let mut source = fixture.folder.data_file(parquet(&rows, groups_of(2))).await;
    let mapping = |name: &str, id| NameMapping { name: name.into(), field: FieldId(id), children: Vec::new() };
    source.lookup = ColumnLookup::IdsElseNames([mapping("a", 1), mapping("b", 2)].into());
    let files = fixture.remove(&source, [0]).await;
    assert_eq!(treatment(&fixture.bytes(&files[0]).await), ["ee", "cc"]);
    assert_eq!(fixture.rows(&files, &[]).await, ["1|11", "2|12", "3|13"]);
}

#[tokio::test]
async fn a_large_remote_file_is_copied_in_pieces_and_read_once() {
    let fixture = Fixture::new(Folder::remote(), [field(1, "n", Type::Int64)]);
    let properties = groups_of(600_000).set_dictionary_enabled(false);
    let original = parquet(&batch([(1, "n", longs(0..600_002))]), properties);
    let source = fixture.folder.data_file(original.clone()).await;
    let mut task = super::RewriteTask { source: Arc::new(source), keep: Default::default(), removed: [600_000].into() };
    task.keep.insert_range(0..600_002);
    task.keep -= &task.removed;
    let (files, _, read) = fixture.folder.cost(fixture.rewriter(&fixture.table.schema).rewrite(task)).await;
    assert!(read < original.len() as u64 + 1000, "{read} bytes");
    let first_chunk = |file: &Bytes| {
        let (start, length) = footer_with_indexes(file).row_group(0).column(0).byte_range();
        file.slice(usize::try_from(start).unwrap()..usize::try_from(start + length).unwrap())
    };
    assert!(first_chunk(&fixture.bytes(&files.unwrap()[0]).await) == first_chunk(&original));
}
