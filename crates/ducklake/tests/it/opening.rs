use std::sync::Arc;

use lakecull_catalog_sqlite::connector;
use lakecull_core::*;
use lakecull_ducklake::{DuckLake, Options};

use crate::fixture::*;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

#[tokio::test]
async fn what_is_no_lake_is_named_and_left_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("catalog");
    let open = async || DuckLake::open(connector(&format!("sqlite:{}", path.display()))?, Options::default()).await;
    assert_refused(open().await, ErrorKind::NotFound, "no catalog file");
    assert!(!path.exists());
    for (content, kind, words) in [
        (String::new(), ErrorKind::NotFound, "holds no DuckLake"),
        ("a,b\n".repeat(999), ErrorKind::Unsupported, "not a SQLite database"),
        ("12345678DUCK".repeat(999), ErrorKind::Unsupported, "leave out sqlite:"),
    ] {
        std::fs::write(&path, &content).unwrap();
        assert_refused(open().await, kind, words);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), content);
    }
}

#[tokio::test]
async fn other_versions_are_refused() {
    for (from, to, words) in
        [("1.0", "0.3", "version 0.3"), ("1.0", "1.1-dev1", "development"), ("1.0", "1.2", "newer")]
    {
        let lake = Fixture::new().await;
        lake.sql(&format!("UPDATE ducklake_metadata SET value = '{to}' WHERE value = '{from}'")).await;
        assert_refused(
            DuckLake::open(Arc::clone(&lake.connector), Options::default()).await,
            ErrorKind::Unsupported,
            words,
        );
        assert_refused(lake.try_load("true", None).await, ErrorKind::Unsupported, words);
    }
}

#[tokio::test]
async fn names_resolve_in_any_case_and_mistakes_are_explained() {
    let lake = Fixture::new().await;
    let schema = Schema::clone(&lake.load().await.schema);
    let events = NewTable { name: "Sales.Events".parse().unwrap(), schema, partition_by: Vec::new(), data_path: None };
    assert!(lake.lake.create_table(&events).await.unwrap());
    assert!(!lake.lake.create_table(&events).await.unwrap());
    lake.sql("INSERT INTO ducklake_view VALUES (9, NULL, 1, NULL, 0, 'recent', 'duckdb', 'SELECT 1', '')").await;
    let load = async |name: &str, at: Option<i64>| {
        let filter = |_: &Schema| Ok(Selection::nothing());
        lake.lake.load(LoadRequest { table: &name.parse()?, snapshot: at.map(SnapshotId::new), filter: &filter }).await
    };
    let state = load("sales.EVENTS", None).await.unwrap();
    assert_eq!((state.name, state.layout.folder.as_str()), (events.name, "/data/Sales/Events/"));
    assert_refused(load("evnts", None).await, ErrorKind::NotFound, "did you mean Sales.Events?");
    assert_refused(load("recent", None).await, ErrorKind::Unsupported, "is a view");
    assert_refused(load("sales.events", Some(1)).await, ErrorKind::NotFound, "at snapshot 1");
    assert_refused(load("t", Some(9)).await, ErrorKind::NotFound, "snapshot 9 does not exist");
}

#[tokio::test]
async fn the_narrowest_option_wins_and_the_data_path_can_be_overridden() {
    let lake = Fixture::new().await;
    lake.sql(
        "INSERT INTO ducklake_metadata VALUES ('target_file_size', '1', NULL, NULL), ('target_file_size', '2', 'table', 1),
         ('parquet_compression', 'zstd', 'schema', 0), ('parquet_compression', 'gzip', 'table', 5)",
    )
    .await;
    let elsewhere = Options { data_path: Some("s3://copy".into()), ..Options::default() };
    assert_refused(
        DuckLake::create(Arc::clone(&lake.connector), elsewhere.clone()).await,
        ErrorKind::InvalidInput,
        "/data/",
    );
    let moved = DuckLake::open(Arc::clone(&lake.connector), elsewhere).await.unwrap();
    let filter = |_: &Schema| Ok(Selection::nothing());
    let layout = moved.load(LoadRequest { table: &table(), snapshot: None, filter: &filter }).await.unwrap().layout;
    assert_eq!((layout.target_file_size, layout.codec, layout.folder.as_str()), (2, Codec::Zstd, "s3://copy/main/t/"));
}

#[tokio::test]
async fn racing_creators_make_one_lake() {
    let folder = tempfile::tempdir().unwrap();
    let address = format!("sqlite:{}/new/meta.sqlite", folder.path().display());
    let create = async || DuckLake::create(connector(&address)?, Options::default()).await?.tables().await;
    let (first, second, third) = tokio::try_join!(create(), create(), create()).unwrap();
    assert!(first.is_empty() && second.is_empty() && third.is_empty());
}
