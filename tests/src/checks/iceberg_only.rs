//! What only Iceberg tables in a SQL catalog do.

use lakecull::ConflictReason;

use super::{all_but, conflict};
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{input, rows};

pub(crate) async fn a_delete_conflicts_with_a_table_created_again(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let (held, name) = (events.plan(events.delete("id = 5")).await, events.name().to_string());
    rig.database().query("DELETE FROM iceberg_tables").await;
    rig.create_table(&name, None).await.append(input(&rows(0..10))).await.unwrap();
    conflict(held.finish().await, ConflictReason::TableReplaced);
    Events::named(rig, &name).await.expect_now(&rows(0..10)).await;
}

pub(crate) async fn a_delete_conflicts_with_a_rollback(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    let held = events.plan(events.delete("id = 5")).await;
    rig.database().query("UPDATE iceberg_tables SET metadata_location = previous_metadata_location").await;
    conflict(held.finish().await, ConflictReason::HistoryRewritten);
    events.expect_now(&rows(0..100)).await;
}

/// A claim blocks nobody here, so the rules must be applied again when the pointer has moved.
pub(crate) async fn a_staged_commit_can_be_overtaken(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    let rival = events.rival().await;
    let held = events.stage(events.delete("id = 1")).await;
    rival.delete("id = 101").await.unwrap();
    held.finish().await.unwrap();
    events.expect_ids(all_but(200, &[1, 101])).await;

    let held = events.stage(events.delete("id = 2")).await;
    rival.delete("id = 3").await.unwrap();
    conflict(held.finish().await, ConflictReason::DeletesChanged);
    events.expect_ids(all_but(200, &[1, 3, 101])).await;

    let held = events.stage(events.append(input(&rows([200]))).idempotency_key("once")).await;
    rival.append(input(&rows([200]))).idempotency_key("once").await.unwrap();
    assert!(held.finish().await.unwrap().replayed);
    events.expect_ids(all_but(201, &[1, 3, 101])).await;
}
