//! What a commit leaves in the catalog, and which catalogs are refused.

use lakecull::{ErrorKind, SnapshotId};

use super::prepared;
use crate::checks::{assert_error, matching};
use crate::duck::LIVE;
use crate::rig::Rig;
use crate::rows::{input, rows};
use crate::seams::Probe;

pub(crate) async fn the_snapshot_rises_by_one(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let before = events.state().await.snapshot.unwrap();
    assert_eq!(events.delete("id = 5").await.unwrap().snapshot, Some(SnapshotId::new(before.get() + 1)));
}

/// DuckDB finds conflicts by these alone, so they are what protects a delete that commits first.
pub(crate) async fn a_commit_announces_what_duckdb_must_not_commit_over(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..100, 100..200], &[]).await;
    let (deleted, inlined, inserted) = ("deleted_from_table:T", "inlined_delete:T", "inserted_into_table:T");
    for (change, tokens) in [
        (events.append(input(&rows([200]))), vec![inserted]),
        (events.delete("id = 1"), vec![deleted, inlined]),
        (events.delete("id = 2"), vec![deleted, inlined, "inlined_insert:T"]),
        (events.delete("id = 200"), vec![deleted, inlined]),
        (events.overwrite(input(&rows([3])), matching("id = 3")), vec![deleted, inlined, inserted]),
        // It replaces nothing, and must still stop an open MERGE from adding the same key.
        (events.overwrite(input(&rows([300])), matching("id = 300")), vec![deleted, inlined, inserted]),
    ] {
        change.await.unwrap();
        assert_eq!(duck.newest_tokens().await, tokens);
    }
}

pub(crate) async fn a_later_delete_replaces_the_delete_file_from_its_beginning(rig: &Rig) {
    let (events, duck) = prepared(rig, [0..100, 100..200], &[]).await;
    let first = events.delete("id < 10").await.unwrap().snapshot.unwrap();
    duck.expect(&events, &rows(10..200)).await;
    let second = events.delete("id < 20").await.unwrap().snapshot.unwrap();
    let partial = format!("begin_snapshot = {first} AND partial_max = {second} AND {LIVE}");
    assert_eq!(
        (duck.count("ducklake_delete_file", "true").await, duck.count("ducklake_delete_file", &partial).await),
        (1, 1)
    );
    duck.clean_up().await;
    duck.expect(&events, &rows(20..200)).await;

    let third = events.delete("id < 100").await.unwrap().snapshot.unwrap();
    for table in ["ducklake_data_file", "ducklake_delete_file"] {
        assert_eq!(duck.count(table, &format!("end_snapshot = {third}")).await, 1, "{table}");
    }
    duck.expect(&events, &rows(100..200)).await;
}

/// DuckDB answers `min` and `max` from the table's bounds whenever its record count equals the live rows.
pub(crate) async fn only_an_append_moves_the_tables_statistics(rig: &Rig) {
    let (events, duck) = prepared(rig, [50..100, 100..200], &[]).await;
    events.delete("id < 150").await.unwrap();
    events.append(input(&rows(5..15))).await.unwrap();
    assert_eq!(duck.count("ducklake_table_stats", "record_count = 160 AND next_row_id = 160").await, 1);
    let bounds = "column_id = 1 AND min_value = '5' AND max_value = '199'";
    assert_eq!(duck.count("ducklake_table_column_stats", bounds).await, 1);
}

pub(crate) async fn appends_from_one_snapshot_get_row_ids_of_their_own(rig: &Rig) {
    let (events, duck) = prepared(rig, [], &[]).await;
    let held = events.plan(events.append(input(&rows(10..20)))).await;
    events.rival().await.append(input(&rows(0..10))).await.unwrap();
    held.finish().await.unwrap();
    assert_eq!(duck.row_ids().await, (0..20).map(|id| (id, id)).collect::<Vec<_>>());
    assert_eq!(duck.count("ducklake_table_stats", "true").await, 1);
}

pub(crate) async fn another_version_is_refused(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let key = rig.database().dialect().name("key").unwrap();
    let set = async |version| {
        rig.database().query(format!("UPDATE ducklake_metadata SET value = '{version}' WHERE {key} = 'version'")).await;
    };
    let usual = rig.database().query(format!("SELECT value FROM ducklake_metadata WHERE {key} = 'version'")).await;
    set("9.9").await;
    // Both a client that connects now and one that connected before.
    let newcomer = async { rig.open(&Probe::default(), true).await?.table(events.name().clone())?.delete_all().await };
    assert_error(&rig.without_a_trace(newcomer).await.unwrap_err(), ErrorKind::Unsupported, &["9.9"]);
    assert_error(&rig.refusal(events.delete_all()).await, ErrorKind::Unsupported, &["9.9"]);
    set(usual.first().unwrap().text(0).unwrap()).await;
}

pub(crate) async fn a_database_without_a_lake_is_not_made_one(rig: &Rig) {
    for table in rig.database().tables().await {
        rig.database().query(format!("DROP TABLE {table}")).await;
    }
    let opening = async { rig.open(&Probe::default(), true).await?.tables().await };
    assert_error(&rig.without_a_trace(opening).await.unwrap_err(), ErrorKind::NotFound, &["DuckLake"]);
}
