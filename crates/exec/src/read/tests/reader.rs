use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use lakecull_core::{
    DataFile, DatedPositions, DeleteSource, ErrorKind, FieldId, InlinedRows, Positions, Schema, SnapshotId, Type,
};

use super::deletes::container;
use super::fixture::*;
use crate::read::{FileBatch, Reader, Rows};

fn one_long() -> Schema {
    schema([field(1, "a", Type::Int64)])
}

fn values<'a>(batches: impl IntoIterator<Item = &'a RecordBatch>) -> Vec<i64> {
    batches.into_iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec()).collect()
}

async fn scanned(reader: &Reader) -> Vec<i64> {
    let values = values(&reader.scan().try_collect::<Vec<_>>().await.unwrap());
    assert_eq!(reader.count().await.unwrap(), values.len() as u64);
    values
}

async fn at(folder: &Folder, file: &DataFile, positions: Positions) -> (Vec<i64>, Vec<i64>) {
    let stream =
        folder.reader(table(&one_long(), [])).read(Arc::new(file.clone()), Rows::At(positions), &[FieldId(1)], true);
    let read: Vec<FileBatch> = stream.try_collect().await.unwrap();
    let ids = read.iter().flat_map(|rows| rows.row_ids.as_ref().unwrap().values().to_vec()).collect();
    (values(read.iter().map(|rows| &rows.batch)), ids)
}

#[tokio::test]
async fn a_scan_gives_live_matching_rows_in_order_and_then_inlined_ones() {
    for folder in [Folder::local(), Folder::remote()] {
        let mut files = Vec::new();
        for first in (0..400).step_by(10) {
            let mut file = folder.data_file(parquet(&batch([(1, "a", longs(first..first + 10))]), groups_of(3))).await;
            file.deletes = [[0, 1], [1, 9]]
                .map(|gone| delete(DeleteSource::Inlined(DatedPositions::new(None, gone.into())), Some(2)))
                .into();
            files.push(file);
        }
        let mut table = table(&one_long(), files);
        table.selection.predicate = bind(&table.schema, "a > 14");
        let inlined =
            RecordBatch::try_new(table.schema.to_arrow(&[FieldId(1)]).unwrap(), vec![longs([3, 999])]).unwrap();
        table.inlined.push(InlinedRows { keys: Vec::new(), batch: inlined });
        let expected: Vec<i64> = (15..400).filter(|value| (2..9).contains(&(value % 10))).chain([999]).collect();
        assert_eq!(scanned(&folder.reader(table)).await, expected);
    }
}

#[tokio::test]
async fn an_older_snapshot_sees_neither_later_rows_nor_later_deletes() {
    let folder = Folder::local();
    let rows = batch([(1, "a", longs(0..5)), (2_147_483_539, "snapshot", longs([2, 2, 3, 2, 5]))]);
    let mut file = folder.data_file(parquet(&rows, groups_of(2))).await;
    let dated =
        [(3, 0), (6, 1)].map(|(date, position)| DatedPositions::new(Some(SnapshotId::new(date)), [position].into()));
    file.deletes = vec![delete(DeleteSource::Inlined(DatedPositions::merge(dated)), Some(2))];
    for (through, expected) in
        [(Some(2), vec![0, 1, 3]), (Some(3), vec![1, 2, 3]), (Some(5), vec![1, 2, 3, 4]), (None, vec![2, 3, 4])]
    {
        file.has_later_rows = through.is_some_and(|through| through < 5);
        let mut table = table(&one_long(), [file.clone()]);
        table.dated_through = through.map(SnapshotId::new);
        assert_eq!(scanned(&folder.reader(table)).await, expected);
    }
}

#[tokio::test]
async fn each_snapshot_sees_the_latest_of_cumulative_vectors_that_is_not_after_it() {
    let folder = Folder::local();
    let mut file = folder.data_file(parquet(&batch([(1, "a", longs(0..4))]), groups_of(2))).await;
    let puffin = folder.put(container(&[(3, [1].into()), (5, [1, 3].into()), (8, [0, 1, 3].into())])).await;
    file.deletes = vec![delete(DeleteSource::Vector { file: puffin, blob: None }, Some(3))];
    for (through, expected) in
        [(Some(2), vec![0, 1, 2, 3]), (Some(4), vec![0, 2, 3]), (Some(5), vec![0, 2]), (None, vec![2])]
    {
        let mut table = table(&one_long(), [file.clone()]);
        table.dated_through = through.map(SnapshotId::new);
        let reader = folder.reader(table);
        assert_eq!((reader.count().await.unwrap(), scanned(&reader).await), (expected.len() as u64, expected));
    }
}

#[tokio::test]
async fn a_count_that_the_catalog_settles_reads_nothing() {
    let folder = Folder::remote();
    let mut file = entry(folder.put(Vec::new()).await, 10);
    file.deletes = vec![delete(DeleteSource::Positions { file: folder.put(Vec::new()).await, shared: false }, Some(3))];
    let (count, requests, _) = folder.cost(folder.reader(table(&one_long(), [file])).count()).await;
    assert_eq!((count.unwrap(), requests), (7, 0));
}

#[tokio::test]
async fn rows_at_positions_come_with_their_ids_from_only_their_row_groups() {
    let folder = Folder::remote();
    let file = folder.data_file(parquet(&batch([(1, "a", longs(0..1000))]), groups_of(100))).await;
    let (read, requests, _) = folder.cost(at(&folder, &file, [5, 7, 950].into())).await;
    assert_eq!((read, requests), ((vec![5, 7, 950], vec![1005, 1007, 1950]), 3));

    let beyond =
        folder.reader(table(&one_long(), [])).read(Arc::new(file.clone()), Rows::At([1000].into()), &[], false);
    assert_names(&beyond.try_collect::<Vec<_>>().await.unwrap_err(), ErrorKind::Corrupt, &file.stored, "position 1000");
}

#[tokio::test]
async fn stored_row_ids_win_and_null_ones_are_inherited() {
    let folder = Folder::local();
    let ids = Arc::new(Int64Array::from(vec![Some(70), None, Some(50)]));
    let file =
        folder.data_file(parquet(&batch([(1, "a", longs(0..3)), (2_147_483_540, "id", ids)]), groups_of(9))).await;
    assert_eq!(at(&folder, &file, [0, 1, 2].into()).await.1, [70, 1001, 50]);
}

#[tokio::test]
async fn a_row_group_larger_than_one_step_arrives_whole() {
    let folder = Folder::local();
    let file = folder
        .data_file(parquet(&batch([(1, "a", longs(0..400_000))]), groups_of(1 << 20).set_dictionary_enabled(false)))
        .await;
    let mut positions = Positions::new();
    positions.insert_range(10..399_000);
    assert!(at(&folder, &file, positions).await == ((10..399_000).collect(), (1010..400_000).collect()));
}
