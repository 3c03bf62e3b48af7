//! The rows of the new files: their partitions, their lineage, their sizes and their provenance.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray};
use arrow::datatypes::TimeUnit;
use futures::future::try_join_all;
use lakecull_core::partition::{PartitionField, Transform};
use lakecull_core::{DataFile, ErrorKind, Field, FieldId, Lineage, ParquetFlavor, Type, Value, Zone};
use parquet::file::metadata::KeyValue;

use super::{Fixture, footer_with_indexes, treatment, without};
use crate::parquet_file::columns::lineage_fields;
use crate::read::FileBatch;
use crate::read::tests::fixture::{Folder, batch, entry, field, groups_of, longs, parquet, schema};
use crate::rewrite::{Provenance, Rewriter, provenance};
use crate::write::confirm_writable;

fn numbers() -> Fixture {
    Fixture::local([field(1, "n", Type::Int64)])
}

async fn file_of(fixture: &Fixture, values: impl IntoIterator<Item = i64>, group_rows: usize) -> DataFile {
    fixture.folder.data_file(parquet(&batch([(1, "n", longs(values))]), groups_of(group_rows))).await
}

fn by_tens(mut fixture: Fixture) -> Fixture {
    let key = PartitionField { source: FieldId(1), transform: Transform::Truncate(10), name: "tens".into() };
    fixture.table.layout.partitioning.fields.push(key);
    fixture
}

#[tokio::test]
async fn partitions_are_worked_out_from_the_kept_rows() {
    let fixture = by_tens(numbers());
    let source = file_of(&fixture, [11, 12, 13, 25], 2).await;
    let files = fixture.remove(&source, [3]).await;
    assert_eq!((files.len(), &files[0].partition), (1, &vec![Value::Integer(10)]));
    assert_eq!(treatment(&fixture.bytes(&files[0]).await), ["c", "e"]);

    for group_rows in [1, 2, 4] {
        let files = fixture.remove(&file_of(&fixture, [11, 12, 13, 25], group_rows).await, [2]).await;
        let partitions: Vec<_> = files.iter().map(|file| (file.partition[0].clone(), file.record_count)).collect();
        assert_eq!(partitions, [(Value::Integer(10), 2), (Value::Integer(20), 1)]);
        assert_eq!(fixture.rows(&files, &[]).await, ["11", "12", "25"]);
    }
}

#[tokio::test]
async fn stored_lineage_beats_inherited_lineage() {
    for mut fixture in [numbers(), by_tens(numbers())] {
        fixture.table.layout.lineage = Lineage::KeepsIdsAndVersions;
        let lineage = lineage_fields(Lineage::KeepsIdsAndVersions, ParquetFlavor::Iceberg);
        let some = |values: [Option<i64>; 5]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
        let rows = batch([
            (1, "n", longs([1, 2, 3, 4, 15])),
            (2_147_483_540, "_row_id", some([Some(7), Some(8), None, Some(9), None])),
            (2_147_483_539, "_last_updated_sequence_number", some([Some(2), None, None, Some(3), None])),
        ]);
        let source = DataFile { version: Some(5), ..fixture.folder.data_file(parquet(&rows, groups_of(2))).await };
        let files = fixture.remove(&source, [3]).await;
        assert_eq!(fixture.rows(&files, &lineage).await, ["1|7|2", "2|8|5", "3|1002|5", "15|1004|5"]);
        assert!(files.iter().all(|file| file.lineage == Lineage::KeepsIdsAndVersions && file.columns.len() == 1));
        if files.len() == 1 {
            assert_eq!(treatment(&fixture.bytes(&files[0]).await), ["cce", "eee", "cee"]);
        }

        let upgraded = DataFile { first_row_id: None, version: Some(5), ..file_of(&fixture, [1, 2], 2).await };
        assert_eq!(fixture.rows(&fixture.remove(&upgraded, [0]).await, &lineage).await, ["2|90000|NULL"]);
    }
}

#[tokio::test]
async fn a_ducklake_row_without_an_id_is_an_error() {
    let mut fixture = numbers();
    (fixture.table.layout.flavor, fixture.table.layout.lineage) = (ParquetFlavor::DuckDb, Lineage::KeepsIds);
    let source = DataFile { first_row_id: None, ..file_of(&fixture, [1, 2], 2).await };
    let error = fixture.rewriter(&fixture.table.schema).rewrite(without(&source, [0])).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("ids of its rows"), "{error}");
}

#[tokio::test]
async fn gathered_rows_get_the_current_schema_and_keep_their_ids_but_not_their_versions() {
    let mut fixture = Fixture::local([field(3, "added", Type::Int64), field(1, "renamed", Type::Int64)]);
    fixture.table.layout.lineage = Lineage::KeepsIdsAndVersions;
    let then = Arc::new(schema([field(1, "n", Type::Int32), field(2, "dropped", Type::Int64)]));
    let rows = |first| {
        batch([(1, "n", Arc::new(Int32Array::from(vec![first, first + 1])) as ArrayRef), (2, "dropped", longs([0, 0]))])
    };
    let mut from_files = Vec::new();
    for (first, position) in [(10, 0), (20, 1)] {
        from_files
            .push((Arc::new(fixture.folder.data_file(parquet(&rows(first), groups_of(9))).await), [position].into()));
    }
    let inlined = FileBatch { batch: rows(30), row_ids: Some(vec![5, 6].into()) };
    let files = fixture.rewriter(&then).gather(from_files, vec![inlined]).await.unwrap();
    let lineage = lineage_fields(Lineage::KeepsIdsAndVersions, ParquetFlavor::Iceberg);
    let expected = ["NULL|10|1000|NULL", "NULL|21|1001|NULL", "NULL|30|5|NULL", "NULL|31|6|NULL"];
    assert_eq!(fixture.rows(&files, &lineage).await, expected);
    assert_eq!((files.len(), files[0].lineage), (1, Lineage::KeepsIds));
    assert_eq!(provenance(&fixture.folder.storage, &files[0].stored).await.unwrap(), None);
}

#[tokio::test]
async fn every_copy_names_its_source_and_the_rows_that_this_change_removed() {
    let mut small_files = Fixture::new(Folder::remote(), [field(1, "n", Type::Int64)]);
    small_files.table.layout.target_file_size = 1;
    for fixture in [small_files, by_tens(numbers())] {
        let source = file_of(&fixture, 5..17, 6).await;
        let mut task = without(&source, [1, 8]);
        task.keep.remove(0);
        let files = fixture.rewriter(&fixture.table.schema).rewrite(task).await.unwrap();
        assert_eq!(fixture.rows(&files, &[]).await, ["7", "8", "9", "10", "11", "12", "14", "15", "16"]);
        assert_eq!(files.len(), 2);
        for file in &files {
            let expected = Provenance { source: source.stored.location.clone(), removed: [1, 8].into() };
            assert_eq!(provenance(&fixture.folder.storage, &file.stored).await.unwrap(), Some(expected));
        }

        let again = fixture.remove(&entry(files[0].stored.clone(), files[0].record_count), [0]).await;
        let found = provenance(&fixture.folder.storage, &again[0].stored).await.unwrap().unwrap();
        assert_eq!((&found.source, found.removed), (&files[0].stored.location, [0].into()));
    }
}

#[tokio::test]
async fn provenance_of_another_file_is_void_and_that_of_another_version_is_refused() {
    let fixture = numbers();
    let with_entry = async |entry: &str| {
        let entries = vec![KeyValue::new("lakecull.provenance".into(), entry.to_owned())];
        let bytes = parquet(&batch([(1, "n", longs([1]))]), groups_of(1).set_key_value_metadata(Some(entries)));
        provenance(&fixture.folder.storage, &fixture.folder.put(bytes).await).await.map_err(|error| error.kind())
    };
    let entry = |file: &str| format!(r#"{{"version":1,"file":"{file}","source":"s","offset":4,"length":20}}"#);
    assert_eq!(with_entry(&entry("file-0")).await, Err(ErrorKind::Corrupt));
    assert_eq!(with_entry(&entry("other")).await, Ok(None));
    assert_eq!(with_entry(r#"{"version":2}"#).await, Err(ErrorKind::Unsupported));
    assert_eq!(with_entry("{").await, Err(ErrorKind::Corrupt));
}

#[tokio::test]
async fn new_row_groups_end_at_the_limits_of_rows_and_bytes() {
    let group_rows = async |fixture: &Fixture, files: &[lakecull_core::NewDataFile]| -> Vec<i64> {
        footer_with_indexes(&fixture.bytes(&files[0]).await).row_groups().iter().map(|group| group.num_rows()).collect()
    };
    let mut fixture = numbers();
    fixture.table.layout.row_group_rows = 4;
    let files = fixture.remove(&file_of(&fixture, 0..20, 10).await, [0]).await;
    assert_eq!(group_rows(&fixture, &files).await, [4, 4, 1, 10]);

    // The text is not stored as the table wants it, and is too large to be held beside copies of the numbers.
    let mut fixture =
        Fixture::local([field(1, "n", Type::Int64), Field { nullable: false, ..field(2, "t", Type::Varchar) }]);
    fixture.group_bytes = 1000;
    let text = |n: i64| format!("{}{n}", "x".repeat(50_000));
    let texts: StringArray = (0..200).map(|n| Some(text(n))).collect();
    let rows = batch([(1, "n", longs(0..200)), (2, "t", Arc::new(texts) as ArrayRef)]);
    let files = fixture.remove(&fixture.folder.data_file(parquet(&rows, groups_of(199))).await, [199]).await;
    assert!(group_rows(&fixture, &files).await.len() > 1);
    assert!(fixture.rows(&files, &[]).await.into_iter().eq((0..199).map(|n| format!("{n}|{}", text(n)))));
}

#[tokio::test]
async fn many_rewrites_at_once_share_the_budget_and_all_finish() {
    let fixture = by_tens(numbers());
    let rewriter = fixture.rewriter(&fixture.table.schema);
    let mut tasks = Vec::new();
    for file in 0..80 {
        tasks.push(without(&file_of(&fixture, file..file + 6, 1).await, [2]));
    }
    let copies = try_join_all(tasks.into_iter().map(|task| rewriter.rewrite(task))).await.unwrap();
    for (file, copies) in (0..).zip(copies) {
        assert_eq!(fixture.rows(&copies, &[]).await, [0, 1, 3, 4, 5].map(|row| (file + row).to_string()));
    }
}

#[tokio::test]
async fn a_dry_run_counts_and_writes_nothing() {
    let fixture = by_tens(numbers());
    let reader = fixture.folder.reader(fixture.table.clone());
    let rewriter = Rewriter::new(reader, Arc::new(fixture.table.clone()), Zone::UTC, None);
    for (values, expected) in [([1, 2, 3], vec![2]), ([1, 2, 13], vec![1, 1])] {
        let files = rewriter.rewrite(without(&file_of(&fixture, values, 2).await, [0])).await.unwrap();
        assert_eq!(files.iter().map(|file| file.record_count).collect::<Vec<_>>(), expected);
    }
    assert_eq!(fixture.folder.storage.usage().bytes_written, 0);
}

#[test]
fn a_table_is_writable_unless_a_type_or_a_transform_forbids_it() {
    let kind = |fixture: Fixture| confirm_writable(&fixture.table).map_err(|error| error.kind());
    assert_eq!(kind(by_tens(numbers())), Ok(()));
    for ty in [Type::Opaque("geography".into()), Type::Time(TimeUnit::Nanosecond), Type::Struct(Vec::new())] {
        assert_eq!(kind(Fixture::local([field(1, "x", ty)])), Err(ErrorKind::Unsupported));
    }
    assert_eq!(kind(by_tens(Fixture::local([field(1, "x", Type::Float64)]))), Err(ErrorKind::Unsupported));
}
