//! Deleting and inserting in one snapshot.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use futures::future::join_all;
use lakecull::{ConflictReason, ErrorKind, Input, ReadOptions, Replace};

use super::{assert_error, conflict, matching};
use crate::rig::Rig;
use crate::rows::{Row, assert_same_rows, input, rows, rows_named};

fn on(column: &str) -> Replace {
    Replace::On(vec![column.to_owned()])
}

pub(crate) async fn a_condition_is_replaced_in_one_snapshot(rig: &Rig) {
    let (events, new) = (rig.events_by_day(0..300).await, rows_named(150..160, "new"));
    let commits = events.commits().await;
    let report = events.overwrite(input(&new), matching("id >= 50 AND id < 200")).await.unwrap();
    assert_eq!((report.rows_deleted, report.rows_inserted, events.commits().await), (150, 10, commits + 1));
    events.expect(&[rows(0..50), new, rows(200..300)].concat()).await;
}

pub(crate) async fn only_the_partitions_in_the_input_are_replaced(rig: &Rig) {
    let events = rig.events_by_day(0..300).await;
    let dayless = |id| vec![Row { day: None, ..Row::new(id) }];
    events.append(input(&dayless(900))).await.unwrap();
    let new = [rows_named([100, 400], "new"), dayless(901)].concat();
    let report = events.overwrite(input(&new), Replace::Partitions).await.unwrap();
    assert_eq!((report.rows_deleted, report.files_dropped, report.delete_files_written), (101, 2, 0));
    events.expect(&[rows(0..100), new, rows(200..300)].concat()).await;
}

pub(crate) async fn rows_are_replaced_by_key_and_null_equals_null(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let scoreless = |id| vec![Row { score: None, ..Row::new(id) }];
    events.append(input(&scoreless(10))).await.unwrap();
    let new = [rows_named([9, 20], "new"), scoreless(11)].concat();
    let error = rig.refusal(events.overwrite(input(&new), on("score"))).await;
    assert_error(&error, ErrorKind::InvalidInput, &["input row 3", "\"score\"", "`Change::match_nulls`"]);
    let report = events.overwrite(input(&new), on("score")).match_nulls(true).await.unwrap();
    assert_eq!((report.rows_deleted, report.rows_inserted), (2, 3));
    events.expect(&[rows(0..9), new].concat()).await;
}

pub(crate) async fn everything_can_be_replaced(rig: &Rig) {
    for events in [rig.events([]).await, rig.events([0..10, 10..20]).await] {
        events.overwrite(input(&rows_named(5..15, "new")), Replace::All).await.unwrap();
        events.expect(&rows_named(5..15, "new")).await;
    }
}

pub(crate) async fn input_that_would_do_harm_is_refused(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    let column = |name, values: ArrayRef| {
        let batch = RecordBatch::try_from_iter([(name, values)]).unwrap();
        Input::batches([batch]).options(ReadOptions::default().allow_missing_columns(true))
    };
    let dayless = Row { day: None, ..Row::new(1) };
    for (rows, replace, mentions) in [
        (input(&rows(99..101)), matching("day = 0"), "day = \"1\""),
        (input(&[dayless]), matching("day = 0"), "day IS NULL"),
        (input(&rows([7, 8, 7])), on("id"), "id = \"7\""),
        (column("id", Arc::new(Float64Array::from(vec![1.0, 2.5]))), on("id"), "2.5"),
        (column("id", Arc::new(Int64Array::from(vec![Some(1), None]))), Replace::All, "NULL"),
    ] {
        assert_error(&rig.refusal(events.overwrite(rows, replace)).await, ErrorKind::InvalidInput, &[mentions]);
    }
    let unpartitioned = rig.one_file(0..10).await;
    let error = rig.refusal(unpartitioned.overwrite(input(&rows([1])), Replace::Partitions)).await;
    assert_error(&error, ErrorKind::InvalidInput, &["not partitioned"]);
}

pub(crate) async fn empty_input_wipes_nothing_unless_allowed(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    let error = rig.refusal(events.overwrite(input(&[]), matching("day = 0"))).await;
    assert_error(&error, ErrorKind::Guard, &["`Change::allow_empty`"]);
    for replace in [Replace::Partitions, on("id")] {
        let report = rig.without_a_trace(events.overwrite(input(&[]), replace).allow_empty(true)).await.unwrap();
        assert_eq!(report.snapshot, None);
    }
    events.overwrite(input(&[]), matching("day = 0")).allow_empty(true).await.unwrap();
    events.expect_ids(100..200).await;
}

pub(crate) async fn a_reader_never_sees_the_gap(rig: &Rig) {
    let (events, new) = (rig.events_by_day(0..200).await, rows_named(0..100, "new"));
    let held = events.plan(events.overwrite(input(&new), Replace::Partitions)).await;
    events.expect_now(&rows(0..200)).await;
    let (outcome, seen) = tokio::join!(held.finish(), async {
        let mut seen = Vec::new();
        while seen.last().is_none_or(|rows: &Vec<Row>| rows.iter().all(|row| row.name != new[0].name)) {
            seen.push(events.read(None).await);
        }
        seen
    });
    outcome.unwrap();
    let (after, before) = seen.split_last().unwrap();
    before.iter().for_each(|seen| assert_same_rows(seen, &rows(0..200), "before the commit"));
    assert_same_rows(after, &[new, rows(100..200)].concat(), "after the commit");
}

pub(crate) async fn a_twin_on_an_empty_day_is_a_conflict(rig: &Rig) {
    let (events, new) = (rig.events_by_day(0..100).await, rows(100..110));
    let held = events.plan(events.overwrite(input(&new), Replace::Partitions)).await;
    events.rival().await.overwrite(input(&new), Replace::Partitions).await.unwrap();
    conflict(held.finish().await, ConflictReason::RowsAdded);
    events.expect_ids(0..110).await;
}

pub(crate) async fn four_identical_runs_at_once_leave_one_copy(rig: &Rig) {
    let new = rows_named(100..110, "new");
    for replace in [Replace::Partitions, matching("day = 1"), on("id")] {
        for ids in [0..100, 0..110] {
            let events = rig.events_by_day(ids).await;
            let mut runs = Vec::new();
            for _ in 0..4 {
                let run = events.rival().await;
                runs.push(run.plan(run.overwrite(input(&new), replace.clone()).retries(20)).await);
            }
            join_all(runs.into_iter().map(|run| run.finish()))
                .await
                .into_iter()
                .for_each(|outcome| drop(outcome.unwrap()));
            events.expect(&[rows(0..100), new.clone()].concat()).await;
        }
    }
}

pub(crate) async fn different_days_do_not_conflict(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    let days =
        [rows_named(0..10, "a"), rows_named(100..110, "b"), rows_named(200..210, "c"), rows_named(300..310, "d")];
    let mut runs = Vec::new();
    for (day, new) in days.iter().enumerate() {
        let replace = if day % 2 == 0 { Replace::Partitions } else { matching(&format!("day = {day}")) };
        let run = events.rival().await;
        runs.push(run.plan(run.overwrite(input(new), replace)).await);
    }
    for run in runs {
        assert_eq!(run.finish().await.unwrap().attempts, 1);
    }
    events.expect(&days.concat()).await;
}

pub(crate) async fn a_hundred_rounds_leave_no_debris(rig: &Rig) {
    let events = rig.events_by_day(0..300).await;
    let cost_of_a_scan = async || {
        let reader = events.rival().await;
        reader.scan().collect().await.unwrap();
        (reader.probe.count(|call| call.reads_data_file()), reader.probe.round_trips())
    };
    let at_first = cost_of_a_scan().await;
    for round in 0..100 {
        let new = input(&rows_named(100..200, &format!("round {round}")));
        let report = events.overwrite(new, Replace::Partitions).await.unwrap();
        assert_eq!((report.rows_deleted, report.files_scanned), (100, 0));
    }
    assert_eq!((events.live_data_files().await.len(), events.live_delete_files().await.len()), (3, 0));
    assert_eq!(cost_of_a_scan().await, at_first);
    events.expect(&[rows(0..100), rows_named(100..200, "round 99"), rows(200..300)].concat()).await;
}
