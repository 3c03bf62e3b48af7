//! What every commit does to keep the metadata small.

use serde_json::json;

use super::*;

const MIN_COUNT: &str = "commit.manifest.min-count-to-merge";

/// Each live file with all that it inherits, and its deletes.
async fn files(lake: &Lake) -> BTreeSet<String> {
    let describe = |file: &Arc<DataFile>| format!("{:?}", (&file.id, file.first_row_id, file.version, &file.deletes));
    lake.load("true").await.files.iter().map(describe).collect()
}

#[tokio::test]
async fn merged_manifests_keep_what_their_entries_inherited() {
    for version in [1, 2, 3] {
        let lake = Lake::new(version.max(2)).await;
        lake.edit(|table| table["format-version"] = version.into()).await;
        lake.set(&[(MIN_COUNT, "3")]).await;
        for partition in 0..8 {
            let before = files(&lake).await;
            let snapshot = lake.append(&[partition]).await;
            let after = files(&lake).await;
            assert!(after.is_superset(&before) && after.len() == before.len() + 1);
            assert_eq!(lake.catalog.footprint(&*lake.load("true").await, snapshot).await.unwrap().added.len(), 1);
            if version > 1 {
                lake.commit(&lake.masking(&format!("p = {partition}"), 1).await).await.unwrap();
            }
            assert!(lake.manifests().await.len() <= if version == 1 { 2 } else { 4 });
        }
        let found = lake.load("p = 2").await;
        assert_eq!(found.files.iter().map(|file| file.deletes.len()).collect::<Vec<_>>(), [usize::from(version > 1)]);
    }
}

#[tokio::test]
async fn a_merge_is_made_again_after_a_lost_race_and_leaves_no_orphans() {
    let lake = Lake::new(3).await;
    lake.set(&[(MIN_COUNT, "3")]).await;
    lake.append(&[1, 2]).await;
    lake.append(&[3]).await;
    let before = lake.files();
    let slow = lake.stage(&lake.appending(&[4]).await).await.unwrap();
    lake.append(&[5]).await;
    slow.commit().await.unwrap();
    assert_eq!((files(&lake).await.len(), lake.manifests().await.len()), (5, 2));
    // Each commit leaves a metadata file, a list and a manifest.
    assert_eq!(lake.files().difference(&before).count(), 6);
}

#[tokio::test]
async fn merging_obeys_its_switch_and_its_size_and_leaves_full_manifests() {
    let full: Vec<i128> = (0..1000).collect();
    let cases: [(_, &[i128], _); 4] = [
        (("commit.manifest-merge.enabled", "false"), &[0], 4),
        (("commit.manifest.target-size-bytes", "100"), &[0], 4),
        (("commit.manifest.target-size-bytes", "9000000"), &full, 1),
        (("commit.manifest-merge.enabled", "TRUE"), &full, 2),
    ];
    for (property, first, expected) in cases {
        let lake = Lake::new(2).await;
        lake.set(&[(MIN_COUNT, "2"), property]).await;
        for partitions in [first, &[1], &[2], &[3]] {
            lake.append(partitions).await;
        }
        assert_eq!(lake.manifests().await.len(), expected, "{property:?}");
    }
}

#[tokio::test]
async fn metadata_files_go_as_they_leave_the_log_unless_the_table_says_otherwise() {
    let removal = "write.metadata.delete-after-commit.enabled";
    for (property, is_removed) in [(("x", "y"), true), ((removal, "false"), false), (("gc.enabled", "false"), false)] {
        let lake = Lake::new(2).await;
        lake.set(&[("write.metadata.previous-versions-max", "2"), property]).await;
        let mut versions = Vec::new();
        for partition in 0..5 {
            lake.append(&[partition]).await;
            versions.push(lake.metadata().await.location.clone());
        }
        let stored: Vec<bool> = versions.iter().map(|version| lake.files().contains(version)).collect();
        assert_eq!(stored, [!is_removed, !is_removed, true, true, true], "{property:?}");
        assert_eq!(lake.metadata().await.log.len(), 2);
    }
}

#[tokio::test]
async fn a_sort_order_that_cannot_be_obeyed_in_full_counts_as_none() {
    let lake = Lake::new(2).await;
    for (source, transform, keys) in [(2, "bucket[4]", 2), (9, "identity", 0), (2, "zorder", 0), (2, "day", 0)] {
        let field = |source, transform| json!({ "source-id": source, "transform": transform, "direction": "desc", "null-order": "nulls-last" });
        lake.edit(|table| {
            table["default-sort-order-id"] = 3.into();
            table["sort-orders"] =
                json!([{ "order-id": 3, "fields": [field(1, "identity"), field(source, transform)] }]);
        })
        .await;
        let order = lake.load("true").await.layout.sort_order.clone();
        assert_eq!((order.id, order.keys.len()), ((keys > 0).then_some(3), keys), "{transform}");
        assert!(order.keys.iter().all(|key| key.descending && !key.nulls_first));
    }
}
