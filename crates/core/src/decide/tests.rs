use std::ops::Range;

use super::*;
use crate::{ColumnLookup, DataFileId, DeleteSource, ErrorKind, Facts, FileFormat, Payload, SnapshotId, StoredFile};

fn stored(location: &str) -> StoredFile {
    StoredFile::plain(location.to_owned(), 100)
}

fn old(id: i64, source: DeleteSource, carry: Carry, on_retire: OnRetire, positions: Range<u64>) -> OldDelete {
    let (since, count) = (Some(SnapshotId::new(id)), Some(positions.end - positions.start));
    OldDelete {
        entry: ExistingDelete { id: DeleteId::Number(id), source, since, count, carry, on_retire },
        positions: DatedPositions::new(since, positions.collect()),
    }
}

fn delete_file(id: i64, positions: Range<u64>) -> OldDelete {
    let source = DeleteSource::Positions { file: stored("delete.parquet"), shared: false };
    old(id, source, Carry::Always, OnRetire::Ends, positions)
}

fn inlined(id: i64, positions: Range<u64>) -> OldDelete {
    old(id, DeleteSource::Inlined(DatedPositions::default()), Carry::IfOverlapping, OnRetire::Folds, positions)
}

fn equality(id: i64, positions: Range<u64>) -> OldDelete {
    let source = DeleteSource::Equality { file: stored("keys.parquet"), fields: [].into() };
    old(id, source, Carry::Never, OnRetire::Stays, positions)
}

fn ten_rows(deletes: &[OldDelete]) -> DataFile {
    DataFile {
        id: DataFileId::Number(1),
        stored: stored("data.parquet"),
        format: FileFormat::Parquet,
        record_count: 10,
        first_row_id: None,
        version: None,
        has_later_rows: false,
        dates_rows: false,
        sort_order: None,
        lookup: ColumnLookup::IdsElsePosition,
        constants: Vec::new(),
        facts: Facts::default(),
        deletes: deletes.iter().map(|delete| delete.entry.clone()).collect(),
        payload: Payload::default(),
    }
}

fn decided(matches: Range<u64>, deletes: &[OldDelete]) -> Result<Decision> {
    decide(&ten_rows(deletes), &Matches::Some(matches.collect()), deletes.to_vec(), WriteMode::MergeOnRead)
}

fn content(carried: &[(i64, Range<u64>)], new: Range<u64>) -> DeleteContent {
    let mut content = DeleteContent { new: new.collect(), ..DeleteContent::default() };
    for (id, positions) in carried {
        content.absorbs.push(DeleteId::Number(*id));
        content.carried.add(Some(SnapshotId::new(*id)), positions.clone().collect());
    }
    content
}

#[test]
fn matches_that_are_already_deleted_leave_the_file_alone() {
    assert_eq!(decided(1..5, &[delete_file(1, 0..3), inlined(2, 3..5)]).unwrap(), Decision::Keep);
}

#[test]
fn a_mask_carries_the_delete_file_and_leaves_inlined_positions_out() {
    let decision = decided(1..7, &[delete_file(1, 0..3), inlined(2, 3..5)]).unwrap();
    assert_eq!(decision, Decision::Mask(content(&[(1, 0..3)], 5..7)));
}

#[test]
fn a_position_deleted_twice_is_repaired_under_its_earliest_date() {
    let decision = decided(6..7, &[delete_file(1, 0..3), inlined(2, 2..5)]).unwrap();
    assert_eq!(decision, Decision::Mask(content(&[(1, 0..3), (2, 3..5)], 6..7)));
}

#[test]
fn the_last_live_rows_retire_the_file() {
    let decision = decided(2..10, &[delete_file(1, 0..4)]).unwrap();
    assert_eq!(decision, Decision::Retire { removed: (4..10).collect(), fold: None });
}

#[test]
fn inlined_positions_are_folded_when_the_file_retires() {
    let decision = decided(5..10, &[delete_file(1, 0..3), inlined(2, 3..5)]).unwrap();
    let fold = Some(content(&[(1, 0..3), (2, 3..5)], 0..0));
    assert_eq!(decision, Decision::Retire { removed: (5..10).collect(), fold });
}

#[test]
fn overlapping_counts_that_add_up_to_the_file_do_not_retire_it() {
    let deletes = [delete_file(1, 0..4), delete_file(2, 0..4)];
    assert!(matches!(decided(4..6, &deletes).unwrap(), Decision::Mask(_)));
    assert_eq!(count_without_reading(&ten_rows(&deletes)), None);
}

#[test]
fn rows_hidden_by_key_are_not_counted_and_never_empty_a_file() {
    assert_eq!(decided(3..10, &[equality(1, 0..5)]).unwrap(), Decision::Mask(content(&[], 5..10)));
}

#[test]
fn a_position_past_the_end_is_corruption_that_names_its_file() {
    let error = decided(0..1, &[delete_file(1, 9..11)]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.to_string().contains("delete.parquet names position 10"), "{error}");
}

#[test]
fn one_counted_delete_file_gives_the_live_rows_unread() {
    assert_eq!(count_without_reading(&ten_rows(&[delete_file(1, 0..4)])), Some(6));
    assert_eq!(count_without_reading(&ten_rows(&[inlined(1, 0..4)])), None);
}
