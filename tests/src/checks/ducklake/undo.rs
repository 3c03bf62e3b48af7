//! Undo beside DuckDB: row ids, inlined rows, and its deletes and maintenance.

use lakecull::{ErrorKind, Operation, Replace, SnapshotId};

use super::prepared;
use crate::checks::undo::committed;
use crate::checks::{all_but, assert_error, matching};
use crate::duck::Action::{Delete, Flush, Insert, Merge, ReplaceScore, Rewrite, Update};
use crate::duck::UPDATED;
use crate::rig::Rig;
use crate::rows::{Row, input, rows, rows_named};

pub(crate) async fn rows_come_back_under_their_old_row_ids(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..10, 10..20], &[Insert(20..23), Delete(0)]).await;
    let row_ids = duck.row_ids().await;
    // A dropped file with an inlined delete, a masked file, and an inlined row.
    let snapshot = committed(events.delete("id < 15 OR id = 21")).await;
    duck.expect(&events, &rows((15..21).chain([22]))).await;

    let report = events.undo(snapshot).await.unwrap();
    assert_eq!((report.rows_inserted, report.rows_deleted), (15, 0));
    assert_eq!(events.newest_commit().await.operation(), Some(Operation::Undo));
    assert_eq!(duck.row_ids().await, row_ids);
    duck.expect(&events, &rows(1..23)).await;
}

pub(crate) async fn earlier_and_later_changes_stay(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..10, 10..20], &[]).await;
    events.delete("id = 1").await.unwrap();
    let snapshot = committed(events.delete("id IN (1, 2)")).await;
    events.delete("id = 3").await.unwrap();
    duck.run(Delete(4)).await;
    events.append(input(&rows([20]))).await.unwrap();
    // DuckDB does not record its condition, which might have covered row 2.
    let duckdbs = format!("later snapshot {} ", snapshot.get() + 2);
    assert_error(&rig.refusal(events.undo(snapshot)).await, ErrorKind::Guard, &[&duckdbs, "force"]);
    assert_eq!(events.undo(snapshot).force(true).await.unwrap().rows_inserted, 1);
    duck.expect(&events, &rows(all_but(21, &[1, 3, 4]))).await;

    // Nothing comes back when an append is undone, so only an update of its own rows is in the way.
    let first = committed(events.append(input(&rows(30..33)))).await;
    let second = committed(events.append(input(&rows(40..43)))).await;
    duck.run(Delete(30)).await;
    duck.run(Update(40)).await;
    assert_eq!(events.undo(first).await.unwrap().rows_deleted, 2);
    let duckdbs = format!("later snapshot {} ", second.get() + 2);
    assert_error(&rig.refusal(events.undo(second)).await, ErrorKind::Guard, &[&duckdbs]);
    assert_eq!(events.undo(second).force(true).await.unwrap().rows_deleted, 2);
    duck.expect(&events, &[rows(all_but(21, &[1, 3, 4])), rows_named([40], UPDATED)].concat()).await;
}

pub(crate) async fn an_overwrite_is_taken_back_on_both_sides(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    let duck = crate::duck::Duck::attach(&events).await;
    let row_ids = duck.row_ids().await;
    let snapshot = committed(events.overwrite(input(&rows_named(150..250, "new")), Replace::Partitions)).await;
    let report = events.undo(snapshot).await.unwrap();
    assert_eq!((report.rows_inserted, report.rows_deleted), (100, 100));
    assert_eq!(duck.row_ids().await, row_ids);
    duck.expect(&events, &rows(0..200)).await;
}

pub(crate) async fn overwrites_are_taken_back_one_after_another(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..10, 10..20], &[]).await;
    let replace = |name| committed(events.overwrite(input(&rows_named(5..15, name)), matching("id BETWEEN 5 AND 14")));
    let (first, second) = (replace("first").await, replace("second").await);
    events.undo(second).await.unwrap();
    duck.expect(&events, &[rows(0..5), rows_named(5..15, "first"), rows(15..20)].concat()).await;
    events.undo(first).await.unwrap();
    duck.expect(&events, &rows(0..20)).await;
}

pub(crate) async fn restored_rows_survive_expiry_and_cleanup(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..10, 10..20], &[]).await;
    let (files, row_ids) = (events.live_data_files().await, duck.row_ids().await);
    events.undo(committed(events.delete("id < 15")).await).await.unwrap();
    duck.expire_and_clean_up().await;
    events.forget_history();
    assert_eq!(files.iter().filter(|file| std::fs::exists(file).unwrap()).count(), 1, "the dropped file is cleaned up");
    assert_eq!(duck.row_ids().await, row_ids);
    duck.expect(&events, &rows(0..20)).await;
}

pub(crate) async fn restored_rows_take_the_present_columns(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..10, 10..20], &[]).await;
    let snapshot = committed(events.delete("id < 15")).await;
    duck.run(ReplaceScore).await;
    events.undo(snapshot).await.unwrap();
    events.expect(&(0..20).map(|id| Row { score: None, ..Row::new(id) }).collect::<Vec<_>>()).await;
}

/// Whether undo can follow rows through maintenance is its own affair. It must be exact or refuse.
pub(crate) async fn after_maintenance_it_is_exact_or_refused(rig: &Rig) {
    for maintenance in [Flush, Merge, Rewrite] {
        let (events, duck) = prepared(rig, [0..10, 10..20], &[Insert(20..23)]).await;
        let new = rows_named([5], "new");
        let snapshot = committed(events.overwrite(input(&new), matching("id IN (5, 21)"))).await;
        duck.run(maintenance.clone()).await;
        match events.undo(snapshot).await {
            Ok(_) => duck.expect(&events, &rows(0..23)).await,
            Err(error) => {
                assert_error(&error, ErrorKind::Unsupported, &[&format!("snapshot {snapshot}")]);
                assert!(!matches!(maintenance, Rewrite), "a rewrite leaves history as it was: {error}");
                duck.expect(&events, &[rows(all_but(23, &[5, 21])), new].concat()).await;
            }
        }
    }
}

pub(crate) async fn it_is_refused_once_its_history_has_expired(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..10, 10..20], &[]).await;
    let snapshot = committed(events.delete("id < 15")).await;
    duck.run(Insert(20..21)).await;
    for expired in [snapshot.get() - 1, snapshot.get()] {
        duck.expire(&format!("snapshot_id <= {expired}")).await;
        duck.clean_up().await;
        let error = rig.refusal(events.undo(snapshot)).await;
        assert!(error.to_string().contains("expired"), "{error}");
    }
}

pub(crate) async fn only_our_own_deletes_on_this_table_are_taken_back(rig: &Rig) {
    let neighbour = rig.one_file(0..10).await;
    let (events, _) = prepared(rig, [0..10, 10..20], &[Delete(0)]).await;
    let duckdbs = events.state().await.snapshot.unwrap();
    let neighbours = committed(neighbour.delete("id = 1")).await;
    for snapshot in [duckdbs, neighbours, SnapshotId::new(987_654)] {
        let error = rig.refusal(events.undo(snapshot)).await;
        assert!(error.to_string().contains(&format!("snapshot {snapshot}")), "{error}");
    }
}
