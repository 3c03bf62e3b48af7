//! Conditions that compute: subqueries beside another writer, and values that fail.

use lakecull::{ConflictReason, ErrorKind};

use super::{assert_error, conflict};
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{input, rows, rows_named};
use crate::seams::Call;

/// Matches the ten greatest ids of the table.
fn top_ten(events: &Events) -> String {
    format!("id > (SELECT max(id) FROM {}) - 10", events.name())
}

pub(crate) async fn a_subquery_on_the_changed_table_conflicts_with_any_change(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    let held = events.plan(events.delete(top_ten(&events))).await;
    events.rival().await.delete("id = 0").await.unwrap();
    conflict(held.finish().await, ConflictReason::DeletesChanged);
    events.expect_ids(1..200).await;

    let held = events.plan(events.delete(top_ten(&events))).await;
    events.rival().await.append(input(&rows(0..1))).await.unwrap();
    conflict(held.finish().await, ConflictReason::RowsAdded);
    events.expect_ids(0..200).await;
}

pub(crate) async fn a_retry_runs_a_subquery_on_the_changed_table_again(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let held = events.plan(events.delete(top_ten(&events)).retries(1)).await;
    events.rival().await.append(input(&rows(100..105))).await.unwrap();
    events.expect_now(&rows(0..105)).await;
    assert_eq!(held.finish().await.unwrap().rows_deleted, 10);
    events.expect_ids(0..95).await;
}

pub(crate) async fn a_subquery_on_another_table_runs_once(rig: &Rig) {
    let (events, banned) = (rig.one_file(0..100).await, rig.one_file(0..10).await);
    let held = events.plan(events.delete(format!("id IN (SELECT id FROM {})", banned.name())).retries(1)).await;
    banned.append(input(&rows(50..60))).await.unwrap();
    events.rival().await.delete("id = 99").await.unwrap();
    events.expect_now(&rows(0..99)).await;

    events.probe.reset();
    assert_eq!(held.finish().await.unwrap().rows_deleted, 10);
    assert_eq!(events.probe.count(Call::reads_data_file), 0);
    events.expect_ids(10..99).await;
}

pub(crate) async fn a_cast_fails_only_in_a_live_row(rig: &Rig) {
    let events = rig.one_file(0..0).await;
    events.append(input(&[rows_named(0..90, "7"), rows_named(90..100, "n/a")].concat())).await.unwrap();
    assert_error(&rig.refusal(events.delete("name::INT + id < 57")).await, ErrorKind::InvalidInput, &["'n/a'"]);
    events.delete("id >= 90").await.unwrap();
    events.expect_now(&rows_named(0..90, "7")).await;
    assert_eq!(events.scan().filter("name::INT = 7").count().await.unwrap(), 90);
    events.delete("name::INT + id < 57").await.unwrap();
    events.expect(&rows_named(50..90, "7")).await;
}

pub(crate) async fn an_undo_allows_for_a_later_condition_that_fails_in_its_rows(rig: &Rig) {
    let events = rig.one_file(0..0).await;
    events.append(input(&[rows_named(0..90, "7"), rows_named(90..100, "n/a")].concat())).await.unwrap();
    let first = events.delete("id >= 90").await.unwrap();
    events.delete("name::INT + id < 57").await.unwrap();
    let refusal = rig.refusal(events.undo(first.snapshot.unwrap())).await;
    assert!(refusal.to_string().contains("force") && !refusal.to_string().contains("n/a"), "{refusal}");
}
