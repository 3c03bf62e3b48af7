//! Among many files the database rules some out. It must leave what the bounds themselves would.

use std::sync::atomic::Ordering;

use lakecull_core::*;
use lakecull_ducklake::Options;

use crate::fixture::*;

const FILES: u32 = 200;

/// Files of 0 to 9, 10 to 19 and so on, except that the first ones have these bounds.
async fn lake_of(ty: Type, first: &[(&str, &str)]) -> Fixture {
    let lake = Fixture::with(ty, "", Options::default()).await;
    lake.append(decades(FILES.into())).await;
    for (file, (min, max)) in first.iter().enumerate() {
        let bounds = format!("min_value = {min}, max_value = {max}");
        lake.sql(&format!("UPDATE ducklake_file_column_stats SET {bounds} WHERE data_file_id = {file}")).await;
    }
    lake
}

impl Fixture {
    async fn keeps(&self, condition: &str, expected: impl IntoIterator<Item = i64>) {
        let state = self.try_load(condition, None).await.unwrap();
        let kept: Vec<DataFileId> = state.files.iter().map(|file| file.id.clone()).collect();
        assert_eq!(kept, expected.into_iter().map(DataFileId::Number).collect::<Vec<_>>(), "{condition}");
        assert_eq!(state.files_skipped + kept.len() as u64, u64::from(FILES), "{condition}");
    }

    async fn bytes_to_load(&self, condition: &str) -> usize {
        self.wire.received.store(0, Ordering::Relaxed);
        self.try_load(condition, None).await.unwrap();
        self.wire.received.load(Ordering::Relaxed)
    }
}

#[tokio::test]
async fn each_kind_of_condition_keeps_the_files_that_may_match() {
    let lake = lake_of(Type::Int64, &[]).await;
    lake.sql("UPDATE ducklake_file_column_stats SET value_count = 9, null_count = 1 WHERE data_file_id = 7").await;
    lake.keeps("x = 509", [50]).await;
    lake.keeps("x BETWEEN 19 AND 30", 1..4).await;
    lake.keeps("x > 19 AND x < 30", [2]).await;
    lake.keeps("x <= 10", 0..2).await;
    lake.keeps("NOT x < 1989", 198..200).await;
    lake.keeps("x IN (5, 1000) OR x = 1999", [0, 100, 199]).await;
    lake.keeps("x NOT BETWEEN 10 AND 1989", [0, 199]).await;
    lake.keeps("x = 5 OR x IS NULL", [0, 7]).await;
    lake.keeps("x = -1", []).await;
    assert!(2 * lake.bytes_to_load("x = 509").await < lake.bytes_to_load("x = 509 OR x IS NULL").await);
}

#[tokio::test]
async fn rows_are_counted_in_the_files_that_are_ruled_out() {
    let lake = lake_of(Type::Int64, &[]).await;
    lake.mask(3).await;
    let state = lake.load().await;
    lake.commit(&state, retiring(&state.files[50..52])).await.unwrap();
    let state = lake.try_load("x BETWEEN 510 AND 520", None).await.unwrap();
    assert_eq!((state.files.len(), state.files_skipped, state.row_count), (1, 197, Some(1977)));
    lake.inline_delete(0).await;
    assert_eq!(lake.try_load("x = 999", None).await.unwrap().row_count, None);
}

#[tokio::test]
async fn a_file_whose_bounds_prove_nothing_stays() {
    let doubtful = [
        ("NULL", "NULL"),
        ("''", "''"),
        ("'one'", "'two'"),
        ("'1x'", "'2x'"),
        ("'9'", "'1'"),
        ("'900'", "'600'"),
        ("'1'", "'1e3'"),
        ("'1'", "NULL"),
        ("'-9'", "'-1'"),
    ];
    let lake = lake_of(Type::UInt32, &doubtful).await;
    lake.sql("DELETE FROM ducklake_file_column_stats WHERE data_file_id = 9").await;
    lake.keeps("x = 509", (0..10).chain([50])).await;
}

#[tokio::test]
async fn only_plain_dates_are_compared_as_text() {
    let doubtful = [
        ("'1970-01-01'", "'10000-01-01'"),
        ("'2000-01-01 (BC)'", "'2001-01-01'"),
        ("'1970-01-01'", "'infinity'"),
        ("'1970-01-01'", "'1970-02-30'"),
        ("'1970-02-01'", "'1970-01-01'"),
    ];
    let lake = lake_of(Type::Date, &doubtful).await;
    lake.keeps("x = DATE '1971-01-01'", (0..5).chain([36])).await;
    let plain = lake.bytes_to_load("x = DATE '1971-01-01'").await;
    assert!(2 * plain < lake.bytes_to_load("x = DATE '1971-01-01' OR x IS NULL").await);
}

#[tokio::test]
async fn a_changed_type_and_a_value_in_the_path_are_respected() {
    let lake = lake_of(Type::Int32, &[]).await;
    lake.add_column(1, "x", "int64", "NULL").await;
    lake.keeps("x = 509", [50]).await;
    lake.sql(
        "UPDATE ducklake_data_file SET mapping_id = 7, path = 'x=509/f' WHERE data_file_id = 0;
         INSERT INTO ducklake_column_mapping VALUES (7, 1, 'map_by_name');
         INSERT INTO ducklake_name_mapping VALUES (7, 0, 'x', 1, NULL, TRUE)",
    )
    .await;
    lake.keeps("x = 509", [0, 50]).await;
}
