use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray, UInt32Array};
use fastrand::Rng;
use lakecull_core::predicate::Columns;
use lakecull_core::{Schema, Type};
use parquet::file::properties::EnabledStatistics;
use parquet::file::statistics::Statistics;

use super::fixture::*;
use super::random::Sample;

#[tokio::test]
async fn a_scan_finds_the_rows_that_match_in_memory() {
    let folders = [Folder::local(), Folder::remote()];
    let mut partial = 0;
    for seed in 0..160 {
        let rng = &mut Rng::with_seed(seed);
        let rows = rng.choice([1, 70, 900, 900, 4500]).unwrap();
        let sample = Sample::new(rng, rows);
        let folder = rng.choice(&folders).unwrap();
        let file = folder.data_file(parquet(&sample.written, sample.properties(rng))).await;
        for _ in 0..8 {
            let sql = sample.predicate(rng, 2);
            let predicate = bind(&sample.schema, &sql);
            let columns = Columns::from_batch(&sample.schema, &sample.current, predicate.columns()).unwrap();
            let expected: Vec<u64> =
                predicate.evaluate(&columns).unwrap().set_indices().map(|row| row as u64).collect();
            let found = folder
                .scan(&file, &sample.schema, &sql)
                .await
                .unwrap_or_else(|error| panic!("seed {seed}: {sql}: {error}"));
            assert!(found == expected, "seed {seed}: {sql}: found {}, expected {}", found.len(), expected.len());
            partial += usize::from(!found.is_empty() && found.len() < rows);
        }
        if rows < 1000 {
            let read = folder.rows(&file, &sample.schema).await.unwrap();
            assert!(read == text(&sample.current, &sample.schema), "seed {seed}: the rows differ");
        }
    }
    assert!(partial > 250, "only {partial} predicates told rows apart");
}

fn two_longs() -> Schema {
    schema([field(1, "a", Type::Int64), field(2, "b", Type::Int64)])
}

#[tokio::test]
async fn row_groups_that_statistics_settle_are_not_read() {
    let folder = Folder::remote();
    let file = folder.data_file(parquet(&batch([(1, "a", longs(0..1000))]), groups_of(100))).await;
    let (found, requests, _) = folder.cost(folder.scan(&file, &two_longs(), "a BETWEEN 300 AND 499")).await;
    assert_eq!((found.unwrap(), requests), ((300..500).collect(), 1));
    let (found, requests, _) = folder.cost(folder.scan(&file, &two_longs(), "a BETWEEN 250 AND 449")).await;
    assert_eq!((found.unwrap(), requests), ((250..450).collect(), 2));
}

#[tokio::test]
async fn one_large_row_group_is_shared_out_and_keeps_its_positions() {
    let rows = batch([(1, "a", longs((0..600_000).map(|row| row % 1000)))]);
    let bytes = parquet(&rows, groups_of(1 << 20).set_statistics_enabled(EnabledStatistics::None));
    for folder in [Folder::local(), Folder::remote()] {
        let found = folder.scan(&folder.data_file(bytes.clone()).await, &two_longs(), "a IN (0, 999)").await.unwrap();
        assert_eq!(found, (0..600_000).filter(|row| matches!(row % 1000, 0 | 999)).collect::<Vec<_>>());
    }
}

/// Scans 300,000 even numbers, and gives the matches and the percentage of the file that was read.
async fn scan_evens(folder: Folder, indexes: EnabledStatistics, bloom: bool, sql: &str) -> (Vec<u64>, u64) {
    let properties = groups_of(1 << 20).set_dictionary_enabled(false).set_statistics_enabled(indexes);
    let bytes =
        parquet(&batch([(1, "a", longs((0..300_000).map(|row| row * 2)))]), properties.set_bloom_filter_enabled(bloom));
    let file = folder.data_file(bytes).await;
    let (found, _, read) = folder.cost(folder.scan(&file, &two_longs(), sql)).await;
    (found.unwrap(), read * 100 / file.stored.size)
}

#[tokio::test]
async fn a_bloom_filter_rules_out_a_value_that_is_nowhere() {
    for folder in [Folder::local(), Folder::remote()] {
        let (found, share) = scan_evens(folder, EnabledStatistics::Chunk, true, "a IN (1001, 2001)").await;
        assert!(found.is_empty() && share < 35, "{found:?} from {share}%");
    }
}

#[tokio::test]
async fn a_page_index_leaves_only_the_pages_at_the_ends_of_a_range() {
    let (found, share) = scan_evens(Folder::local(), EnabledStatistics::Page, false, "a BETWEEN 1000 AND 500000").await;
    assert_eq!(found, (500..=250_000).collect::<Vec<_>>());
    assert!(share < 20, "{share}%");
}

#[tokio::test]
async fn a_later_conjunct_is_read_only_where_rows_are_left() {
    let folder = Folder::local();
    let rows = batch([
        (1, "a", longs((0..100_000).map(|row| if row == 77_777 { 2 } else { 1 + row % 2 * 2 }))),
        (2, "b", longs(0..100_000)),
    ]);
    let properties =
        groups_of(1 << 20).set_statistics_enabled(EnabledStatistics::None).set_data_page_row_count_limit(5000);
    let file = folder.data_file(parquet(&rows, properties.set_column_dictionary_enabled("b".into(), false))).await;
    let (found, _, read) = folder.cost(folder.scan(&file, &two_longs(), "b > 5 AND a = 2")).await;
    assert_eq!(found.unwrap(), [77_777]);
    assert!(read < file.stored.size / 5, "{read} of {}", file.stored.size);
}

#[tokio::test]
async fn a_dictionary_without_a_match_spares_the_pages() {
    let folder = Folder::local();
    let rows = batch([(1, "a", longs((0..200_000).map(|row| row % 200 * 2)))]);
    let file = folder.data_file(parquet(&rows, groups_of(1 << 20))).await;
    let (found, _, read) = folder.cost(folder.scan(&file, &two_longs(), "a BETWEEN 101 AND 101")).await;
    assert_eq!(found.unwrap(), [0u64; 0]);
    assert!(read < file.stored.size / 20, "{read} of {}", file.stored.size);
}

/// Scans one column whose footer carries these statistics.
async fn with_statistics(values: ArrayRef, ty: Type, statistics: Statistics, sql: &str) -> Vec<u64> {
    let folder = Folder::local();
    let bytes = parquet(&batch([(1, "a", values)]), groups_of(100).set_statistics_enabled(EnabledStatistics::None));
    let bytes = with_chunks(&bytes, |chunk| chunk.into_builder().set_statistics(statistics.clone()).build().unwrap());
    folder.scan(&folder.data_file(bytes).await, &schema([field(1, "a", ty)]), sql).await.unwrap()
}

#[tokio::test]
async fn a_missing_null_count_is_not_zero() {
    let values = Arc::new(Int64Array::from(vec![Some(1), None, Some(2)]));
    let statistics = Statistics::int64(Some(1), Some(2), None, None, false);
    assert_eq!(with_statistics(values.clone(), Type::Int64, statistics.clone(), "a > 0").await, [0, 2]);
    assert_eq!(with_statistics(values, Type::Int64, statistics, "a IS NULL").await, [1]);
}

#[tokio::test]
async fn bounds_leave_out_nan_and_a_nan_bound_spoils_the_other() {
    let values = Arc::new(Float64Array::from(vec![1.0, f64::NAN, 9.0]));
    let bounds = |min, max| Statistics::double(Some(min), Some(max), None, Some(0), false);
    assert_eq!(with_statistics(values.clone(), Type::Float64, bounds(1.0, 9.0), "a < 10").await, [0, 2]);
    assert_eq!(with_statistics(values.clone(), Type::Float64, bounds(1.0, 9.0), "a > 10").await, [1]);
    assert_eq!(with_statistics(values, Type::Float64, bounds(9.0, f64::NAN), "a < 5").await, [0]);
}

#[tokio::test]
async fn bounds_in_the_deprecated_signed_order_are_ignored() {
    let values = Arc::new(UInt32Array::from(vec![1, u32::MAX]));
    let statistics = Statistics::int32(None, Some(1), None, Some(0), true);
    assert_eq!(with_statistics(values, Type::UInt32, statistics, "a > 5").await, [1]);
    let values = Arc::new(StringArray::from(vec!["a", "é"]));
    let statistics = Statistics::byte_array(Some("é".into()), None, None, Some(0), true);
    assert_eq!(with_statistics(values, Type::Varchar, statistics, "a = 'a'").await, [0]);
}

#[tokio::test]
async fn only_the_predicates_columns_are_read() {
    let rows = batch([(1, "a", longs((0..100_000).map(|row| row % 2))), (2, "b", longs(0..100_000))]);
    let bytes = parquet(&rows, groups_of(50_000));
    let folder = Folder::local();
    let file = folder.data_file(bytes).await;
    let (found, _, read) = folder.cost(folder.scan(&file, &two_longs(), "a = 1")).await;
    assert_eq!(found.unwrap().len(), 50_000);
    assert!(read < file.stored.size / 10, "{read} of {}", file.stored.size);
}
