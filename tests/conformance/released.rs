//! Snapshots that the first release wrote can still be replayed and undone. The lakes are in `fixtures/released`.

/// The module's name makes these part of `cargo xtask conformance --backend sqlite`.
#[cfg(test)]
mod sqlite {
    use std::path::Path;
    use std::sync::Arc;

    use arrow::array::AsArray;
    use futures::TryStreamExt;
    use lakecull::{Change, ErrorKind, Input, Keys, Lake, Replace, SnapshotId, Table};
    use lakecull_catalog_iceberg::IcebergCatalog;
    use lakecull_core::Catalog;
    use lakecull_ducklake::DuckLake;
    use lakecull_sql::{IfMissing, Pool};
    use lakecull_storage::Storage;
    use object_store::local::LocalFileSystem;
    use tempfile::TempDir;

    /// A copy of a lake in a temporary folder, which stands for the root of the disk.
    struct Released {
        table: Table,
        folder: TempDir,
    }

    impl Released {
        async fn open(format: &str) -> Self {
            let folder = tempfile::tempdir().unwrap();
            copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/released").join(format), folder.path());
            let storage = Storage::default();
            for prefix in ["/lake/", "file:///lake/"] {
                storage.register(prefix, Arc::new(LocalFileSystem::new_with_prefix(&folder).unwrap()));
            }
            let address = format!("sqlite:{}", folder.path().join("catalog.sqlite").display());
            let connector = lakecull_catalog_sqlite::connector(&address).unwrap();
            let pool = Pool::new(Arc::clone(&connector), IfMissing::Create).unwrap();
            let dump = std::fs::read_to_string(folder.path().join("catalog.sql")).unwrap();
            let statements: Vec<String> = dump.lines().map(|line| line.trim_end_matches(';').to_owned()).collect();
            pool.session().await.unwrap().run(&statements).await.unwrap();

            let catalog: Arc<dyn Catalog> = match format {
                "ducklake" => Arc::new(DuckLake::open(connector, Default::default()).await.unwrap()),
                _ => Arc::new(IcebergCatalog::sql(pool, storage.clone(), Default::default())),
            };
            Self { table: Lake::from_parts(catalog, storage).table("main.t").unwrap(), folder }
        }

        fn csv(&self, text: &str) -> Input {
            let path = self.folder.path().join(format!("{}.csv", uuid::Uuid::new_v4()));
            std::fs::write(&path, text).unwrap();
            Input::files([path], Default::default())
        }

        async fn snapshot_of(&self, key: &str) -> SnapshotId {
            let history = self.table.history().await.unwrap();
            history.iter().find(|commit| commit.idempotency_key() == Some(key)).unwrap().snapshot()
        }

        async fn names(&self) -> String {
            let batches: Vec<_> = self.table.scan().stream().await.unwrap().try_collect().await.unwrap();
            let mut names: Vec<&str> =
                batches.iter().flat_map(|batch| batch["name"].as_string::<i32>()).flatten().collect();
            names.sort_unstable();
            names.join(" ")
        }
    }

    fn copy_folder(from: &Path, to: &Path) {
        std::fs::create_dir_all(to).unwrap();
        for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
            if entry.path().is_dir() {
                copy_folder(&entry.path(), &to.join(entry.file_name()));
            } else {
                std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
            }
        }
    }

    #[tokio::test]
    async fn old_keys_replay_their_own_requests_and_refuse_others() {
        for format in ["ducklake", "iceberg"] {
            let lake = Released::open(format).await;
            let table = &lake.table;
            let keys = |text| table.delete_keys(Keys::new(lake.csv(text), ["id"]));
            let upsert = |text| table.overwrite(lake.csv(text), Replace::On(vec!["id".to_owned()]));
            let append = |text| table.append(lake.csv(text));
            let requests: [(&str, Change, Change); 4] = [
                ("load", append("id,name\n1,a\n2,b\n3,c\n4,d\n5,e\n6,f\n"), table.delete("id = 6")),
                ("by-id", table.delete("id = 1"), table.delete("id = 6")),
                ("by-keys", keys("id\n2\n3\n"), table.delete("id = 6")),
                ("upsert", upsert("id,name\n4,new\n"), table.overwrite(lake.csv("id,name\n4,new\n"), Replace::All)),
            ];
            for (key, same, other) in requests {
                let report = same.idempotency_key(key).await.unwrap();
                assert_eq!((report.replayed, report.snapshot), (true, Some(lake.snapshot_of(key).await)), "{key}");
                assert_eq!(other.idempotency_key(key).await.unwrap_err().kind(), ErrorKind::InvalidInput, "{key}");
            }
            assert_eq!(lake.names().await, "e f new");
        }
    }

    #[tokio::test]
    async fn old_changes_are_undone_oldest_first() {
        for format in ["ducklake", "iceberg"] {
            let lake = Released::open(format).await;
            for (key, names) in
                [("by-id", "a e f new"), ("by-keys", "a b c e f new"), ("upsert", "a b c d e f"), ("load", "")]
            {
                lake.table.undo(lake.snapshot_of(key).await).await.unwrap();
                assert_eq!(lake.names().await, names, "{format}, after the undo of {key}");
            }
        }
    }

    #[tokio::test]
    async fn an_old_undo_is_not_repeated() {
        let lake = Released::open("ducklake").await;
        assert!(lake.table.undo(lake.snapshot_of("by-name").await).await.unwrap().replayed);
        assert_eq!(lake.names().await, "e f new");
    }
}
