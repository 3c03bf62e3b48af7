use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lakecull_core::*;
use lakecull_ducklake::Options;

use crate::fixture::*;

const DELETE_FILES: &str = "SELECT begin_snapshot, end_snapshot, delete_count, partial_max FROM ducklake_delete_file";
const LAST_TOKENS: &str = "SELECT changes_made FROM ducklake_snapshot_changes ORDER BY snapshot_id DESC LIMIT 1";
const TABLE_BOUNDS: &str = "SELECT min_value, max_value FROM ducklake_table_column_stats";

async fn with_files(count: i128) -> Fixture {
    let lake = Fixture::new().await;
    assert_eq!(lake.append(decades(count)).await, 2);
    lake
}

#[track_caller]
fn assert_lost(outcome: Result<i64>, reason: ConflictReason, winner: i64) {
    let error = outcome.unwrap_err();
    let conflict = error.conflict().unwrap();
    assert_eq!((conflict.reason(), conflict.winner()), (reason, Some(SnapshotId::new(winner))));
}

#[tokio::test]
async fn a_second_delete_replaces_the_first_in_the_partial_form() {
    let lake = with_files(1).await;
    lake.mask(2).await;
    assert_eq!(lake.sql(DELETE_FILES).await, ["3|-|2|-"]);
    assert_eq!(lake.sql(LAST_TOKENS).await, ["deleted_from_table:1,inlined_delete:1"]);
    let first = lake.sql("SELECT delete_file_id, path FROM ducklake_delete_file").await.remove(0);

    lake.mask(5).await;
    assert_eq!(lake.sql(DELETE_FILES).await, ["3|-|5|4"]);
    assert_eq!(lake.sql(LAST_TOKENS).await, ["deleted_from_table:1,inlined_delete:1,inlined_insert:1"]);
    let scheduled = lake.sql("SELECT data_file_id, path FROM ducklake_files_scheduled_for_deletion").await;
    assert_eq!(scheduled, [first.replace('|', "|main/t/")]);
    assert_eq!(lake.lake.inventory(&*lake.load().await).await.unwrap().known.len(), 3);

    assert_eq!(lake.load().await.row_count, Some(5));
    let past = lake.try_load("true", Some(3)).await.unwrap();
    assert_eq!(
        (past.dated_through, past.files[0].deletes[0].count, past.row_count),
        (Some(SnapshotId::new(3)), None, None)
    );
}

#[tokio::test]
async fn a_delete_file_dated_for_another_snapshot_is_refused() {
    let lake = with_files(1).await;
    lake.mask(2).await;
    let state = lake.load().await;
    lake.append(decades(1)).await;
    let error = lake.commit(&state, masking(&state, 0, 3)).await.unwrap_err();
    assert!(error.to_string().contains("dated for another snapshot"), "{error}");
    assert_eq!(lake.sql(DELETE_FILES).await, ["3|-|2|-"]);
}

#[tokio::test]
async fn dropping_a_file_folds_its_inlined_deletes() {
    let lake = with_files(1).await;
    assert_eq!((lake.inline_delete(7).await, lake.mask(2).await), (3, 4));
    let state = lake.load().await;
    assert_eq!(state.row_count, None);
    assert!(lake.commit(&state, retiring(&state.files)).await.is_err(), "inlined deletes cannot stay behind");

    let file = Arc::clone(&state.files[0]);
    let folded = Some(written(file.deletes.iter(), SnapshotId::new(4), 3));
    lake.commit(&state, changing(vec![FileChange::Retire { file, folded }])).await.unwrap();
    assert_eq!(lake.sql(DELETE_FILES).await, ["3|5|3|4"]);
    assert_eq!(lake.sql("SELECT COUNT(*) FROM ducklake_inlined_delete_1").await, ["0"]);
    assert_eq!(lake.load().await.row_count, Some(0));
}

#[tokio::test]
async fn two_live_delete_files_become_one() {
    let lake = with_files(1).await;
    lake.mask(2).await;
    let twin =
        "INSERT INTO ducklake_delete_file VALUES (90, 1, $S, NULL, 0, 'b', TRUE, 'parquet', 3, 9, 9, NULL, NULL)";
    lake.foreign("deleted_from_table:1", twin).await;
    assert_eq!(lake.load().await.files[0].deletes.len(), 2);
    lake.mask(6).await;
    assert_eq!(lake.sql(DELETE_FILES).await, ["3|-|6|5"]);
}

#[tokio::test]
async fn each_change_to_a_touched_file_is_a_conflict_that_names_the_winner() {
    let lake = with_files(2).await;
    let state = lake.load().await;
    lake.append(decades(1)).await;
    let winner = lake.mask(1).await;
    assert_lost(lake.commit(&state, masking(&state, 0, 1)).await, ConflictReason::DeletesChanged, winner);
    lake.commit(&state, masking(&state, 1, 1)).await.unwrap();

    let state = lake.load().await;
    let winner = lake.inline_delete(9).await;
    assert_lost(lake.commit(&state, retiring(&state.files)).await, ConflictReason::DeletesChanged, winner);

    let winner = lake.foreign("merge_adjacent:1", "DELETE FROM ducklake_data_file WHERE data_file_id = 2").await;
    assert_lost(lake.commit(&state, masking(&state, 2, 1)).await, ConflictReason::FileGone, winner);

    let winner = lake.foreign("altered_table:1", "UPDATE ducklake_column SET column_name = 'y'").await;
    assert_lost(lake.commit(&state, retiring(&state.files[1..2])).await, ConflictReason::SchemaChanged, winner);

    let winner = lake.foreign("dropped_table:1", "UPDATE ducklake_table SET end_snapshot = $S").await;
    assert_lost(lake.commit(&state, retiring(&state.files[1..2])).await, ConflictReason::TableReplaced, winner);
}

#[tokio::test]
async fn an_inlined_row_ends_unless_it_was_updated() {
    let lake = Fixture::new().await;
    lake.inline(&[1, 2, 3]).await;
    let state = lake.try_load("x > 0", None).await.unwrap();
    let ending = |row: usize| ChangeSet { inlined: vec![state.inlined[0].keys[row].clone()], ..changing(Vec::new()) };
    let update = "UPDATE ducklake_inlined_data_1_1 SET end_snapshot = $S WHERE row_id = 1;
                  INSERT INTO ducklake_inlined_data_1_1 VALUES (1, $S, NULL, 11)";
    let winner = lake.foreign("inlined_insert:1,inlined_delete:1", update).await;
    assert_lost(lake.commit(&state, ending(0)).await, ConflictReason::InlinedRowChanged, winner);
    lake.commit(&state, ending(1)).await.unwrap();
    assert_eq!(
        lake.sql("SELECT x FROM ducklake_inlined_data_1_1 WHERE end_snapshot IS NULL ORDER BY x").await,
        ["3", "11"]
    );
}

#[tokio::test]
async fn a_serializable_commit_minds_only_added_files_that_might_match() {
    let lake = Fixture::new().await;
    let serializable = |base| Expectations { read_set: Isolation::Serializable.into(), ..Expectations::new(base) };
    let (low, high) = (lake.try_load("x < 5", None).await.unwrap(), lake.try_load("x > 50", None).await.unwrap());
    let winner = lake.append(decades(1)).await;
    lake.claim(&serializable(high)).await.unwrap().abort().await;
    assert_lost(lake.claim(&serializable(low)).await.map(|_| 0), ConflictReason::RowsAdded, winner);
}

#[tokio::test]
async fn a_lost_reply_to_commit_is_resolved_both_ways() {
    let lake = with_files(1).await;
    let state = lake.load().await;
    *lake.wire.cut.lock().unwrap() = Some(Cut::BeforeCommit);
    assert_eq!(lake.commit(&state, masking(&state, 0, 1)).await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(lake.sql(DELETE_FILES).await.is_empty());
    *lake.wire.cut.lock().unwrap() = Some(Cut::AfterCommit);
    assert_eq!(lake.commit(&state, masking(&state, 0, 1)).await.unwrap(), 3);
    assert_eq!(lake.sql(DELETE_FILES).await, ["3|-|1|-"]);
}

#[tokio::test]
async fn a_stalled_claim_is_rolled_back_and_cannot_commit() {
    let lake =
        Fixture::with(Type::Int64, "", Options { claim_limit: Duration::from_millis(400), ..Options::default() }).await;
    let changes = ChangeSet { added: decades(1), ..changing(Vec::new()) };
    let expects = expecting(&lake.load().await, &changes);
    let mut stalled = lake.claim(&expects).await.unwrap();
    stalled.stage(&expects, &changes).await.unwrap();
    assert_eq!(lake.append(decades(2)).await, 2);
    assert_eq!(stalled.commit().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(lake.load().await.files.len(), 2);
}

#[tokio::test]
async fn waiting_for_a_claim_has_a_deadline_and_dropping_one_frees_it() {
    let lake = Fixture::new().await;
    let expects = Expectations::new(lake.load().await);
    let hasty = Options { lock_wait: Duration::from_millis(50), ..Options::default() };
    let rival = lakecull_ducklake::DuckLake::open(Arc::clone(&lake.connector), hasty).await.unwrap();
    let held = lake.claim(&expects).await.unwrap();
    let error = rival.begin(&expects).await.err().unwrap();
    assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains("gave up"), "{error}");
    drop(held);
    assert_eq!(lake.append(decades(1)).await, 2);
}

#[tokio::test]
async fn round_trips_grow_with_batches_and_scripts_stay_short() {
    let lake = with_files(12_000).await;
    let trips_to_drop = async |condition| {
        lake.wire.round_trips.store(0, Ordering::Relaxed);
        let state = lake.try_load(condition, None).await.unwrap();
        lake.commit(&state, retiring(&state.files)).await.unwrap();
        (state.files.len(), lake.wire.round_trips.load(Ordering::Relaxed))
    };
    assert_eq!(trips_to_drop("x < 1000").await, (100, 10));
    assert_eq!(trips_to_drop("x >= 0").await, (11_900, 10));
    assert!(lake.wire.longest_script.load(Ordering::Relaxed) < 1_100_000);
}

#[tokio::test]
async fn table_statistics_widen_or_go_and_deletes_leave_them_alone() {
    let lake = with_files(2).await;
    lake.append(vec![file_of(Value::Integer(-5), Value::Integer(3))]).await;
    lake.mask(1).await;
    lake.append(vec![NewDataFile { lineage: Lineage::KeepsIds, ..decades(1).remove(0) }]).await;
    assert_eq!(lake.sql(TABLE_BOUNDS).await, ["-5|19"]);
    assert_eq!(lake.sql("SELECT record_count, next_row_id FROM ducklake_table_stats").await, ["40|30"]);
    assert_eq!(
        lake.sql("SELECT row_id_start FROM ducklake_data_file ORDER BY data_file_id").await,
        ["0", "10", "20", "-"]
    );

    let mut unbounded = decades(1);
    unbounded[0].columns[0].max = None;
    lake.append(unbounded).await;
    lake.append(decades(1)).await;
    assert!(lake.sql(TABLE_BOUNDS).await.is_empty());
}

#[tokio::test]
async fn long_and_odd_strings_get_outer_bounds_or_none() {
    let lake = Fixture::with(Type::Varchar, "", Options::default()).await;
    let only = |text: &str| file_of(Value::Bytes(text.as_bytes().into()), Value::Bytes(text.as_bytes().into()));
    let texts = ["a".repeat(300), format!("b{}", "é".repeat(200)), "é".repeat(200), "a\0".into(), r"it's \".into()];
    lake.append(texts.iter().map(|text| only(text)).collect()).await;
    let expected = [
        format!("{}|{}b", "a".repeat(256), "a".repeat(255)),
        format!("b{}|c", "é".repeat(127)),
        format!("{}|-", "é".repeat(128)),
        "-|-".into(),
        r"it's \|it's \".into(),
    ];
    assert_eq!(
        lake.sql("SELECT min_value, max_value FROM ducklake_file_column_stats ORDER BY data_file_id").await,
        expected
    );
    assert!(lake.sql(TABLE_BOUNDS).await.is_empty());
}

#[tokio::test]
async fn a_lake_can_require_a_message() {
    let lake = with_files(1).await;
    lake.sql("INSERT INTO ducklake_metadata VALUES ('require_commit_message', 'true', NULL, NULL)").await;
    let state = lake.load().await;
    let mut changes = retiring(&state.files);
    assert_eq!(lake.commit(&state, changes.clone()).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    changes.record.message = Some("retention".into());
    assert_eq!(lake.commit(&state, changes).await.unwrap(), 3);
}
