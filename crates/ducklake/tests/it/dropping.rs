use lakecull_core::*;

use crate::fixture::*;

#[tokio::test]
async fn a_table_that_never_held_a_row_is_dropped_as_duckdb_would() {
    let lake = Fixture::with(Type::Int64, "x", Default::default()).await;
    let state = lake.load().await;
    assert!(lake.lake.drop_empty_table(&state).await.unwrap());
    assert_eq!(lake.lake.tables().await.unwrap(), []);
    for table in ["table", "column", "partition_info"] {
        assert_eq!(lake.sql(&format!("SELECT end_snapshot FROM ducklake_{table}")).await, ["2"], "{table}");
    }
    let newest = "SELECT schema_version, changes_made FROM ducklake_snapshot JOIN ducklake_snapshot_changes \
                  USING (snapshot_id) WHERE snapshot_id = 2";
    assert_eq!(lake.sql(newest).await, ["2|dropped_table:1"]);

    let successor =
        NewTable { name: table(), schema: Schema::clone(&state.schema), partition_by: Vec::new(), data_path: None };
    assert!(lake.lake.create_table(&successor).await.unwrap());
    assert!(!lake.lake.drop_empty_table(&state).await.unwrap());
    assert_eq!(lake.lake.tables().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_table_that_has_held_a_row_stays_even_when_empty_again() {
    let lake = Fixture::new().await;
    let new = lake.load().await;
    lake.append(decades(1)).await;
    let filled = lake.load().await;
    lake.commit(&filled, retiring(&filled.files)).await.unwrap();
    assert!(!lake.lake.drop_empty_table(&new).await.unwrap());
    assert_eq!(lake.load().await.snapshot, Some(SnapshotId::new(3)));
}
