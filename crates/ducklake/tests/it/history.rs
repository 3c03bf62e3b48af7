use lakecull_core::*;

use crate::fixture::*;

impl Fixture {
    async fn footprint(&self, snapshot: i64) -> Result<Footprint> {
        self.lake.footprint(&*self.load().await, SnapshotId::new(snapshot)).await
    }

    /// Replaces file 0 and an inlined row by file 2, in snapshot 4.
    async fn overwritten() -> Self {
        let lake = Self::new().await;
        lake.append(decades(2)).await;
        lake.inline(&[5]).await;
        let state = lake.load().await;
        let mut changes =
            ChangeSet { added: decades(1), inlined: state.inlined[0].keys.clone(), ..retiring(&state.files[..1]) };
        (changes.record.rows_deleted, changes.record.rows_inserted) = (11, 10);
        assert_eq!(lake.commit(&state, changes).await.unwrap(), 4);
        lake
    }
}

#[tokio::test]
async fn a_record_reads_back_and_its_key_is_found_before_any_conflict() {
    let lake = Fixture::new().await;
    lake.append(decades(1)).await;
    let state = lake.load().await;
    let mut changes = retiring(&state.files);
    let key = OnceKey::Caller("50%_ 'a\\b' 🦆".into());
    changes.record.once = vec![key.clone(), OnceKey::Undo(SnapshotId::new(12))];
    (changes.record.author, changes.record.message) = (Some("o'Hara".into()), Some("a\\".into()));
    changes.record.condition = Some("x = '\"'".into());
    changes.record.clock = CommitRecord::parse_clock("2026-03-01T10:00:00.000000001Z Europe/Zurich");
    assert!(changes.record.clock.is_some());
    changes.record.request = Some("0123abcd".into());
    lake.commit(&state, changes.clone()).await.unwrap();

    let Begun::AlreadyCommitted(earlier) = lake.lake.begin(&expecting(&state, &changes)).await.unwrap() else {
        panic!()
    };
    assert_eq!(earlier.record, Some(changes.record));
    assert!(earlier.time.is_some());
    assert_eq!(lake.lake.find_commit(&state, &[key]).await.unwrap(), Some(*earlier));
    let others = [OnceKey::Caller("50".into()), OnceKey::Undo(SnapshotId::new(1))];
    assert_eq!(lake.lake.find_commit(&state, &others).await.unwrap(), None);
}

#[tokio::test]
async fn history_holds_only_this_tables_snapshots() {
    let lake = Fixture::new().await;
    lake.foreign("inserted_into_table:11,created_table:\"s\".\"a,inlined_delete:1,\"", "SELECT 1").await;
    lake.foreign("inlined_insert:1,DELETED_FROM_TABLE:1,inlined_delete:1", "SELECT 1").await;
    let history = lake.lake.history(&table()).await.unwrap();
    let lines: Vec<_> = history.iter().map(|entry| (entry.snapshot.get(), entry.summary.as_str())).collect();
    assert_eq!(lines, [(1, "created"), (3, "deleted rows, inserted rows")]);
}

#[tokio::test]
async fn other_writers_tokens_say_what_became_of_rows() {
    let lake = Fixture::new().await;
    for (tokens, adds_removes_moves) in [
        ("altered_table:1", (false, Some(false), false)),
        ("inlined_insert:1,deleted_from_table:2", (true, Some(false), false)),
        ("inlined_delete:1", (false, Some(true), false)),
        ("deleted_from_table:1,inline_flush:1", (false, None, false)),
        ("deleted_from_table:1,inserted_into_table:1", (true, Some(true), false)),
        ("rewrite_delete:1", (false, Some(false), true)),
    ] {
        lake.foreign(tokens, "SELECT 1").await;
        let entry = lake.lake.history(&table()).await.unwrap().pop().unwrap();
        assert_eq!((entry.adds_rows, entry.removes_rows, entry.moves_rows), adds_removes_moves, "{tokens}");
    }
}

#[tokio::test]
async fn a_footprint_lists_what_was_touched_and_follows_a_flush() {
    let lake = Fixture::overwritten().await;
    let footprint = lake.footprint(4).await.unwrap();
    assert_eq!((footprint.files, footprint.added), (vec![DataFileId::Number(0)], vec![DataFileId::Number(2)]));
    assert_eq!((footprint.parent, footprint.inlined[0].row), (Some(SnapshotId::new(3)), RowId(5)));
    assert_eq!(lake.footprint(3).await.unwrap_err().kind(), ErrorKind::InvalidInput);

    let flush = "DELETE FROM ducklake_inlined_data_1_1; \
        INSERT INTO ducklake_data_file VALUES \
        (3, 1, 3, NULL, NULL, 'f', TRUE, 'parquet', 1, 9, 9, 5, NULL, NULL, NULL, 3); \
        INSERT INTO ducklake_delete_file VALUES (4, 1, 4, NULL, 3, 'd', TRUE, 'parquet', 1, 9, 9, NULL, NULL)";
    lake.foreign("inline_flush:1", flush).await;
    let footprint = lake.footprint(4).await.unwrap();
    assert_eq!((footprint.files, footprint.inlined), (vec![DataFileId::Number(0), DataFileId::Number(3)], vec![]));
}

#[tokio::test]
async fn a_footprint_that_was_too_long_to_record_is_found_in_the_catalog() {
    let lake = Fixture::overwritten().await;
    let recorded = lake.footprint(4).await.unwrap();
    let forget = "UPDATE ducklake_snapshot_changes SET commit_extra_info = json_remove(commit_extra_info, '$.touched')";
    lake.foreign("altered_table:9", forget).await;
    assert_eq!(lake.footprint(4).await.unwrap(), recorded);
}

#[tokio::test]
async fn a_footprint_is_refused_once_a_snapshot_beside_it_has_expired() {
    for expired in [3, 5] {
        let lake = Fixture::overwritten().await;
        lake.append(decades(1)).await;
        lake.foreign("altered_table:9", &format!("DELETE FROM ducklake_snapshot WHERE snapshot_id = {expired}")).await;
        let error = lake.footprint(4).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("expired"), "{error}");
        assert!(lake.lake.history(&table()).await.unwrap().iter().all(|entry| entry.snapshot.get() != expired));
    }
}
