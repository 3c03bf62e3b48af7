use serde_json::json;

use super::*;

#[track_caller]
fn assert_has(summary: &Summary, expected: &[(&str, &str)]) {
    for (key, value) in expected {
        assert_eq!(summary.get(*key).map_or("absent", String::as_str), *value, "{key} in {summary:#?}");
    }
}

#[tokio::test]
async fn only_the_manifests_that_lose_an_entry_are_rewritten() {
    let lake = Lake::new(2).await;
    lake.append(&(0..10_000).collect::<Vec<_>>()).await;
    let before = lake.manifests().await;
    lake.commit(&lake.dropping("p = 4321").await).await.unwrap();
    let after = lake.manifests().await;
    assert_eq!((before.len(), after.len()), (10, 10));
    assert_eq!((0..10).filter(|index| before[*index] != after[*index]).collect::<Vec<_>>(), [4]);
    assert_eq!(lake.load("p BETWEEN 4320 AND 4322").await.files.len(), 2);
}

#[tokio::test]
async fn an_emptied_manifest_is_listed_once_more_and_then_goes() {
    let lake = Lake::new(2).await;
    lake.append(&[1]).await;
    lake.commit(&lake.dropping("true").await).await.unwrap();
    let emptied = lake.manifests().await;
    lake.append(&[2]).await;
    let later = lake.manifests().await;
    assert!(emptied.len() == 1 && later.len() == 1 && emptied != later);
}

#[tokio::test]
async fn a_new_delete_replaces_the_old_and_both_go_with_their_file() {
    for (version, kind, size) in [(2, "position-delete-files", 100), (3, "dvs", 42)] {
        let lake = Lake::new(version).await;
        lake.append(&[1, 2]).await;
        lake.commit(&lake.masking("p = 1", 3).await).await.unwrap();
        lake.commit(&lake.masking("p = 1", 5).await).await.unwrap();
        let (added, removed) = (format!("added-{kind}"), format!("removed-{kind}"));
        let summary = lake.summary().await;
        assert_has(&summary, &[("operation", "delete"), (&added, "1"), (&removed, "1"), ("deleted-records", "absent")]);
        assert_has(&summary, &[("total-position-deletes", "5"), ("total-files-size", &(200 + size).to_string())]);
        assert_eq!(lake.load("p = 1").await.files[0].deletes.len(), 1);

        lake.commit(&lake.dropping("p = 1").await).await.unwrap();
        let summary = lake.summary().await;
        assert_has(&summary, &[("deleted-data-files", "1"), ("deleted-records", "10"), (&removed, "1")]);
        assert_has(&summary, &[("total-records", "10"), ("total-delete-files", "0"), ("total-files-size", "100")]);
        lake.assert_no_orphans().await;
    }
}

#[tokio::test]
async fn wrong_or_missing_totals_of_the_parent_are_recounted() {
    let lake = Lake::new(2).await;
    lake.append(&[1, 2, 3]).await;
    lake.edit(|table| table["snapshots"][0]["summary"]["total-position-deletes"] = json!("7")).await;
    lake.commit(&lake.dropping("p = 1").await).await.unwrap();
    assert_has(&lake.summary().await, &[("total-position-deletes", "0")]);
    lake.edit(|table| table["snapshots"][1]["summary"] = json!({ "operation": "delete" })).await;
    lake.commit(&lake.dropping("p = 2").await).await.unwrap();
    assert_has(&lake.summary().await, &[("total-records", "10"), ("total-files-size", "100")]);
}

#[tokio::test]
async fn row_ids_are_given_once_after_an_upgrade_and_then_kept() {
    let lake = Lake::new(2).await;
    lake.append(&[1, 2, 3, 4]).await;
    lake.edit(|table| (table["format-version"], table["next-row-id"]) = (json!(3), json!(0))).await;
    let ids =
        async || lake.load("true").await.files.iter().map(|file| file.first_row_id.map(|id| id.0)).collect::<Vec<_>>();
    assert_eq!(ids().await, [None; 4]);
    lake.commit(&lake.dropping("p = 1").await).await.unwrap();
    assert_eq!(ids().await, [Some(0), Some(10), Some(20)]);
    lake.commit(&lake.dropping("p = 2").await).await.unwrap();
    let next = lake.metadata().await.next_row_id;
    lake.append(&[5]).await;
    assert!(next >= 30);
    assert_eq!(ids().await, [Some(10), Some(20), Some(next)]);
}

#[tokio::test]
async fn counters_that_lag_behind_the_snapshots_are_not_trusted() {
    let lake = Lake::new(3).await;
    lake.append(&[1]).await;
    lake.edit(|table| (table["last-sequence-number"], table["next-row-id"]) = (json!(0), Json::Null)).await;
    lake.append(&[2]).await;
    let snapshot = &lake.document().await["snapshots"][1];
    assert_eq!((&snapshot["sequence-number"], &snapshot["first-row-id"]), (&json!(2), &json!(10)));
}

#[tokio::test]
async fn a_vector_that_omits_an_older_delete_is_refused() {
    let lake = Lake::new(3).await;
    lake.append(&[1]).await;
    lake.commit(&lake.masking("true", 1).await).await.unwrap();
    let (expects, mut changes) = lake.masking("true", 2).await;
    let FileChange::Mask { with, .. } = &mut changes.files[0] else { unreachable!() };
    with.absorbs.clear();
    assert_refused(lake.commit(&(expects, changes)).await, ErrorKind::InvalidInput, "format version 3");
}

#[tokio::test]
async fn metadata_that_lakecull_does_not_know_survives() {
    let lake = Lake::new(2).await;
    lake.append(&[1]).await;
    lake.edit(|table| {
        table["future"] = json!({ "a": [1] });
        table["snapshots"][0]["future"] = json!(2);
        table["refs"]["main"]["min-snapshots-to-keep"] = json!(5);
        table["refs"]["v1"] = json!({ "snapshot-id": table["current-snapshot-id"], "type": "tag" });
        table["properties"]["write.metadata.previous-versions-max"] = json!("1");
    })
    .await;
    let (before, previous) = (lake.document().await, lake.metadata().await);
    lake.append(&[2]).await;
    let after = lake.document().await;
    for path in ["/future", "/snapshots/0", "/refs/v1", "/refs/main/min-snapshots-to-keep"] {
        assert_eq!(after.pointer(path).unwrap(), before.pointer(path).unwrap());
    }
    assert_eq!(
        after["metadata-log"],
        json!([{ "metadata-file": previous.location, "timestamp-ms": previous.last_updated_ms }])
    );
}

#[tokio::test]
async fn of_two_deletes_on_one_file_the_later_conflicts_and_names_the_winner() {
    for version in [2, 3] {
        let lake = Lake::new(version).await;
        lake.append(&[1, 2, 3]).await;
        let (staged, planned) =
            (lake.stage(&lake.masking("p = 1", 1).await).await.unwrap(), lake.dropping("p = 1").await);
        lake.commit(&lake.dropping("p = 2").await).await.unwrap();
        let winner = lake.commit(&lake.masking("p = 1", 2).await).await.unwrap();
        lake.commit(&lake.masking("p = 3", 2).await).await.unwrap();
        assert_eq!(conflict(staged.commit().await), (ConflictReason::DeletesChanged, Some(winner)));
        assert_eq!(conflict(lake.commit(&planned).await), (ConflictReason::DeletesChanged, Some(winner)));
        lake.assert_no_orphans().await;
    }
}

#[tokio::test]
async fn a_lost_race_on_the_same_manifest_is_built_again_on_the_new_head() {
    for version in [2, 3] {
        let lake = Lake::new(version).await;
        lake.append(&[1, 2, 3]).await;
        let staged = lake.stage(&lake.dropping("p = 1").await).await.unwrap();
        lake.commit(&lake.dropping("p = 2").await).await.unwrap();
        staged.commit().await.unwrap();
        assert_eq!(lake.load("true").await.files[0].constants[0].value, Value::Integer(3));
        assert_has(&lake.summary().await, &[("total-data-files", "1"), ("deleted-data-files", "1")]);
        lake.assert_no_orphans().await;
    }
}

#[tokio::test]
async fn a_retry_reuses_the_manifests_that_still_fit() {
    let lake = Lake::new(3).await;
    lake.append(&[1, 2]).await;
    let staged = lake.stage(&lake.dropping("p = 1").await).await.unwrap();
    let written = lake.files();
    lake.append(&[7]).await;
    staged.commit().await.unwrap();
    assert!(written.contains(&*lake.manifests().await[0]));
    lake.assert_no_orphans().await;
}

#[tokio::test]
async fn added_rows_conflict_unless_the_table_asks_for_snapshot_isolation() {
    let lake = Lake::new(2).await;
    lake.append(&[1]).await;
    let delete = lake.dropping("p = 1").await;
    let winner = lake.append(&[1]).await;
    assert_eq!(conflict(lake.commit(&delete).await), (ConflictReason::RowsAdded, Some(winner)));
    lake.edit(|table| table["properties"]["write.delete.isolation-level"] = json!("snapshot")).await;
    let strict = (Expectations { read_set: Isolation::Serializable.into(), ..delete.0.clone() }, delete.1.clone());
    assert_eq!(conflict(lake.commit(&strict).await).0, ConflictReason::RowsAdded);
    lake.commit(&delete).await.unwrap();
    assert_eq!(lake.load("true").await.files.len(), 1);
}

#[tokio::test]
async fn a_compaction_conflicts_only_for_the_files_that_it_took() {
    let lake = Lake::new(2).await;
    lake.append(&[1, 2]).await;
    let (mut expects, mut changes) = lake.masking("x = 1", 1).await;
    let both = (expects.clone(), changes.clone());
    expects.files.truncate(1);
    changes.files.truncate(1);

    let (compacts, mut compaction) = lake.dropping("p = 2").await;
    compaction.added = lake.appending(&[2]).await.1.added;
    let winner = lake.commit(&(compacts, compaction)).await.unwrap();
    lake.edit(|table| table["snapshots"][1]["summary"]["operation"] = json!("replace")).await;
    assert_eq!(conflict(lake.commit(&both).await), (ConflictReason::FileGone, Some(winner)));
    lake.commit(&(expects, changes)).await.unwrap();
}

#[tokio::test]
async fn changes_to_the_table_itself_conflict() {
    type Edit = fn(&mut Json);
    let cases: [(Edit, ConflictReason); 4] = [
        (|table| table["table-uuid"] = json!(Uuid::new_v4().to_string()), ConflictReason::TableReplaced),
        (|table| table["schemas"][0]["fields"][1]["name"] = json!("y"), ConflictReason::SchemaChanged),
        (|table| table["format-version"] = json!(3), ConflictReason::FormatChanged),
        (
            |table| table["refs"]["main"]["snapshot-id"] = table["snapshots"][0]["snapshot-id"].clone(),
            ConflictReason::HistoryRewritten,
        ),
    ];
    for (edit, reason) in cases {
        let lake = Lake::new(2).await;
        lake.append(&[1]).await;
        lake.append(&[2]).await;
        let before = lake.files().len();
        let staged = lake.stage(&lake.masking("p = 1", 1).await).await.unwrap();
        lake.edit(edit).await;
        assert_eq!(conflict(staged.commit().await).0, reason);
        assert_eq!(lake.files().len(), before + 1);
    }
}

#[tokio::test]
async fn a_key_is_committed_once_even_by_twins_that_both_began() {
    let lake = Lake::new(2).await;
    let (mut expects, mut changes) = lake.appending(&[1]).await;
    expects.once = vec![OnceKey::Caller("run \"7\"".to_owned()), OnceKey::Undo(SnapshotId::new(5))];
    changes.record = CommitRecord { once: expects.once.clone(), message: Some("why".to_owned()), ..changes.record };
    let change = (expects, changes);
    let twin = lake.stage(&change).await.unwrap();
    let first = lake.commit(&change).await.unwrap();
    assert_eq!(conflict(twin.commit().await), (ConflictReason::KeyCommitted, Some(first)));
    let Begun::AlreadyCommitted(entry) = lake.catalog.begin(&change.0).await.unwrap() else { panic!("claimed") };
    assert_eq!((entry.snapshot, entry.record.as_ref()), (first, Some(&change.1.record)));
    assert_eq!(lake.catalog.history(&lake.name).await.unwrap(), [*entry]);
    lake.assert_no_orphans().await;
}

#[tokio::test]
async fn an_aborted_or_dropped_commit_leaves_no_file() {
    let lake = Lake::new(2).await;
    lake.append(&[1, 2]).await;
    let (before, change) = (lake.files(), lake.dropping("p = 1").await);
    let staged = lake.stage(&change).await.unwrap();
    assert_eq!(lake.files().len(), before.len() + 3);
    staged.abort().await;
    drop(lake.stage(&change).await.unwrap());
    assert_eq!(lake.files(), before);
}
