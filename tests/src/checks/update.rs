//! Updates: their values, their guards, and retries that work the values out again.

use lakecull::{ConflictReason, ErrorKind, Isolation, Keys, Table};

use super::faults::{Fault, Trial, sweep};
use super::merge::counts;
use super::{all_but, assert_error, conflict};
use crate::rig::Rig;
use crate::rows::{Row, input, rows, rows_named};
use crate::seams::{Call, Moment};

const RENAME: [&str; 1] = ["name = 'new'"];
const INCREMENT: [&str; 1] = ["score = score + 1"];

fn scored(id: i64, score: f64) -> Row {
    Row { score: Some(score), ..Row::new(id) }
}

pub(crate) async fn assignments_read_the_old_row_and_move_it_between_partitions(rig: &Rig) {
    let events = rig.events_by_day(0..300).await;
    events.delete("id IN (98, 200)").await.unwrap();
    let update = || events.update(["id = day + 1000", "day = id", "name = NULL"], "id IN (98, 99, 100)");
    let preview = rig.without_a_trace(update().dry_run(true)).await.unwrap();
    assert_error(&rig.refusal(update().max_rows(1)).await, ErrorKind::Guard, &["update 2 rows"]);
    for report in [preview, update().max_rows(2).await.unwrap()] {
        assert_eq!((counts(&report), report.files_skipped, report.data_files_written), ((2, 0, 0), 1, 2));
    }
    let moved =
        [(1000, 99), (1001, 100)].map(|(id, old)| Row { id, day: Some(old), score: Some(old.into()), name: None });
    events.expect(&[rows(all_but(300, &[98, 99, 100, 200])), moved.to_vec()].concat()).await;
    assert_eq!(rig.without_a_trace(events.update(RENAME, "id = 98")).await.unwrap().snapshot, None);

    // Statistics alone show that all of this file matches, but one of its rows is deleted.
    assert_eq!(counts(&events.update(RENAME, "day = 2").await.unwrap()), (99, 0, 0));
    events.expect(&[rows(all_but(200, &[98, 99, 100])), moved.to_vec(), rows_named(201..300, "new")].concat()).await;
}

pub(crate) async fn a_list_of_keys_picks_the_rows(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let keys = Keys::new(input(&rows([1, 2, 8, 50])), ["id"]).filter("id < 5");
    let report = events.update_keys(RENAME, keys).await.unwrap();
    assert_eq!((report.rows_updated, report.keys.unwrap().unmatched), (2, 2));
    events.expect(&[rows(all_but(10, &[1, 2])), rows_named([1, 2], "new")].concat()).await;
}

pub(crate) async fn a_bad_value_leaves_nothing_even_in_a_dry_run(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    for (set, words) in [
        (&["nmae = 'x'"][..], "nmae"),
        (&["name = 'x'", "NAME = 'y'"], "twice"),
        (&["id = nullif(id, 150)"], "NOT NULL"),
        (&["day = id * 11000000"], "\"day\""),
        (&[], "no column"),
    ] {
        for dry_run in [false, true] {
            let error = rig.refusal(events.update(set.iter().copied(), "id <> 7").dry_run(dry_run)).await;
            assert_error(&error, ErrorKind::InvalidInput, &[words]);
        }
    }
}

pub(crate) async fn a_retry_loses_no_increment_and_revives_no_row(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let update = || events.update(INCREMENT, "id < 3");
    let (held, retrying) = (events.plan(update()).await, events.plan(update().retries(1)).await);
    let rival = events.rival().await;
    rival.update(INCREMENT, "id = 0").await.unwrap();
    rival.delete("id = 1").await.unwrap();
    conflict(held.finish().await, ConflictReason::DeletesChanged);
    assert_eq!(counts(&retrying.finish().await.unwrap()), (2, 0, 0));
    events.expect(&[vec![scored(0, 2.0), scored(2, 3.0)], rows(3..10)].concat()).await;
}

pub(crate) async fn a_retry_whose_rows_are_unchanged_reads_no_data_again(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let held = events.plan(events.update(INCREMENT, "id = 0").retries(1)).await;
    events.rival().await.delete("id = 1").await.unwrap();
    events.probe.reset();
    assert_eq!((held.finish().await.unwrap().attempts, events.probe.count(Call::reads_data_file)), (2, 0));
    events.expect(&[vec![scored(0, 1.0)], rows(2..10)].concat()).await;
}

pub(crate) async fn a_serializable_update_reaches_rows_added_meanwhile(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let update = || events.update(RENAME, "id >= 9").isolation(Isolation::Serializable);
    let (held, retrying) = (events.plan(update()).await, events.plan(update().retries(1)).await);
    events.rival().await.append(input(&rows([10]))).await.unwrap();
    conflict(held.finish().await, ConflictReason::RowsAdded);
    retrying.finish().await.unwrap();
    events.expect(&[rows(0..9), rows_named([9, 10], "new")].concat()).await;
}

pub(crate) async fn an_update_is_made_once_for_its_key_and_can_be_undone(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let once = |set: [&str; 1]| events.update(set, "id >= 8").idempotency_key("raise");
    let first = once(INCREMENT).await.unwrap().snapshot.unwrap();
    let again = rig.without_a_trace(once(INCREMENT)).await.unwrap();
    assert_eq!((again.replayed, again.snapshot, counts(&again)), (true, Some(first), (2, 0, 0)));
    assert_error(&rig.refusal(once(RENAME)).await, ErrorKind::InvalidInput, &["another request"]);

    // A new row that matches the condition has not taken an updated row's place, but a later update builds on one.
    events.append(input(&rows([10]))).await.unwrap();
    let second = events.update(RENAME, "score = 10 AND id = 9").await.unwrap().snapshot.unwrap();
    assert_error(&rig.refusal(events.undo(first)).await, ErrorKind::Guard, &[&second.to_string()]);
    events.undo(second).await.unwrap();
    events.undo(first).await.unwrap();
    events.expect_ids(0..11).await;
}

async fn an_update(rig: &Rig) -> Trial {
    let events = rig.one_file(0..3).await;
    let new = [rows([0, 2]), rows_named([1], "new")].concat();
    Trial { events, change: Box::new(|table: &Table| table.update(RENAME, "id = 1")), old: rows(0..3), new }
}

pub(crate) async fn each_call_of_an_update_loses_its_answer(rig: &Rig) {
    sweep(rig, an_update, Fault::Cut(Moment::After)).await;
}
