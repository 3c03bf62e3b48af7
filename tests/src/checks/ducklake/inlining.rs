//! Rows and deletes that DuckDB keeps in the catalog.

use lakecull::Replace;

use super::prepared;
use crate::checks::faults::{Fault, Trial, sweep};
use crate::checks::model::{Model, PARTITIONINGS};
use crate::checks::{Files, all_but};
use crate::duck::Action::{self, Delete, Flush, Insert, Merge, PartitionByDay, Rewrite, Update};
use crate::duck::{Duck, LIVE, UPDATED};
use crate::rig::Rig;
use crate::rows::{input, rows, rows_named};
use crate::seams::Moment;

pub(crate) async fn inlined_rows_end_in_the_same_snapshot_as_rows_of_files(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..50, 50..100], &[Insert(100..105)]).await;
    duck.expect(&events, &rows(0..105)).await;
    let report = events.delete("name = 'row 104' OR score = 103").await.unwrap();
    assert_eq!((report.rows_deleted, report.delete_files_written), (2, 0));
    duck.expect(&events, &rows(0..103)).await;
    assert_eq!(rig.without_a_trace(events.delete("id = 104")).await.unwrap().snapshot, None);

    assert_eq!(events.delete("id >= 99").await.unwrap().rows_deleted, 4);
    duck.expect(&events, &rows(0..99)).await;
}

pub(crate) async fn only_the_live_version_of_an_updated_row_counts(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..50, 50..100], &[Insert(100..102), Update(100), Update(7)]).await;
    let all = [rows(all_but(102, &[7, 100])), rows_named([7, 100], UPDATED)].concat();
    duck.expect(&events, &all).await;
    assert_eq!(events.delete("name IN ('row 7', 'row 100')").await.unwrap().snapshot, None);
    assert_eq!(events.delete("id IN (7, 100)").await.unwrap().rows_deleted, 2);
    duck.expect(&events, &rows(all_but(102, &[7, 100]))).await;
}

pub(crate) async fn an_inlined_delete_is_neither_counted_nor_copied(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..50, 50..100], &[Delete(3)]).await;
    duck.expect(&events, &rows(all_but(100, &[3]))).await;
    assert_eq!(rig.without_a_trace(events.delete("id = 3")).await.unwrap().snapshot, None);
    assert_eq!(events.delete("id < 5").await.unwrap().rows_deleted, 4);
    assert_eq!(duck.count("ducklake_delete_file", "delete_count = 4").await, 1);
    duck.expect(&events, &rows(5..100)).await;
}

pub(crate) async fn a_file_emptied_after_an_inlined_delete_is_dropped_with_its_history(rig: &Rig) {
    for (has_delete_file, rest) in [(false, "id < 50"), (false, "id <> 3 AND id < 50"), (true, "id < 50")] {
        let (events, duck) = prepared(rig, [0..50, 50..100], &[Delete(3)]).await;
        duck.expect(&events, &rows(all_but(100, &[3]))).await;
        if has_delete_file {
            events.delete("id = 4").await.unwrap();
            duck.expect(&events, &rows(all_but(100, &[3, 4]))).await;
        }
        let report = events.delete(rest).await.unwrap();
        assert_eq!((report.rows_deleted, report.files_dropped), (49 - u64::from(has_delete_file), 1));
        assert_eq!(
            (duck.count("ducklake_data_file", LIVE).await, duck.count("ducklake_delete_file", LIVE).await),
            (1, 0)
        );
        assert_eq!(duck.inlined_deletes().await, 0, "DuckDB's change feed would repeat them");
        duck.expect(&events, &rows(50..100)).await;
    }
}

pub(crate) async fn flushed_and_merged_files_keep_their_dates(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..50, 50..100], &[Insert(100..105)]).await;
    duck.expect(&events, &rows(0..105)).await;
    events.delete("id = 104").await.unwrap();
    for action in [Flush, Merge] {
        duck.run(action).await;
        duck.expect(&events, &rows(0..104)).await;
    }
    let report = events.delete("id IN (0, 99, 103, 104)").await.unwrap();
    assert_eq!((report.rows_deleted, Files::of(&report)), (3, Files { scanned: 2, delete_files: 2, ..Files::NONE }));
    duck.clean_up().await;
    duck.expect(&events, &rows(all_but(103, &[0, 99]))).await;
}

/// Neither has a partition value, and both hold rows of the day.
pub(crate) async fn replacing_a_partition_reaches_inlined_rows_and_older_files(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..150, 150..195], &[PartitionByDay, Insert(195..205)]).await;
    let new = rows_named(100..110, "new");
    assert_eq!(events.overwrite(input(&new), Replace::Partitions).await.unwrap().rows_deleted, 100);
    duck.expect(&events, &[rows(0..100), new, rows(200..205)].concat()).await;
}

pub(crate) async fn each_call_of_a_delete_with_inlining_loses_its_answer(rig: &Rig) {
    let set_up = async |rig: &Rig| {
        let (events, _) = prepared(rig, [0..10, 10..20], &[Delete(0), Insert(20..22)]).await;
        Trial {
            events,
            change: Box::new(|table| table.delete("id < 11 OR id = 21")),
            old: rows(1..22),
            new: rows(11..21),
        }
    };
    sweep(rig, set_up, Fault::Cut(Moment::After)).await;
}

pub(crate) async fn random_changes_beside_duckdb_equal_a_model_at_every_snapshot(rig: &Rig) {
    for (seed, partitioning) in (20..).zip(PARTITIONINGS) {
        let mut model = Model::new(rig, partitioning, seed).await;
        model.append().await;
        let duck = Duck::attach(&model.events).await;
        for _ in 0..20 {
            model.change().await;
            let action = any_action(&mut model);
            println!("DuckDB: {action:?}");
            duck.run(action).await;
            model.events.expect_now(&model.rows).await;
        }
        duck.clean_up().await;
        duck.expect(&model.events, &model.rows).await;
    }
}

/// One that has been applied to the model's rows.
fn any_action(model: &mut Model) -> Action {
    match model.rng.u8(0..9) {
        0 => Flush,
        1 => Merge,
        2 => Rewrite,
        3..7 if !model.rows.is_empty() => Delete(model.rows.swap_remove(model.rng.usize(..model.rows.len())).id),
        _ => {
            let ids = model.next_id..model.next_id + 3;
            model.next_id = ids.end;
            model.rows.extend(rows(ids.clone()));
            Insert(ids)
        }
    }
}
