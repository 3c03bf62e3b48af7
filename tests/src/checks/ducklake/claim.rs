//! The claim on the next snapshot id.

use lakecull::{ErrorKind, SnapshotId};

use super::prepared;
use crate::checks::faults::after_commit;
use crate::checks::teeth::fails_without;
use crate::checks::{all_but, assert_error};
use crate::duck::Action::Insert;
use crate::rig::Rig;
use crate::rows::{input, rows};
use crate::seams::{Call, Effect, Moment, Rule};

pub(crate) async fn it_makes_every_other_writer_wait(rig: &Rig) {
    let (events, neighbour) = (rig.one_file(0..100).await, rig.one_file(0..100).await);
    let mut waiting = neighbour.plan(neighbour.delete("id = 2")).await;
    let holder = events.stage(events.delete("id = 1")).await;
    waiting.release();
    waiting.waits_until(rig.database().until_blocked(&neighbour.probe)).await;
    let (first, second) = (holder.finish().await.unwrap(), waiting.finish().await.unwrap());
    assert_eq!((second.snapshot.unwrap().get(), second.attempts), (first.snapshot.unwrap().get() + 1, 1));
    events.expect_ids(all_but(100, &[1])).await;
    neighbour.expect_ids(all_but(100, &[2])).await;
}

pub(crate) async fn teeth_without_the_claim(rig: &Rig) {
    fails_without(rig, Rule::ClaimHeld, it_makes_every_other_writer_wait).await;
}

pub(crate) async fn no_transaction_is_open_during_a_scan(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..50, 50..100], &[]).await;
    let held = events.run_until(Call::reads_data_file, events.delete("id = 1")).await;
    duck.run(Insert(100..101)).await;
    held.finish().await.unwrap();
    duck.expect(&events, &rows(all_but(101, &[1]))).await;
}

pub(crate) async fn it_never_lands_in_a_gap_that_expiry_opened(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let read = events.state().await.snapshot.unwrap().get();
    let held = events.plan(events.delete("id = 1")).await;
    let copy = |id: i64| {
        format!(
            "INSERT INTO ducklake_snapshot SELECT {id}, snapshot_time, schema_version, next_catalog_id, next_file_id \
             FROM ducklake_snapshot WHERE snapshot_id = {read}"
        )
    };
    let expire = format!("DELETE FROM ducklake_snapshot WHERE snapshot_id = {}", read + 1);
    let finish = format!("INSERT INTO ducklake_snapshot_changes (snapshot_id) VALUES ({})", read + 2);
    let others = rig.database().begin(vec![copy(read + 1), copy(read + 2), finish, expire]).await;
    held.release();
    rig.database().until_blocked(&events.probe).await;
    others.commit().await;
    assert_eq!(held.finish().await.unwrap().snapshot, Some(SnapshotId::new(read + 3)));
    events.expect_ids(all_but(100, &[1])).await;
}

/// A rival commits on the same file whenever the lake is free, so only a writer that claims first can finish.
pub(crate) async fn a_writer_that_keeps_losing_claims_first(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let rival = events.rival().await;
    let mut held = events.plan(events.delete("id = 99").retries(2)).await;
    for id in 0..2 {
        rival.delete(format!("id = {id}")).await.unwrap();
        events.expect_now(&rows(id + 1..100)).await;
        held = held.go_on_to(events.probe.hold_before(|call| *call == Call::Begin)).await;
    }
    rival.delete("id = 2").await.unwrap();
    events.expect_now(&rows(3..100)).await;
    events.probe.reset();
    assert_eq!(held.finish().await.unwrap().attempts, 3);
    assert_eq!(events.probe.count(Call::reads_data_file), 0);
    events.expect_ids(3..99).await;
}

pub(crate) async fn a_failure_while_dating_a_file_again_frees_it(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let rival = events.rival().await;
    events.delete("id = 0").await.unwrap();
    let held = events.plan(events.delete("id = 1")).await;
    rival.append(input(&rows([100]))).await.unwrap();
    events.probe.on_first(|call| matches!(call, Call::Write(_)), Effect::Cut(Moment::After));
    assert_error(&held.finish().await.unwrap_err(), ErrorKind::Unavailable, &["injected"]);
    rival.append(input(&rows([101]))).await.unwrap();
    events.expect_ids(1..102).await;
}

pub(crate) async fn a_lost_commit_whose_snapshot_has_expired_stays_in_doubt(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..50, 50..100], &[]).await;
    let asking = events.probe.hold_before(after_commit(Call::is_sql));
    events.probe.on_first(Call::is_sql_commit, Effect::Cut(Moment::After));
    let held = events.plan(events.delete("id = 0").retries(3)).await.go_on_to(asking).await;
    duck.run(Insert(100..101)).await;
    duck.expire_and_clean_up().await;
    events.forget_history();
    assert_error(&held.finish().await.unwrap_err(), ErrorKind::CommitUnknown, &["expired"]);
    duck.expect(&events, &rows(1..101)).await;
}
