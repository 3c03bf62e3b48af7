//! Deletes that replace a file by a copy without the rows.

use lakecull::{Change, ConflictReason, ErrorKind, Replace, Table, WriteMode};

use super::faults::{Fault, Trial, sweep};
use super::{all_but, assert_error, conflict};
use crate::rig::Rig;
use crate::rows::{input, rows, rows_named};
use crate::seams::{Call, Moment};

fn rewriting(table: &Table, condition: &str) -> Change {
    table.delete(condition).mode(WriteMode::CopyOnWrite)
}

pub(crate) async fn a_copy_lacks_the_old_and_the_new_deletes(rig: &Rig) {
    let events = rig.events_by_day(0..400).await;
    events.delete("id IN (1, 301)").await.unwrap();
    events.expect_ids(all_but(400, &[1, 301])).await;

    let condition = "id IN (1, 2, 101) OR day = 2";
    let preview = rig.without_a_trace(rewriting(&events, condition).dry_run(true)).await.unwrap();
    assert_error(&rig.refusal(rewriting(&events, condition).max_rows(101)).await, ErrorKind::Guard, &["102"]);
    for report in [preview, rewriting(&events, condition).await.unwrap()] {
        assert_eq!((report.rows_deleted, report.rows_inserted, report.delete_files_written), (102, 0, 0));
        assert_eq!((report.files_rewritten, report.data_files_written, report.files_dropped), (2, 2, 1));
    }
    assert_eq!((events.live_data_files().await.len(), events.live_delete_files().await.len()), (3, 1));
    events.expect_ids(all_but(400, &[1, 2, 101, 301]).filter(|id| !(200..300).contains(id))).await;
}

pub(crate) async fn an_upsert_copies_the_rows_that_it_leaves(rig: &Rig) {
    let (events, new) = (rig.one_file(0..100).await, rows_named(95..105, "new"));
    let upsert = events.overwrite(input(&new), Replace::On(vec!["id".to_owned()]));
    let report = upsert.mode(WriteMode::CopyOnWrite).await.unwrap();
    assert_eq!((report.rows_deleted, report.rows_inserted, report.files_rewritten), (5, 10, 1));
    events.expect(&[rows(0..95), new].concat()).await;
}

pub(crate) async fn a_copy_never_brings_back_a_row_that_a_rival_deleted(rig: &Rig) {
    let losses =
        [(WriteMode::MergeOnRead, ConflictReason::DeletesChanged), (WriteMode::CopyOnWrite, ConflictReason::FileGone)];
    for (rivals_mode, reason) in losses {
        let events = rig.one_file(0..100).await;
        let (patient, rival) = (events.rival().await, events.rival().await);
        let gives_up = events.plan(rewriting(&events, "id = 1")).await;
        let retries = patient.plan(rewriting(&patient, "id = 2").retries(1)).await;
        rival.delete("id = 3").mode(rivals_mode).await.unwrap();

        conflict(gives_up.finish().await, reason);
        assert_eq!(retries.finish().await.unwrap().attempts, 2);
        events.expect_ids(all_but(100, &[2, 3])).await;
    }
}

pub(crate) async fn a_mask_conflicts_with_the_rewrite_of_its_file(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let held = events.plan(events.delete("id = 50")).await;
    rewriting(&*events.rival().await, "id = 3").await.unwrap();
    conflict(held.finish().await, ConflictReason::FileGone);
    events.expect_ids(all_but(100, &[3])).await;
}

pub(crate) async fn a_retry_copies_only_the_file_that_changed(rig: &Rig) {
    let events = rig.events_by_day(0..300).await;
    let held = events.plan(rewriting(&events, "id IN (1, 101, 201)").retries(1)).await;
    events.rival().await.delete("id = 102").await.unwrap();

    events.probe.reset();
    assert_eq!(held.finish().await.unwrap().files_rewritten, 3);
    let mut copied: Vec<String> = Vec::new();
    for call in events.probe.calls() {
        if let Call::Write(path) = call
            && path.ends_with(".parquet")
            && !copied.contains(&path)
        {
            copied.push(path);
        }
    }
    assert!(matches!(copied.as_slice(), [only] if only.contains("day=1/")), "{copied:?}");
    events.expect_ids(all_but(300, &[1, 101, 102, 201])).await;
}

/// Rewrites a file that has a delete file and one that has none, and drops a third.
async fn a_rewrite(rig: &Rig) -> Trial {
    let masking = super::faults::a_delete(rig).await;
    Trial { change: Box::new(|table: &Table| rewriting(table, "id IN (1, 101) OR day = 2")), ..masking }
}

pub(crate) async fn each_call_of_a_rewrite_loses_its_answer(rig: &Rig) {
    sweep(rig, a_rewrite, Fault::Cut(Moment::After)).await;
}
