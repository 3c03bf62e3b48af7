//! lakecull against itself. One writer is held with its plan made while another commits.

use std::sync::Arc;

use futures::future::join_all;
use lakecull::{ConflictReason, ErrorKind, Isolation};
use lakecull_core::{Begun, Expectations};

use super::{all_but, assert_error, conflict, matching};
use crate::events::{Events, path_of};
use crate::rig::Rig;
use crate::rows::{input, rows, rows_named};
use crate::seams::Call;

/// Two conditions that overlap on one file, each with the rows that it leaves of 1..100, in both orders.
const ORDERS: [[(&str, std::ops::Range<i64>); 2]; 2] =
    [[("id < 10", 10..100), ("id < 20", 20..100)], [("id < 20", 20..100), ("id < 10", 10..100)]];

pub(crate) async fn of_two_deletes_on_one_file_the_later_conflicts(rig: &Rig) {
    for has_delete_file in [false, true] {
        for [(first, left), (second, _)] in ORDERS {
            let events = rig.one_file(0..100).await;
            if has_delete_file {
                events.delete("id = 0").await.unwrap();
                events.expect_ids(1..100).await;
            }
            let held = events.plan(events.delete(second)).await;
            assert_eq!(events.strays().await.len(), 1, "the loser has uploaded its file");
            let winner = events.rival().await.delete(first).await.unwrap();

            let lost = conflict(held.finish().await, ConflictReason::DeletesChanged);
            let file = events.live_data_files().await.remove(0);
            assert_eq!((lost.table(), lost.winner()), (events.name(), winner.snapshot));
            assert_eq!(lost.file().map(path_of).as_ref(), Some(&file));
            for part in [events.name().to_string(), file, format!("snapshot {}", winner.snapshot.unwrap())] {
                assert!(lost.to_string().contains(&part), "{lost}");
            }
            events.expect_ids(left).await;
        }
    }
}

pub(crate) async fn a_retry_counts_each_row_once_and_scans_nothing_again(rig: &Rig) {
    for [(first, left), (second, _)] in ORDERS {
        let events = rig.one_file(0..100).await;
        events.delete("id = 0").await.unwrap();
        events.expect_ids(1..100).await;
        let held = events.plan(events.delete(second).retries(1)).await;
        let winner = events.rival().await.delete(first).await.unwrap();
        events.expect_now(&rows(left)).await;

        events.probe.reset();
        let report = held.finish().await.unwrap();
        assert_eq!(winner.rows_deleted + report.rows_deleted, 19);
        assert_eq!(report.snapshot.is_some(), report.rows_deleted > 0);
        assert_eq!(events.probe.count(Call::reads_data_file), 0);
        events.expect_ids(20..100).await;
    }
}

pub(crate) async fn a_mask_conflicts_with_the_drop_of_its_file(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    let held = events.plan(events.delete("id IN (5, 105)")).await;
    let winner = events.rival().await.delete("id < 100").await.unwrap();
    assert_eq!(conflict(held.finish().await, ConflictReason::FileGone).winner(), winner.snapshot);
    events.expect_ids(100..200).await;
}

pub(crate) async fn a_drop_conflicts_with_a_mask_on_its_file(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let (held, retrying) = (events.plan(events.delete_all()).await, events.plan(events.delete_all().retries(1)).await);
    events.rival().await.delete("id = 5").await.unwrap();
    conflict(held.finish().await, ConflictReason::DeletesChanged);
    events.expect_ids(all_but(100, &[5])).await;
    assert_eq!(retrying.finish().await.unwrap().rows_deleted, 99);
    events.expect(&[]).await;
}

pub(crate) async fn two_halves_deleted_at_once_drop_the_file(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let held = events.plan(events.delete("id < 50").retries(1)).await;
    events.rival().await.delete("id >= 50").await.unwrap();
    let report = held.finish().await.unwrap();
    assert_eq!((report.rows_deleted, report.files_dropped, report.attempts), (50, 1, 2));
    events.expect(&[]).await;
}

/// Both files already have deletes, so that a format which dates its delete files must date the slower one again.
pub(crate) async fn deletes_on_different_files_both_commit_at_the_first_try(rig: &Rig) {
    for (first, second) in [(5, 105), (105, 5)] {
        let events = rig.events([0..100, 100..200]).await;
        events.delete("id IN (0, 100)").await.unwrap();
        let held = events.plan(events.delete(format!("id = {second}"))).await;
        events.rival().await.delete(format!("id = {first}")).await.unwrap();
        events.expect_now(&rows(all_but(200, &[0, 100, first]))).await;

        events.probe.reset();
        assert_eq!(held.finish().await.unwrap().attempts, 1);
        assert_eq!(events.probe.count(Call::reads_data_file), 0);
        events.expect_ids(all_but(200, &[0, 5, 100, 105])).await;
    }
}

pub(crate) async fn a_delete_and_an_append_both_commit_at_the_first_try(rig: &Rig) {
    for delete_is_first in [true, false] {
        let events = rig.one_file(0..100).await;
        let appender = events.rival().await;
        let delete = events.plan(events.delete("id >= 50")).await;
        let append = appender.plan(appender.append(input(&rows(100..110)))).await;
        events.probe.reset();
        for held in if delete_is_first { [delete, append] } else { [append, delete] } {
            assert_eq!(held.finish().await.unwrap().attempts, 1);
        }
        assert_eq!(events.probe.count(Call::reads_data_file), 0);
        // The delete never saw the new rows, so they stay although they match.
        events.expect_ids((0..50).chain(100..110)).await;
    }
}

pub(crate) async fn a_serializable_delete_conflicts_with_rows_that_might_match(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let rival = events.rival().await;
    let serializable = |condition| events.delete(condition).isolation(Isolation::Serializable);

    let held = events.plan(serializable("id < 10")).await;
    rival.append(input(&rows(100..110))).await.unwrap();
    assert_eq!(held.finish().await.unwrap().attempts, 1);

    let (held, retrying) =
        (events.plan(serializable("id >= 105")).await, events.plan(serializable("id >= 105").retries(1)).await);
    rival.append(input(&rows(110..120))).await.unwrap();
    conflict(held.finish().await, ConflictReason::RowsAdded);
    assert_eq!(retrying.finish().await.unwrap().rows_deleted, 15);
    events.expect_ids(10..105).await;
}

pub(crate) async fn a_delete_follows_rows_that_an_overwrite_replaced(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    let held = events.plan(events.delete("id = 5").retries(1)).await;
    events.rival().await.overwrite(input(&rows_named(0..10, "new")), matching("day = 0")).await.unwrap();
    assert_eq!(held.finish().await.unwrap().rows_deleted, 1);
    events.expect(&[rows_named(all_but(10, &[5]), "new"), rows(100..200)].concat()).await;
}

/// Which of the two wins is the format's affair: a claim may block the latecomer, or let it overtake.
pub(crate) async fn a_writer_that_arrives_during_a_commit_is_never_lost(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let latecomer = events.rival().await;
    let late = latecomer.plan(latecomer.delete("id = 2")).await;
    let early = events.stage(events.delete("id = 1")).await;
    let asking = latecomer.probe.notice(Call::is_sql);
    late.release();
    asking.reached().await;
    let (winner, lost) = match (early.finish().await, late.finish().await) {
        (Ok(_), lost) => (1, lost),
        (lost, Ok(_)) => (2, lost),
        neither => panic!("one of them must win: {neither:?}"),
    };
    conflict(lost, ConflictReason::DeletesChanged);
    events.expect_ids(all_but(100, &[winner])).await;
}

pub(crate) async fn a_condition_that_read_the_table_conflicts_with_any_change(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    for (change, reason) in [
        (events.delete("id = 5"), ConflictReason::DeletesChanged),
        (events.delete("id >= 100"), ConflictReason::FileGone),
        (events.append(input(&rows([200]))), ConflictReason::RowsAdded),
    ] {
        only_a_reader_of_the_table_conflicts(&events, async { drop(change.await.unwrap()) }, reason).await;
    }
}

/// Only SQL with a subquery has such a condition, so this asks the catalog directly.
pub(super) async fn only_a_reader_of_the_table_conflicts(events: &Events, rival: impl Future, reason: ConflictReason) {
    let (catalog, expects) = (&events.rig.catalog, Expectations::new(Arc::new(events.state().await)));
    rival.await;
    let Begun::Claimed(claim) = catalog.begin(&expects).await.unwrap() else { panic!("no key was given") };
    claim.abort().await;
    conflict(catalog.begin(&Expectations { read_set: lakecull_core::ReadSet::WholeTable, ..expects }).await, reason);
}

/// The backends also see this by themselves, which would hide the loss of the rule from any race.
pub(crate) async fn the_rules_tell_a_table_from_its_twin(rig: &Rig) {
    let (events, twin) = (rig.events([]).await, rig.events([]).await);
    let expects = Expectations::new(Arc::new(events.state().await));
    let reason = |current| expects.verify(Some(&current)).unwrap().map(|conflict| conflict.reason());
    assert_eq!(reason(events.state().await), None);
    assert_eq!(reason(twin.state().await), Some(ConflictReason::TableReplaced));
}

pub(crate) async fn retries_are_counted_and_then_given_up(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let rival = events.rival().await;
    let held = events.plan(events.delete("id = 99").retries(1)).await;
    rival.delete("id = 0").await.unwrap();
    let held = held.go_on_to(events.probe.hold_before(|call| *call == Call::Begin)).await;
    rival.delete("id = 1").await.unwrap();
    assert_error(&held.finish().await.unwrap_err(), ErrorKind::Conflict, &["nothing was committed"]);
    events.expect_ids(2..100).await;
}

pub(crate) async fn many_writers_on_one_file_lose_no_delete(rig: &Rig) {
    let (events, writers, rounds) = (rig.one_file(0..100).await, 6, 4);
    let work = async |writer: i64| {
        let table = events.rival().await;
        for id in (0..rounds).map(|round| round * writers + writer) {
            assert_eq!(table.delete(format!("id = {id}")).retries(200).await.unwrap().rows_deleted, 1);
        }
    };
    join_all((0..writers).map(work)).await;
    events.expect_ids(writers * rounds..100).await;

    let history = events.history().await.unwrap();
    for (commit, left) in history.iter().rev().zip(100 - (writers * rounds).unsigned_abs()..100) {
        assert_eq!(events.scan().snapshot(commit.snapshot()).count().await.unwrap(), left, "{commit:?}");
    }
}
