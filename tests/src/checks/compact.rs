//! Compaction changes files and no row, whatever fails and whoever writes meanwhile.

use lakecull::{Cancel, Compaction, ConflictReason, ErrorKind, Operation, Stage};

use super::faults::{Fault, run_with_fault};
use super::{all_but, assert_error, conflict};
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{input, rows};
use crate::seams::{Call, Moment};

/// Three files, of which two have lost a row.
async fn fragmented(rig: &Rig) -> Events {
    let events = rig.events([0..10, 10..20, 20..30]).await;
    events.delete("id IN (1, 11)").await.unwrap();
    events.expect_ids(all_but(30, &[1, 11])).await;
    events
}

fn counts(report: &Compaction) -> (u64, u64, u64) {
    (report.files_rewritten, report.data_files_written, report.rows_purged)
}

async fn live_files(events: &Events) -> (usize, usize) {
    (events.live_data_files().await.len(), events.live_delete_files().await.len())
}

pub(crate) async fn files_are_merged_and_purged_once(rig: &Rig) {
    let events = fragmented(rig).await;
    assert_eq!(counts(&rig.without_a_trace(events.compact().dry_run(true)).await.unwrap()), (3, 1, 2));
    let (seen, progress) = std::sync::mpsc::channel();
    let report = events.compact().on_progress(move |progress| seen.send(progress).unwrap()).await.unwrap();
    assert_eq!((counts(&report), live_files(&events).await), ((3, 1, 2), (1, 0)));
    let last = progress.try_iter().filter(|progress| progress.stage == Stage::Rewriting).last().unwrap();
    assert_eq!((last.rows_done, last.rows_total), (30, Some(30)));
    let commit = events.newest_commit().await;
    assert_eq!((vec![commit.snapshot()], commit.operation()), (report.snapshots, Some(Operation::Compact)));
    events.expect_ids(all_but(30, &[1, 11])).await;

    assert_eq!(counts(&rig.without_a_trace(events.compact()).await.unwrap()), (0, 0, 0));
    assert_eq!(rig.without_a_trace(events.repair()).await.unwrap().snapshot, None);
    let keyed = rig.without_a_trace(events.compact().idempotency_key("nightly")).await.unwrap_err();
    assert_error(&keyed, ErrorKind::InvalidInput, &["idempotency_key"]);
}

pub(crate) async fn a_condition_narrows_the_files_and_partitions_stay_apart(rig: &Rig) {
    let events = rig.table(Some("day"), [90..110, 110..210, 210..220]).await;
    assert_eq!(counts(&events.compact_where("day = 2").await.unwrap()), (2, 1, 0));
    assert_eq!(counts(&events.compact().await.unwrap()), (2, 1, 0));
    events.expect_ids(90..220).await;
    assert_eq!(events.delete("day = 1").await.unwrap().files_dropped_unread, 1);
}

pub(crate) async fn earlier_changes_can_still_be_undone(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    // The two appends hold equal rows, and each undo must take only its own.
    let first = events.append(input(&rows(10..20))).await.unwrap().snapshot.unwrap();
    events.append(input(&rows(15..25))).await.unwrap();
    let deleted = events.delete("id IN (1, 24)").await.unwrap().snapshot.unwrap();
    let compacted = events.compact().await.unwrap().snapshots[0];
    assert_error(&rig.refusal(events.undo(compacted)).await, ErrorKind::InvalidInput, &["changes no row"]);

    events.undo(deleted).await.unwrap();
    events.expect_ids((0..20).chain(15..25)).await;
    events.compact().await.unwrap();
    assert_eq!(events.undo(first).await.unwrap().rows_deleted, 10);
    events.expect_ids((0..10).chain(15..25)).await;
}

pub(crate) async fn an_append_meanwhile_is_no_conflict_and_is_left_alone(rig: &Rig) {
    let events = fragmented(rig).await;
    let held = events.plan(events.compact()).await;
    events.rival().await.append(input(&rows(30..40))).await.unwrap();
    assert_eq!(held.finish().await.unwrap().attempts, 1);
    assert_eq!(live_files(&events).await, (2, 0));
    events.expect_ids(all_but(40, &[1, 11])).await;
}

pub(crate) async fn without_retries_a_delete_meanwhile_is_a_conflict(rig: &Rig) {
    let events = fragmented(rig).await;
    let held = events.plan(events.compact()).await;
    events.rival().await.delete("id = 25").await.unwrap();
    conflict(held.finish().await, ConflictReason::DeletesChanged);
    events.expect_ids(all_but(30, &[1, 11, 25])).await;
}

pub(crate) async fn deletes_meanwhile_reach_the_copy_which_is_written_once(rig: &Rig) {
    let events = fragmented(rig).await;
    let (rival, mut gone) = (events.rival().await, vec![1, 11]);
    let mut held = events.plan(events.compact().retries(5)).await;
    let mut snapshots = Vec::new();
    for ids in [[2, 25], [0, 29]] {
        snapshots.extend(rival.delete(format!("id IN ({}, {})", ids[0], ids[1]).as_str()).await.unwrap().snapshot);
        gone.extend(ids);
        events.expect_now(&rows(all_but(30, &gone))).await;
        events.probe.reset();
        held = held.go_on_to(events.probe.hold_before(|call| *call == Call::Begin)).await;
        assert_eq!(events.probe.count(Call::reads_data_file), 0);
    }
    let report = held.finish().await.unwrap();
    assert_eq!((report.snapshots.len(), live_files(&events).await), (1, (1, 1)));
    events.expect_ids(all_but(30, &gone)).await;
    assert_eq!(events.undo(snapshots[0]).await.unwrap().rows_inserted, 2);
    events.expect_ids(all_but(30, &[1, 11, 0, 29])).await;
}

pub(crate) async fn a_file_dropped_meanwhile_costs_only_its_own_bin(rig: &Rig) {
    let events = rig.table(Some("day"), [80..90, 90..110, 110..120, 120..130]).await;
    let held = events.plan(events.compact().retries(3)).await;
    events.rival().await.delete("id >= 120").await.unwrap();
    events.expect_now(&rows(80..120)).await;
    let report = held.finish().await.unwrap();
    assert_eq!((counts(&report), report.snapshots.len()), ((4, 2, 0), 2));
    events.expect_ids(80..120).await;
}

pub(crate) async fn a_delete_that_was_planned_before_finds_its_rows_again(rig: &Rig) {
    let events = fragmented(rig).await;
    let held = events.plan(events.delete("id IN (5, 25)").retries(1)).await;
    events.rival().await.compact().await.unwrap();
    assert_eq!(held.finish().await.unwrap().rows_deleted, 2);
    events.expect_ids(all_but(30, &[1, 5, 11, 25])).await;
}

pub(crate) async fn of_two_at_once_one_does_the_work(rig: &Rig) {
    let events = fragmented(rig).await;
    let held = events.plan(events.compact().retries(1)).await;
    events.rival().await.compact().await.unwrap();
    assert_eq!(held.finish().await.unwrap().snapshots, []);
    events.expect_ids(all_but(30, &[1, 11])).await;
}

pub(crate) async fn a_cancelled_one_leaves_no_trace(rig: &Rig) {
    let (events, cancel) = (fragmented(rig).await, Cancel::new());
    let stopped = rig.without_a_trace(async {
        let held = events.plan(events.compact().cancel_with(&cancel)).await;
        cancel.cancel();
        held.finish().await
    });
    assert_error(&stopped.await.unwrap_err(), ErrorKind::Cancelled, &[]);
}

/// Compacts once for each storage call and catalog statement that it makes, and loses the answer to that one.
pub(super) async fn sweep(rig: &Rig) {
    let (mut events, mut struck) = (fragmented(rig).await, Vec::new());
    for index in 0.. {
        let (writer, files, commits) = (events.rival().await, events.stored_files().await, events.commits().await);
        let outcome = run_with_fault(&writer, writer.compact(), index, Fault::Cut(Moment::After)).await.unwrap();
        let Some(call) = writer.probe.calls().into_iter().filter(Call::is_io).nth(index) else { break };
        let is_committed = events.commits().await > commits;
        match outcome {
            Ok(report) => assert!(is_committed && report.snapshots.len() == 1, "{call:?}"),
            Err(error) if is_committed => assert_error(&error, ErrorKind::Unavailable, &["is committed up to"]),
            Err(error) => {
                assert_error(&error, ErrorKind::Unavailable, &[]);
                assert_eq!(events.stored_files().await, files, "{call:?}: files were left or lost");
            }
        }
        if is_committed {
            events.expect_ids(all_but(30, &[1, 11])).await;
            events = fragmented(rig).await;
        }
        struck.push(call);
    }
    events.expect_ids(all_but(30, &[1, 11])).await;
    assert!(struck.iter().any(Call::is_sql_commit) && struck.iter().any(|call| matches!(call, Call::Write(_))));
}
