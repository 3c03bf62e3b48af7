use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use lakecull_core::ErrorKind;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::throttle::{ThrottleConfig, ThrottledStore};

use crate::storage::CONCURRENT_REQUESTS;
use crate::upload::PART_SIZE;
use crate::{Storage, Uploads, Usage};

#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod http;

const ODD_NAME: &str = "a b/50%25 #1?/é'+&=.parquet";

/// Runs a check on a local folder, on the same as a URL, and on an object store.
async fn everywhere(check: impl AsyncFn(Storage, String)) {
    let folder = tempfile::tempdir().unwrap();
    let local = folder.path().display();
    for root in [format!("{local}/plain"), format!("file://{local}/url"), "mem://bucket/lake".to_owned()] {
        let storage = Storage::default();
        storage.register("mem://bucket", Arc::new(InMemory::new()));
        check(storage, root).await;
    }
}

fn numbered(length: usize) -> Bytes {
    (0..=250).collect::<Vec<u8>>().repeat(length / 251 + 1)[..length].to_vec().into()
}

#[tokio::test]
async fn a_file_is_written_listed_read_and_removed() {
    everywhere(async |storage, root| {
        let file = format!("{root}/{ODD_NAME}");
        assert_eq!(storage.list(&root).await.unwrap(), []);
        storage.put(&file, numbered(9)).await.unwrap();
        storage.put(&format!("{root}-sibling/x"), numbered(1)).await.unwrap();
        storage.sync_folders(std::slice::from_ref(&file)).await.unwrap();
        assert_eq!(storage.read(&file).await.unwrap(), numbered(9));
        assert_eq!(storage.size(&file).await.unwrap(), 9);
        for folder in [root.clone(), format!("{root}/")] {
            assert_eq!(storage.list(&folder).await.unwrap(), [(file.clone(), 9)]);
        }
        storage.remove(&file).await.unwrap();
        storage.remove(&file).await.unwrap();
        let error = storage.read(&file).await.unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::NotFound, format!("{file} does not exist")));
    })
    .await;
}

#[tokio::test]
async fn names_reach_the_disk_and_the_store_unchanged() {
    let (folder, store, storage) = (tempfile::tempdir().unwrap(), Arc::new(InMemory::new()), Storage::default());
    storage.register("mem://bucket", store.clone());
    storage.put(&format!("mem://bucket/{ODD_NAME}"), numbered(1)).await.unwrap();
    storage.put(&format!("file://{}/{ODD_NAME}", folder.path().display()), numbered(1)).await.unwrap();
    assert!(store.head(&Path::parse(ODD_NAME).unwrap()).await.is_ok());
    assert!(folder.path().join(ODD_NAME).is_file());
}

#[tokio::test]
async fn a_relative_path_starts_at_the_working_folder() {
    let storage = Storage::default();
    assert_eq!(storage.read("Cargo.toml").await.unwrap(), include_str!("../Cargo.toml"));
    assert!(storage.list("src").await.unwrap().iter().any(|(name, _)| name == "src/lib.rs"));
    storage.sync_folders(&["Cargo.toml".to_owned()]).await.unwrap();
}

#[tokio::test]
async fn ranges_come_back_in_the_order_asked_for() {
    everywhere(async |storage, root| {
        let (file, all) = (format!("{root}/f"), numbered(1_000_000));
        storage.put(&file, all.clone()).await.unwrap();
        let storage = storage.metered();
        let parts = storage.read_ranges(&file, &[999_990..1_000_000, 20..30, 5..5, 0..25]).await.unwrap();
        assert_eq!(parts, [&all[999_990..], &all[20..30], &[], &all[..25]]);
        let requests = if storage.is_local(&file) { 1 } else { 2 };
        assert_eq!(storage.usage(), Usage { requests, bytes_read: 40, bytes_written: 0 });
    })
    .await;
}

#[tokio::test]
async fn a_range_that_the_file_lacks_is_corruption() {
    everywhere(async |storage, root| {
        let file = format!("{root}/f");
        storage.put(&file, numbered(10)).await.unwrap();
        for (start, end) in [(5, 11), (10, 11), (0, u64::MAX), (u64::MAX - 1, u64::MAX), (6, 5)] {
            let error = storage.read_ranges(&file, &[0..1, start..end]).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
            assert!(error.to_string().contains(&file));
        }
    })
    .await;
}

#[test]
fn a_local_file_is_opened_once_and_fails_like_any_other() {
    let (storage, manifest) = (Storage::default(), include_bytes!("../Cargo.toml"));
    let file = storage.local_file("Cargo.toml").unwrap();
    assert_eq!(storage.usage(), Usage::default());
    assert_eq!([file.read(7..9).unwrap(), file.read(0..3).unwrap()], [&manifest[7..9], &manifest[..3]]);
    assert_eq!(storage.usage(), Usage { requests: 1, bytes_read: 5, bytes_written: 0 });
    assert_eq!(file.read(1..u64::MAX).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(storage.local_file("absent").unwrap().read(0..1).unwrap_err().kind(), ErrorKind::NotFound);
    storage.register("Cargo", Arc::new(InMemory::new()));
    assert!(storage.local_file("Cargo.toml").is_none());
}

#[tokio::test]
async fn an_upload_of_any_size_arrives_whole() {
    everywhere(async |storage, root| {
        for length in [0, 10, PART_SIZE, 2 * PART_SIZE + 7] {
            let (file, all) = (format!("{root}/{length}"), numbered(length));
            let mut upload = storage.upload(&file).await.unwrap();
            for piece in all.chunks(200_003) {
                upload.write(all.slice_ref(piece)).await.unwrap();
            }
            upload.finish().await.unwrap();
            assert!(storage.read(&file).await.unwrap() == all);
        }
    })
    .await;
}

#[tokio::test]
async fn an_upload_cannot_bring_back_a_file_that_was_cleaned_up() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), Storage::default());
    let file = format!("{}/f", folder.path().display());
    let upload = storage.upload(&file).await.unwrap();
    storage.remove_detached(&file);
    assert_eq!(upload.finish().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(!folder.path().join("f").exists());
}

#[tokio::test]
async fn the_longest_prefix_wins_and_a_bucket_matches_whole() {
    let (outer, inner, storage) = (Arc::new(InMemory::new()), Arc::new(InMemory::new()), Storage::default());
    storage.register("mem://b", outer.clone());
    storage.clone().register("mem://b/in/", inner.clone());
    storage.register("/lake/", inner.clone());
    for location in ["mem://b/in/x", "mem://b/y", "/lake/./z"] {
        storage.put(location, numbered(1)).await.unwrap();
    }
    assert!(inner.head(&"in/x".into()).await.is_ok() && outer.head(&"y".into()).await.is_ok());
    assert!(inner.head(&"lake/z".into()).await.is_ok());
    assert!(!storage.is_local("/lake/z") && storage.is_local("/other"));
    assert_eq!(storage.read("mem://b2/y").await.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn requests_run_side_by_side_up_to_the_bound() {
    let stalled = ThrottleConfig { wait_get_per_call: Duration::from_secs(3600), ..ThrottleConfig::default() };
    let storage = Storage::default();
    storage.register("mem://b", Arc::new(ThrottledStore::new(InMemory::new(), stalled)));
    let mut reads: Vec<_> = (0..200).map(|_| Box::pin(tokio::task::unconstrained(storage.read("mem://b/f")))).collect();
    assert!(reads.iter_mut().all(|read| read.now_or_never().is_none()));
    assert_eq!(storage.usage().requests, CONCURRENT_REQUESTS as u64);
}

#[test]
fn a_scheme_whose_feature_is_off_names_the_feature() {
    let schemes = [
        ("s3a://", "`s3`", cfg!(feature = "s3")),
        ("gs://", "`gcs`", cfg!(feature = "gcs")),
        ("abfss://", "`azure`", cfg!(feature = "azure")),
    ];
    for (prefix, feature, enabled) in schemes {
        let result = Storage::default().configure(prefix, &[]);
        assert_eq!(result.is_ok(), enabled);
        assert!(result.err().is_none_or(|error| error.to_string().contains(feature)));
    }
}

#[tokio::test]
async fn adopted_files_go_unless_they_are_disarmed() {
    everywhere(async |storage, root| {
        let guard = Uploads::new(storage.clone());
        let [kept, stray, never_begun] = ["kept", "stray", "no/such/folder"].map(|name| format!("{root}/{name}"));
        guard.adopt([kept.clone(), stray.clone(), never_begun]);
        for file in [&kept, &stray] {
            storage.put(file, numbered(1)).await.unwrap();
        }
        guard.sync().await.unwrap();
        guard.disarm(std::slice::from_ref(&kept));
        assert_eq!(guard.discard().await, [""; 0]);
        assert_eq!(storage.list(&format!("{root}/")).await.unwrap(), [(kept, 1)]);
    })
    .await;
}

#[tokio::test]
async fn every_name_is_synced_either_beside_its_file_or_afterwards() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), Storage::default());
    let (guard, file) = (Uploads::new(storage.clone()), |name: usize| format!("{}/{name}", folder.path().display()));
    let requests_to_sync = async || {
        let before = storage.usage().requests;
        guard.sync().await.unwrap();
        storage.usage().requests - before
    };
    guard.put(file(0), numbered(9)).await.unwrap();
    // Creating it, its content and its folder.
    assert_eq!(storage.usage(), Usage { requests: 3, bytes_read: 0, bytes_written: 9 });
    guard.upload(file(1)).await.unwrap().finish().await.unwrap();
    assert_eq!((storage.usage().requests, requests_to_sync().await), (6, 0));
    for name in 2..6 {
        guard.put(file(name), numbered(9)).await.unwrap();
    }
    assert_eq!(requests_to_sync().await, 1);
    for name in [0, 5] {
        assert_eq!(storage.read(&file(name)).await.unwrap(), numbered(9));
    }
}
