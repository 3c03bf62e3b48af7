//! Commits that move rows and change none.

use super::*;

impl Lake {
    /// Replaces the files of a partition by one.
    async fn compacting(&self, partition: i128) -> Change {
        let base = self.load(&format!("p = {partition}")).await;
        let files = base.files.iter().map(|file| FileChange::Rewrite { file: Arc::clone(file) }).collect();
        let added = self.appending(&[partition]).await.1.added;
        let changes = ChangeSet { files, added, ..no_change(Operation::Compact) };
        (Expectations::of(base, &changes, ReadSet::TouchedFiles), changes)
    }
}

#[tokio::test]
async fn copies_are_dated_by_their_plan_and_appends_and_other_deletes_do_not_conflict() {
    let lake = Lake::new(3).await;
    lake.append(&[1, 1, 2]).await;
    lake.commit(&lake.masking("p = 1", 2).await).await.unwrap();
    let compaction = lake.compacting(1).await;
    lake.append(&[1]).await;
    lake.commit(&lake.masking("p = 2", 1).await).await.unwrap();
    let snapshot = lake.commit(&compaction).await.unwrap();

    let summary = lake.summary().await;
    let keys = ["operation", "deleted-data-files", "removed-dvs", "total-data-files", "total-delete-files"];
    assert_eq!(keys.map(|key| summary[key].as_str()), ["replace", "2", "2", "3", "1"]);
    let now = lake.load("p = 1").await;
    assert_eq!(now.files.iter().map(|file| file.version).collect::<BTreeSet<_>>(), [Some(2), Some(3)].into());
    let footprint = lake.catalog.footprint(&now, snapshot).await.unwrap();
    assert_eq!((footprint.files.len(), footprint.added.len()), (2, 1));
    let entry = lake.catalog.history(&lake.name).await.unwrap().pop().unwrap();
    assert_eq!((entry.moves_rows, entry.adds_rows, entry.removes_rows), (true, false, Some(false)));
    lake.assert_no_orphans().await;
}

#[tokio::test]
async fn a_source_that_is_masked_or_dropped_meanwhile_is_a_conflict() {
    let lake = Lake::new(2).await;
    lake.append(&[1, 1]).await;
    let compaction = lake.compacting(1).await;
    let winner = lake.commit(&lake.masking("true", 1).await).await.unwrap();
    assert_eq!(conflict(lake.commit(&compaction).await), (ConflictReason::DeletesChanged, Some(winner)));
    let compaction = lake.compacting(1).await;
    let winner = lake.commit(&lake.dropping("true").await).await.unwrap();
    assert_eq!(conflict(lake.commit(&compaction).await), (ConflictReason::FileGone, Some(winner)));
}

#[tokio::test]
async fn a_carried_delete_masks_its_copy() {
    for version in [2, 3] {
        let lake = Lake::new(version).await;
        lake.append(&[1, 1]).await;
        let (expects, mut changes) = lake.compacting(1).await;
        let with = lake.masking("true", 3).await.1.files[0].written().unwrap().clone();
        changes.carried.push((changes.added[0].stored.location.clone(), with.clone()));
        let snapshot = lake.commit(&(expects, changes)).await.unwrap();

        let now = lake.load("p = 1").await;
        let deletes: Vec<_> = now.files.iter().flat_map(|file| &file.deletes).map(|old| old.source.file()).collect();
        assert_eq!(deletes, [Some(&with.stored)]);
        assert_eq!(lake.catalog.footprint(&now, snapshot).await.unwrap().files.len(), 2);
    }
}

#[tokio::test]
async fn entries_name_their_partitions() {
    let lake = Lake::new(2).await;
    lake.append(&[7, -1]).await;
    let entries = lake.catalog.file_entries(&*lake.load("true").await, FileScope::Loaded).await.unwrap();
    let partition = |text: &str| StoredPartition { spec: Some(0), values: vec![Some(text.to_owned())] };
    assert_eq!(entries.into_iter().map(|entry| entry.partition).collect::<Vec<_>>(), ["-1", "7"].map(partition));
}
