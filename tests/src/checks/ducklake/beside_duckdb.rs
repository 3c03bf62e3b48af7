//! A delete against each thing that DuckDB may commit meanwhile.
//!
//! When the delete commits first, DuckDB's own rules decide whether it notices; `metadata` checks the tokens that they
//! go by. Here that order means that DuckDB then does its work on top.

use std::ops::Range;

use lakecull::{ConflictReason, ErrorKind, Isolation, Replace};

use super::prepared;
use crate::checks::races::only_a_reader_of_the_table_conflicts;
use crate::checks::teeth::fails_without;
use crate::checks::{all_but, assert_error, conflict};
use crate::duck::Action::{
    self, Delete, DropTable, Flush, Insert, Merge, PartitionByDay, RenameTo, ReplaceScore, Rewrite, Update,
};
use crate::duck::UPDATED;
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{Row, input, rows, rows_named};
use crate::seams::{Call, Rule};

const FILES: [Range<i64>; 3] = [0..10, 10..20, 20..30];

/// lakecull deletes the row `id` from [`FILES`] while DuckDB commits `rival`.
struct Race<'a> {
    set_up: &'a [Action],
    id: i64,
    rival: Action,
    /// None if both must commit at the first try.
    reason: Option<ConflictReason>,
    /// The rows after the rival alone.
    rival_leaves: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    RivalFirst,
    /// The rival's transaction is open when the delete comes to claim, and commits while it waits.
    RivalInFlight,
    DeleteFirst,
}

impl Race<'_> {
    async fn run(&self, rig: &Rig) {
        for (order, retries) in
            [(Order::RivalFirst, 0), (Order::RivalFirst, 1), (Order::RivalInFlight, 0), (Order::DeleteFirst, 0)]
        {
            println!("{order:?} with {retries} retries");
            self.run_once(rig, order, retries).await;
        }
    }

    async fn run_once(&self, rig: &Rig, order: Order, retries: u32) {
        let (events, duck) = prepared(rig, FILES, self.set_up).await;
        let both_leave: Vec<Row> = self.rival_leaves.iter().filter(|row| row.id != self.id).cloned().collect();
        let held = events.plan(events.delete(format!("id = {}", self.id)).retries(retries)).await;
        match order {
            Order::DeleteFirst => {
                assert_eq!(held.finish().await.unwrap().rows_deleted, 1);
                if !matches!(self.rival, Delete(id) | Update(id) if id == self.id) {
                    duck.run(self.rival.clone()).await;
                }
                return duck.expect(&events, &both_leave).await;
            }
            Order::RivalFirst => {
                duck.run(self.rival.clone()).await;
                events.expect_now(&self.rival_leaves).await;
            }
            Order::RivalInFlight => {
                let rival = duck.start(self.rival.clone()).await;
                held.release();
                rig.database().until_blocked(&events.probe).await;
                rival.commit().await;
            }
        }
        let outcome = held.finish().await;
        if let (Some(reason), 0) = (self.reason, retries) {
            assert_eq!(conflict(outcome, reason).winner(), events.state().await.snapshot);
            duck.expect(&events, &self.rival_leaves).await;
        } else {
            assert_eq!(outcome.unwrap().rows_deleted, (self.rival_leaves.len() - both_leave.len()) as u64);
            duck.expect(&events, &both_leave).await;
        }
    }
}

pub(crate) async fn an_inlined_delete_of_the_same_row(rig: &Rig) {
    let (reason, rival_leaves) = (Some(ConflictReason::DeletesChanged), rows(all_but(30, &[5])));
    Race { set_up: &[], id: 5, rival: Delete(5), reason, rival_leaves }.run(rig).await;
}

pub(crate) async fn an_inlined_delete_of_another_row_of_the_file(rig: &Rig) {
    let (reason, rival_leaves) = (Some(ConflictReason::DeletesChanged), rows(all_but(30, &[0, 6])));
    Race { set_up: &[Delete(0)], id: 5, rival: Delete(6), reason, rival_leaves }.run(rig).await;
}

pub(crate) async fn an_inlined_delete_on_another_file(rig: &Rig) {
    Race { set_up: &[], id: 5, rival: Delete(15), reason: None, rival_leaves: rows(all_but(30, &[15])) }.run(rig).await;
}

pub(crate) async fn a_merge(rig: &Rig) {
    Race { set_up: &[], id: 15, rival: Merge, reason: Some(ConflictReason::FileGone), rival_leaves: rows(0..30) }
        .run(rig)
        .await;
}

pub(crate) async fn a_rewrite(rig: &Rig) {
    let reason = Some(ConflictReason::FileGone);
    Race { set_up: &[Delete(0), Flush], id: 5, rival: Rewrite, reason, rival_leaves: rows(1..30) }.run(rig).await;
}

pub(crate) async fn a_flush_of_the_inlined_row(rig: &Rig) {
    let reason = Some(ConflictReason::InlinedRowChanged);
    Race { set_up: &[Insert(30..33)], id: 31, rival: Flush, reason, rival_leaves: rows(0..33) }.run(rig).await;
}

pub(crate) async fn a_flush_of_the_files_inlined_deletes(rig: &Rig) {
    let reason = Some(ConflictReason::DeletesChanged);
    Race { set_up: &[Delete(0)], id: 5, rival: Flush, reason, rival_leaves: rows(1..30) }.run(rig).await;
}

pub(crate) async fn an_update_of_the_inlined_row(rig: &Rig) {
    let (reason, rival_leaves) =
        (Some(ConflictReason::InlinedRowChanged), [rows(0..31), rows_named([31], UPDATED)].concat());
    Race { set_up: &[Insert(30..32)], id: 31, rival: Update(31), reason, rival_leaves }.run(rig).await;
}

pub(crate) async fn an_update_of_another_inlined_row(rig: &Rig) {
    let rival_leaves = [rows(0..31), rows_named([31], UPDATED)].concat();
    Race { set_up: &[Insert(30..32)], id: 30, rival: Update(31), reason: None, rival_leaves }.run(rig).await;
}

pub(crate) async fn an_update_that_moves_the_row_out_of_its_file(rig: &Rig) {
    let (reason, rival_leaves) =
        (Some(ConflictReason::DeletesChanged), [rows(1..30), rows_named([0], UPDATED)].concat());
    Race { set_up: &[], id: 0, rival: Update(0), reason, rival_leaves }.run(rig).await;
}

pub(crate) async fn a_change_of_partitioning(rig: &Rig) {
    Race { set_up: &[], id: 5, rival: PartitionByDay, reason: None, rival_leaves: rows(0..30) }.run(rig).await;
}

pub(crate) async fn a_merge_that_is_expired_and_cleaned_up_before_the_scan_reads(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    let held = events.run_until(Call::reads_data_file, events.delete("id = 15")).await;
    duck.run(Merge).await;
    // The newest snapshot never expires, so another must follow the merge's.
    duck.run(Insert(30..31)).await;
    duck.expire_and_clean_up().await;
    events.forget_history();
    assert_eq!(held.finish().await.unwrap().rows_deleted, 1, "a vanished file costs no retry");
    duck.expect(&events, &rows(all_but(31, &[15]))).await;
}

/// Its token has gone with its snapshot, and its id is a gap.
pub(crate) async fn a_merge_that_is_expired_before_the_claim(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    let held = events.plan(events.delete("id = 15")).await;
    duck.run(Merge).await;
    duck.run(Insert(30..31)).await;
    duck.expire_and_clean_up().await;
    events.forget_history();
    conflict(held.finish().await, ConflictReason::FileGone);
    duck.expect(&events, &rows(0..31)).await;
}

/// The new column has the old one's name and is NULL throughout, so the old matches are wrong for it.
pub(crate) async fn an_alter_that_changes_what_the_condition_means(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    let held = events.plan(events.delete("score < 5")).await;
    let retrying = events.plan(events.delete("score < 5 OR id = 9").retries(1)).await;
    duck.run(ReplaceScore).await;
    conflict(held.finish().await, ConflictReason::SchemaChanged);
    assert_eq!(retrying.finish().await.unwrap().rows_deleted, 1);
    events.expect(&all_but(30, &[9]).map(|id| Row { score: None, ..Row::new(id) }).collect::<Vec<_>>()).await;
}

pub(crate) async fn a_rename(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    events.delete("id = 0").await.unwrap();
    let (held, retrying) =
        (events.plan(events.delete("id = 5")).await, events.plan(events.delete("id = 5").retries(1)).await);
    duck.run(RenameTo("archive")).await;
    conflict(held.finish().await, ConflictReason::TableReplaced);
    assert_error(&retrying.finish().await.unwrap_err(), ErrorKind::NotFound, &[events.name().name()]);
    duck.expect(&Events::named(rig, "main.archive").await, &rows(1..30)).await;
}

pub(crate) async fn a_drop_and_a_new_table_of_that_name(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    let name = events.name().to_string();
    let append = events.plan(events.append(input(&rows([99])))).await;
    let (held, retrying) =
        (events.plan(events.delete("id = 5")).await, events.plan(events.delete("id = 5").retries(1)).await);
    duck.run(DropTable).await;
    // The row is at another position here.
    rig.create_table(&name, None).await.append(input(&rows(3..13))).await.unwrap();
    conflict(append.finish().await, ConflictReason::TableReplaced);
    conflict(held.finish().await, ConflictReason::TableReplaced);
    assert_eq!(retrying.finish().await.unwrap().rows_deleted, 1);
    Events::named(rig, &name).await.expect_ids(all_but(13, &[0, 1, 2, 5])).await;
}

/// DuckDB skips a file that lacks the current spec's partition values.
pub(crate) async fn new_rows_conflict_with_a_change_of_partitioning(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    let held = events.plan(events.append(input(&rows(30..40))).retries(3)).await;
    duck.run(PartitionByDay).await;
    conflict(held.finish().await, ConflictReason::PartitioningChanged);
    duck.expect(&events, &rows(0..30)).await;
}

pub(crate) async fn a_serializable_delete_judges_new_inlined_rows_by_value(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    let serializable = |condition| events.delete(condition).isolation(Isolation::Serializable);
    let held = events.plan(serializable("id IN (0, 31)")).await;
    duck.run(Insert(30..31)).await;
    assert_eq!(held.finish().await.unwrap().attempts, 1);

    let held = events.plan(serializable("id IN (1, 31)")).await;
    duck.run(Insert(31..32)).await;
    conflict(held.finish().await, ConflictReason::RowsAdded);
    duck.expect(&events, &rows(1..32)).await;
}

/// The merged file begins before the overwrite's load, and yet holds rows that came after it.
pub(crate) async fn an_overwrite_sees_new_rows_behind_a_merge(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[]).await;
    let new = rows_named([40], "new");
    let held = events.plan(events.overwrite(input(&new), Replace::On(vec!["id".to_owned()])).retries(1)).await;
    events.rival().await.append(input(&rows([40]))).await.unwrap();
    duck.run(Merge).await;
    assert_eq!(held.finish().await.unwrap().rows_deleted, 1);
    duck.expect(&events, &[rows(0..30), new].concat()).await;
}

pub(crate) async fn a_condition_that_read_the_table_conflicts_with_any_inlined_change(rig: &Rig) {
    let (events, duck) = prepared(rig, FILES, &[Insert(30..32)]).await;
    only_a_reader_of_the_table_conflicts(&events, duck.run(Delete(31)), ConflictReason::InlinedRowChanged).await;
    only_a_reader_of_the_table_conflicts(&events, duck.run(Insert(32..33)), ConflictReason::RowsAdded).await;
}

pub(crate) async fn teeth_without_the_rule_on_the_same_table(rig: &Rig) {
    fails_without(rig, Rule::SameTable, a_drop_and_a_new_table_of_that_name).await;
}

pub(crate) async fn teeth_without_the_rule_on_the_schema(rig: &Rig) {
    fails_without(rig, Rule::SameSchema, an_alter_that_changes_what_the_condition_means).await;
}

pub(crate) async fn teeth_without_the_rule_on_partitioning(rig: &Rig) {
    fails_without(rig, Rule::SamePartitioning, new_rows_conflict_with_a_change_of_partitioning).await;
}

pub(crate) async fn teeth_without_the_rule_on_inlined_rows(rig: &Rig) {
    fails_without(rig, Rule::InlinedRowsLive, an_update_of_the_inlined_row).await;
}

pub(crate) async fn teeth_without_the_rule_on_added_inlined_rows(rig: &Rig) {
    fails_without(rig, Rule::NoRowsAdded, a_serializable_delete_judges_new_inlined_rows_by_value).await;
}
