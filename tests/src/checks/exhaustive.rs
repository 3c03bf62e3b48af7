//! Checks that take too long for every run: the remaining sweeps of faults, and a commit of very many files.

use std::collections::HashSet;
use std::sync::Arc;

use lakecull::{Operation, SnapshotId, Table};
use lakecull_core::{
    Begun, ChangeSet, CommitRecord, DataFile, DeleteEncoding, Expectations, FieldId, FileChange, NewDataFile,
    StoredFile, Value, WrittenColumn, WrittenDelete,
};

use super::faults::{Fault, Trial, a_delete, sweep};
use super::matching;
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{input, rows, rows_named};
use crate::seams::Moment;

pub(crate) async fn each_call_of_a_delete_is_refused(rig: &Rig) {
    sweep(rig, a_delete, Fault::Refused).await;
}

pub(crate) async fn each_call_of_a_delete_is_cut_off_before_it_acts(rig: &Rig) {
    sweep(rig, a_delete, Fault::Cut(Moment::Before)).await;
}

pub(crate) async fn a_delete_is_dropped_before_each_call(rig: &Rig) {
    sweep(rig, a_delete, Fault::Dropped(Moment::Before)).await;
}

pub(crate) async fn each_call_of_an_overwrite_is_refused(rig: &Rig) {
    sweep(rig, an_overwrite, Fault::Refused).await;
}

pub(crate) async fn an_overwrite_is_dropped_after_each_call(rig: &Rig) {
    sweep(rig, an_overwrite, Fault::Dropped(Moment::After)).await;
}

async fn an_overwrite(rig: &Rig) -> Trial {
    let change = Box::new(|table: &Table| table.overwrite(input(&rows_named(5..15, "new")), matching("id >= 5")));
    let new = [rows(0..5), rows_named(5..15, "new")].concat();
    Trial { events: rig.one_file(0..10).await, change, old: rows(0..10), new }
}

/// The files are entries in the catalog and nothing more: what is tested is the size of statements and packets.
pub(crate) async fn a_hundred_thousand_files_fit_one_commit(rig: &Rig) {
    const FILES: u32 = 100_000;
    let events = rig.events_by_day(0..0).await;
    let layout = events.state().await.layout;
    let stored = |name: String| StoredFile {
        location: format!("{}{name}", layout.folder),
        size: 1000,
        footer_size: Some(100),
        key: None,
    };
    let unique = || format!("ducklake-{}", uuid::Uuid::new_v4());

    let data_file = |day: u32| {
        let bound = |offset: i128| Some(Value::Integer(i128::from(day) * 100 + offset));
        let id =
            WrittenColumn { field: FieldId(1), size: 10, values: 3, nulls: 0, nans: 0, min: bound(0), max: bound(2) };
        let partition = vec![Value::Integer(day.into())];
        NewDataFile {
            stored: stored(unique() + ".parquet"),
            record_count: 3,
            partition,
            columns: vec![id],
            lineage: lakecull_core::Lineage::Fresh,
            sort_order: None,
        }
    };
    commit(&events, |_| (Vec::new(), (0..FILES).map(data_file).collect())).await;
    assert_eq!(events.scan().count().await.unwrap(), 3 * u64::from(FILES));

    // An Iceberg position file may list a row twice, so counting what it hides means opening it, and none exists.
    let catalog_has_counts = !matches!(layout.deletes, DeleteEncoding::Positions(_));
    for count in [1, 2] {
        let files = events.state().await.files;
        let mask = |file: &Arc<DataFile>, snapshot| {
            let since = file.deletes.first().and_then(|old| old.since);
            let with = WrittenDelete {
                stored: stored(unique() + "-delete.parquet"),
                count,
                blob: (layout.deletes == DeleteEncoding::Vector).then_some(4..50),
                absorbs: file.deletes.iter().map(|old| old.id.clone()).collect(),
                dates: since.map(|since| since..=snapshot),
            };
            FileChange::Mask { file: Arc::clone(file), with }
        };
        commit(&events, |snapshot| (files.iter().map(|file| mask(file, snapshot)).collect(), Vec::new())).await;
        let masked = events.state().await.files;
        let before: HashSet<_> = files.iter().flat_map(|file| &file.deletes).map(|old| &old.id).collect();
        let has_new_mask = |file: &&Arc<DataFile>| matches!(&file.deletes[..], [only] if !before.contains(&only.id));
        assert_eq!(masked.iter().filter(has_new_mask).count(), FILES as usize);
        if catalog_has_counts {
            assert_eq!(events.scan().count().await.unwrap(), (3 - count) * u64::from(FILES));
        }
    }

    events.probe.reset();
    if catalog_has_counts {
        let report = events.delete("id >= 100").await.unwrap();
        assert_eq!((report.rows_deleted, report.files_dropped_unread), (u64::from(FILES) - 1, u64::from(FILES) - 1));
    } else {
        let all_but_one = events.state().await.files.into_iter().skip(1);
        commit(&events, |_| (all_but_one.map(|file| FileChange::Retire { file, folded: None }).collect(), Vec::new()))
            .await;
    }
    assert!(events.probe.round_trips() < 100, "{} round trips", events.probe.round_trips());
    assert_eq!((events.live_data_files().await.len(), events.live_delete_files().await.len()), (1, 1));
}

async fn commit(events: &Events, change: impl FnOnce(SnapshotId) -> (Vec<FileChange>, Vec<NewDataFile>)) {
    let base = Arc::new(events.state().await);
    let expects = Expectations { files: base.files.clone(), adds_rows: true, ..Expectations::new(base) };
    let Begun::Claimed(mut claim) = events.rig.catalog.begin(&expects).await.unwrap() else {
        panic!("no key was given")
    };
    let (files, added) = change(claim.snapshot());
    let record = CommitRecord {
        rows_deleted: files.len() as u64,
        rows_inserted: added.iter().map(|file| file.record_count).sum(),
        ..CommitRecord::new(uuid::Uuid::new_v4(), if added.is_empty() { Operation::Delete } else { Operation::Append })
    };
    claim.stage(&expects, &ChangeSet { files, added, ..ChangeSet::new(record) }).await.unwrap();
    claim.commit().await.unwrap();
}

pub(crate) async fn each_call_of_a_compaction_loses_its_answer(rig: &Rig) {
    super::compact::sweep(rig).await;
}

pub(crate) async fn each_call_of_an_erasure_is_refused(rig: &Rig) {
    super::erasure::sweep(rig, Fault::Refused, crate::seams::Call::is_io).await;
}

pub(crate) async fn an_erasure_is_dropped_after_each_write(rig: &Rig) {
    super::erasure::sweep(rig, Fault::Dropped(Moment::After), super::erasure::is_write).await;
}
