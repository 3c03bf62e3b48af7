//! Keeping one row of each key.

use lakecull::{ConflictReason, Dedupe, ErrorKind, Input, Table};

use super::faults::{Fault, Trial, sweep};
use super::{assert_error, conflict};
use crate::rig::Rig;
use crate::rows::{Row, input, rows, rows_named, to_batch};
use crate::seams::Moment;

fn by_id() -> Dedupe {
    Dedupe::on(["id"])
}

pub(crate) async fn the_newest_row_stays_unless_an_order_is_given(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let unscored: Vec<Row> = rows_named(5..15, "second").into_iter().map(|row| Row { score: None, ..row }).collect();
    events.append(input(&unscored)).await.unwrap();
    events.append(input(&[rows_named([9], "third"), rows_named([9], "fourth")].concat())).await.unwrap();
    let all = events.read(None).await;

    let preview = rig.without_a_trace(events.dedupe(by_id()).dry_run(true)).await.unwrap();
    assert_error(&rig.refusal(events.dedupe(by_id()).max_rows(6)).await, ErrorKind::Guard, &["delete 7 rows"]);
    let report = events.dedupe(by_id()).await.unwrap();
    assert_eq!((preview.rows_deleted, report.rows_deleted), (7, 7));
    events.expect(&[&rows(0..5), &unscored[..4], &rows_named([9], "fourth"), &unscored[5..]].concat()).await;
    assert_eq!(rig.without_a_trace(events.dedupe(by_id())).await.unwrap().snapshot, None);

    events.undo(report.snapshot.unwrap()).await.unwrap();
    events.expect(&all).await;
    events.dedupe(by_id().order_by("score").filter("id < 9")).await.unwrap();
    let is_kept = |row: &Row| row.id >= 9 || row.score.is_some();
    events.expect(&all.into_iter().filter(is_kept).collect::<Vec<_>>()).await;
}

pub(crate) async fn rows_without_a_key_are_duplicates_only_on_request(rig: &Rig) {
    let events = rig.one_file(0..1).await;
    let nameless = [1, 2].map(|id| Row { name: None, ..Row::new(id) });
    events.append(input(&nameless)).await.unwrap();
    let by_name = || events.dedupe(Dedupe::on(["name"]));
    assert_error(&rig.refusal(by_name()).await, ErrorKind::InvalidInput, &["name IS NULL", "`Change::match_nulls`"]);
    by_name().match_nulls(true).await.unwrap();
    events.expect(&[Row::new(0), nameless[1].clone()]).await;
}

pub(crate) async fn keys_that_outgrow_memory_give_the_same_rows(rig: &Rig) {
    let events = rig.one_file(0..2000).await;
    for round in 0..3 {
        let copies = rows_named((0..2000).step_by(3).chain([7; 1500]), &format!("round {round}"));
        events.append(Input::batches([to_batch(&copies)])).await.unwrap();
    }
    events.dedupe(by_id()).spill_after(50_000).await.unwrap();
    let (copied, single): (Vec<i64>, Vec<i64>) = (0..2000).partition(|id| id % 3 == 0 || *id == 7);
    events.expect(&[rows(single), rows_named(copied, "round 2")].concat()).await;
}

/// Each keeps the row that the other removes, so the two touch no file in common.
pub(crate) async fn two_at_once_never_remove_both_copies(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let unscored = Row { score: None, ..Row::new(5) };
    events.append(input(&[unscored, Row::new(10)])).await.unwrap();
    let (held, retrying) =
        (events.plan(events.dedupe(by_id())).await, events.plan(events.dedupe(by_id()).retries(1)).await);
    events.rival().await.dedupe(by_id().order_by("score")).await.unwrap();
    conflict(held.finish().await, ConflictReason::DeletesChanged);
    assert_eq!(retrying.finish().await.unwrap().rows_deleted, 0);
    events.expect_ids(0..11).await;
}

async fn a_dedupe(rig: &Rig) -> Trial {
    let events = rig.events([0..2, 1..3]).await;
    Trial { events, change: Box::new(|table: &Table| table.dedupe(by_id())), old: rows([0, 1, 1, 2]), new: rows(0..3) }
}

pub(crate) async fn each_call_of_a_dedupe_loses_its_answer(rig: &Rig) {
    sweep(rig, a_dedupe, Fault::Cut(Moment::After)).await;
}
