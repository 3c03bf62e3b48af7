use arrow::datatypes::Float64Type;
use lakecull_core::SortKey;

use super::*;

fn key(source: i32, transform: Transform, descending: bool, nulls_first: bool) -> SortKey {
    SortKey { source: FieldId(source), transform, descending, nulls_first }
}

#[tokio::test]
async fn each_file_is_sorted_and_equal_keys_keep_their_order_however_little_fits_in_memory() {
    let mut random = fastrand::Rng::with_seed(7);
    let input: Vec<[i64; 3]> = (0..3000).map(|n| [random.i64(0..3), random.i64(-500..500), n]).collect();
    let in_runs = |run_bytes, runs| SortLimits { run_bytes, block_bytes: 1 << 10, runs };
    for sorting in [SORT_LIMITS, in_runs(16 << 10, 64), in_runs(1, 2), in_runs(4 << 10, 5)] {
        let columns = (1..).zip(["x", "k", "n"]).map(|(id, name)| field(id, name, Type::Int64));
        let mut fixture = Fixture::new(columns.collect()).by_first_column();
        fixture.limits = Limits { sorting, ..TIGHT };
        fixture.table.layout.target_file_size = 4 << 10;
        fixture.table.layout.sort_order =
            SortOrder { id: Some(4), keys: vec![key(2, Transform::Truncate(10), true, true)] };
        let batch = |rows: &[[i64; 3]]| {
            let column = |index: usize| Arc::new(rows.iter().map(|row| row[index]).collect::<Int64Array>()) as ArrayRef;
            fixture.batch((0..3).map(column).collect())
        };
        let files = fixture.write(input.chunks(70).map(batch).collect()).await.unwrap();

        assert!(files.len() > 3 && files.iter().all(|file| file.sort_order == Some(4)));
        let mut expected = input.clone();
        expected.sort_by_key(|[partition, key, _]| (*partition, -key.div_euclid(10)));
        let mut written: Vec<_> = files.iter().map(rows).collect();
        written.sort_by_key(|rows| integers(rows, 0)[0]);
        let numbers: Vec<i64> = written.iter().flat_map(|rows| integers(rows, 2)).collect();
        assert_eq!(numbers, expected.iter().map(|row| row[2]).collect::<Vec<_>>(), "{sorting:?}");
    }
}

#[tokio::test]
async fn zeros_are_ordered_by_sign_and_every_nan_is_the_greatest_number() {
    let values = [Some(0.0), Some(-f64::NAN), None, Some(f64::INFINITY), Some(-0.0), Some(-1.0)];
    for (descending, nulls_first, expected) in [
        (false, true, "NULL -1.0 -0.0 0.0 inf NaN"),
        (false, false, "-1.0 -0.0 0.0 inf NaN NULL"),
        (true, true, "NULL NaN inf 0.0 -0.0 -1.0"),
        (true, false, "NaN inf 0.0 -0.0 -1.0 NULL"),
    ] {
        let mut fixture = Fixture::of(Type::Float64);
        fixture.table.layout.sort_order.keys = vec![key(1, Transform::Identity, descending, nulls_first)];
        let column = Arc::new(values.iter().collect::<arrow::array::Float64Array>());
        let written = rows(&fixture.write(vec![fixture.batch(vec![column])]).await.unwrap()[0]);
        let text = |number: Option<f64>| number.map_or("NULL".to_owned(), |number| format!("{number:?}"));
        let texts: Vec<String> = written.column(0).as_primitive::<Float64Type>().iter().map(text).collect();
        assert_eq!(texts.join(" "), expected);
    }
}
