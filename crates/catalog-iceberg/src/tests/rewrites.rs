//! The catalog's side of copy-on-write, and deletion vectors that share a file.

use serde_json::json;

use super::*;

impl Lake {
    /// Replaces the file of a partition with a copy.
    async fn rewriting(&self, partition: i128) -> Change {
        let (expects, mut changes) =
            self.deleting(&format!("p = {partition}"), |_, file| FileChange::Rewrite { file }).await;
        changes.added = self.appending(&[partition]).await.1.added;
        changes.added[0].lineage = expects.base.layout.lineage;
        (Expectations::of(expects.base, &changes, ReadSet::TouchedFiles), changes)
    }

    async fn modes(&self) -> WriteModes {
        self.load("false").await.layout.modes.clone().unwrap()
    }

    /// The number of DELETED entries in the head's delete manifests.
    async fn deletes_marked_deleted(&self) -> u64 {
        let state = self.load("false").await;
        let manifests = notes::<TableNotes>(&state.payload).unwrap().manifests.iter();
        manifests.filter(|manifest| manifest.holds_deletes).map(|manifest| manifest.deleted.files).sum()
    }
}

#[tokio::test]
async fn an_unset_mode_rewrites_until_the_table_has_delete_files() {
    let (masks, rewrites) = (ModeSetting::from(WriteMode::MergeOnRead), ModeSetting::from(WriteMode::CopyOnWrite));
    let lake = Lake::new(2).await;
    lake.append(&[1]).await;
    assert_eq!(lake.modes().await, WriteModes { delete: masks.clone(), update: masks.clone(), merge: masks.clone() });

    lake.edit(|table| table["properties"] = json!({ "write.merge.mode": "copy-on-write" })).await;
    let unset = |key: &str| ModeSetting { unset_property: Some(key.to_owned()), ..rewrites.clone() };
    let (delete, update) = (unset("write.delete.mode"), unset("write.update.mode"));
    assert_eq!(lake.modes().await, WriteModes { delete, update, merge: rewrites.clone() });
    lake.commit(&lake.masking("true", 1).await).await.unwrap();
    assert_eq!(lake.modes().await, WriteModes { delete: masks.clone(), update: masks, merge: rewrites });
}

#[tokio::test]
async fn version_1_rewrites_whatever_its_properties_say() {
    let lake = Lake::new(2).await;
    lake.edit(|table| table["format-version"] = json!(1)).await;
    lake.append(&[1]).await;
    assert_eq!(lake.modes().await.delete, WriteMode::CopyOnWrite.into());
    assert!(matches!(lake.load("false").await.layout.deletes, DeleteEncoding::Refused(_)));
    lake.commit(&lake.rewriting(1).await).await.unwrap();
    assert_eq!(lake.load("true").await.files.len(), 1);
}

#[tokio::test]
async fn a_rewrite_is_an_overwrite_that_takes_the_files_own_deletes_with_it() {
    for version in [2, 3] {
        let lake = Lake::new(version).await;
        lake.append(&[1, 2]).await;
        lake.commit(&lake.masking("true", 1).await).await.unwrap();
        lake.commit(&lake.rewriting(1).await).await.unwrap();
        let summary = lake.summary().await;
        let values = ["operation", "total-data-files", "total-delete-files"].map(|key| summary[key].as_str());
        assert_eq!(values, ["overwrite", "2", "1"]);
        assert_eq!(lake.load("p = 1").await.files[0].version, Some(3));
    }
}

#[tokio::test]
async fn a_copy_conflicts_with_the_commit_that_gives_its_source_row_ids() {
    let lake = Lake::new(2).await;
    lake.append(&[1]).await;
    lake.edit(|table| (table["format-version"], table["next-row-id"]) = (json!(3), json!(0))).await;
    let staged = lake.stage(&lake.rewriting(1).await).await.unwrap();
    lake.append(&[2]).await;
    assert_eq!(conflict(staged.commit().await).0, ConflictReason::FormatChanged);
    lake.commit(&lake.rewriting(1).await).await.unwrap();
}

#[tokio::test]
async fn a_puffin_file_is_marked_deleted_only_with_its_last_vector() {
    // With 1,001 files the last vector is alone in a second manifest.
    let lake = Lake::new(3).await;
    lake.append(&(0..=1000).collect::<Vec<_>>()).await;
    let (expects, mut packed) = lake.masking("true", 1).await;
    let shared = stored(&expects.base, "puffin");
    for (change, start) in packed.files.iter_mut().zip((4..).step_by(42)) {
        let FileChange::Mask { with, .. } = change else { unreachable!() };
        (with.stored, with.blob) = (shared.clone(), Some(start..start + 42));
    }
    lake.commit(&(expects, packed)).await.unwrap();

    for change in
        [lake.masking("p = 1000", 2).await, lake.rewriting(999).await, lake.dropping("p BETWEEN 1 AND 998").await]
    {
        lake.commit(&change).await.unwrap();
        assert_eq!(lake.deletes_marked_deleted().await, 0);
    }
    assert_eq!(lake.summary().await["total-delete-files"], "2");
    lake.commit(&lake.masking("p = 0", 2).await).await.unwrap();
    assert_eq!(lake.deletes_marked_deleted().await, 1);
    lake.assert_no_orphans().await;
}
