//! What statistics may and may not prove. Each case starts from one file of ten rows and edits its entry.

use arrow::datatypes::TimeUnit::Microsecond;
use lakecull_core::predicate::Verdict;
use lakecull_core::*;
use lakecull_ducklake::Options;

use crate::fixture::*;

const IMPORTED: &str = "UPDATE ducklake_data_file SET mapping_id = 7;
    INSERT INTO ducklake_column_mapping VALUES (7, 1, 'map_by_name');
    INSERT INTO ducklake_name_mapping VALUES (7, 0, 'x', 1, NULL, FALSE)";

async fn file(ty: Type, min: &str, max: &str) -> Fixture {
    let lake = Fixture::with(ty, "", Options::default()).await;
    lake.append(vec![NewDataFile { columns: Vec::new(), ..decades(1).remove(0) }]).await;
    lake.sql(&format!("INSERT INTO ducklake_file_column_stats VALUES (0, 1, 1, 1, 10, 0, {min}, {max}, FALSE, NULL)"))
        .await;
    lake
}

impl Fixture {
    async fn judges(&self, cases: &[(&str, &str)]) {
        for (condition, expected) in cases {
            let state = self.try_load(condition, None).await.unwrap();
            let verdict = match state.files.first().map(|file| state.selection.predicate.verdict(&file.facts)) {
                None if state.files_skipped == 1 => "skip",
                Some(Verdict::All) => "all",
                Some(Verdict::Scan(_)) => "scan",
                _ => "miscounted",
            };
            assert_eq!(verdict, *expected, "{condition}");
        }
    }

    pub(crate) async fn add_column(&self, id: i32, name: &str, ty: &str, default: &str) {
        let script = format!(
            "UPDATE ducklake_column SET end_snapshot = $S WHERE column_id = {id} AND end_snapshot IS NULL;
             INSERT INTO ducklake_column VALUES ({id}, $S, NULL, 1, {id}, '{name}', '{ty}', {default}, 'NULL', TRUE, \
             NULL, 'literal', 'duckdb')"
        );
        self.foreign("altered_table:1", &script).await;
    }
}

#[tokio::test]
async fn bounds_and_counts_settle_a_file() {
    let lake = file(Type::Int64, "'9'", "'10'").await;
    lake.judges(&[("x < 9", "skip"), ("x >= 9", "all"), ("x = 9", "scan"), ("x IS NULL", "skip"), ("false", "skip")])
        .await;
}

#[tokio::test]
async fn a_null_or_counts_that_do_not_add_up_prevent_the_proof_for_every_row() {
    let lake = file(Type::Int64, "'1'", "'5'").await;
    for counts in ["value_count = 9, null_count = 1", "value_count = 0, null_count = 0", "null_count = NULL"] {
        lake.sql(&format!("UPDATE ducklake_file_column_stats SET {counts}")).await;
        lake.judges(&[("x > 0", "scan"), ("x <> 7", "scan"), ("x IS NULL", "scan"), ("x > 5", "skip")]).await;
    }
}

#[tokio::test]
async fn nan_is_never_ruled_out_and_the_zeros_are_equal() {
    let lake = file(Type::Float64, "'-0.0'", "'1.0'").await;
    lake.judges(&[("x > 5", "scan"), ("x < 5", "scan"), ("x >= 0", "all"), ("x < 0", "skip")]).await;
}

#[tokio::test]
async fn a_missing_or_unreadable_bound_is_unknown() {
    file(Type::Int64, "NULL", "'5'").await.judges(&[("x < 0", "scan"), ("x > 5", "skip")]).await;
    file(Type::Int64, "'one'", "NULL").await.judges(&[("x < 0", "scan"), ("x IS NOT NULL", "all")]).await;
    file(Type::Int64, "'9'", "'1'").await.judges(&[("x = 5", "scan")]).await;
    file(Type::Varchar, "''", "'NULL'").await.judges(&[("x <= 'NULL'", "all"), ("x = ''", "scan")]).await;
}

#[tokio::test]
async fn a_widened_float_keeps_the_value_that_it_was_written_with() {
    let lake = file(Type::Float32, "'0.1'", "'0.1'").await;
    lake.add_column(1, "x", "float64", "NULL").await;
    lake.judges(&[("x BETWEEN 0.100000001 AND 0.2", "scan"), ("x BETWEEN 0.11 AND 0.2", "skip")]).await;
}

#[tokio::test]
async fn a_wall_clock_bound_proves_nothing_about_instants() {
    let lake = file(Type::Timestamp(Microsecond), "'2024-01-01 00:00:00'", "'2024-01-02 00:00:00'").await;
    lake.judges(&[("x < '2024-01-01'", "skip")]).await;
    lake.add_column(1, "x", "timestamptz", "NULL").await;
    lake.judges(&[("x < '2024-01-01'", "scan")]).await;
    lake.sql("UPDATE ducklake_file_column_stats SET min_value = '2024-01-01 00:00:00+00'").await;
    lake.judges(&[("x < '2024-01-01'", "skip")]).await;
}

#[tokio::test]
async fn imported_bounds_are_doubted_where_they_can_be_wrong() {
    for (ty, min, max, condition) in [
        (Type::Date, "'2000-01-01'", "'2044-01-01'", "x < '1999-01-01'"),
        (Type::Blob, "'4142'", "'4142'", "x = '4142'"),
    ] {
        let lake = file(ty, min, max).await;
        lake.judges(&[(condition, "skip")]).await;
        lake.sql(IMPORTED).await;
        lake.judges(&[(condition, "scan")]).await;
    }
}

#[tokio::test]
async fn a_value_in_the_path_overrides_the_files_own_column() {
    let lake = file(Type::Int64, "'1'", "'2'").await;
    lake.sql(IMPORTED).await;
    lake.sql("UPDATE ducklake_name_mapping SET is_partition = TRUE; UPDATE ducklake_data_file SET path = 'x=%34%32/f'")
        .await;
    lake.judges(&[("x = 42", "all"), ("x < 5", "skip")]).await;
}

#[tokio::test]
async fn a_column_is_its_default_only_in_files_that_are_wholly_older() {
    let lake = file(Type::Int64, "'1'", "'2'").await;
    lake.add_column(2, "y", "int32", "'7'").await;
    lake.judges(&[("y = 7", "all"), ("y IS NULL", "skip")]).await;
    lake.sql("UPDATE ducklake_data_file SET partial_max = 3").await;
    lake.judges(&[("y = 7", "scan"), ("y IS NULL", "scan")]).await;
    assert!(lake.try_load("true", Some(2)).await.unwrap().files[0].has_later_rows);
}

#[tokio::test]
async fn a_bucket_proves_something_until_the_type_changes() {
    let lake = Fixture::with(Type::Int32, "bucket(1000, x)", Options::default()).await;
    // 34 hashes to 2017239379.
    lake.append(vec![NewDataFile {
        partition: vec![Value::Integer(379)],
        ..file_of(Value::Integer(0), Value::Integer(99))
    }])
    .await;
    lake.judges(&[("x = 34", "scan"), ("x = 35", "skip")]).await;
    lake.add_column(1, "x", "float64", "NULL").await;
    lake.judges(&[("x = 35", "scan")]).await;
}

#[tokio::test]
async fn inlined_rows_follow_the_schema_and_a_bad_value_matters_only_when_needed() {
    let lake = Fixture::new().await;
    lake.inline(&[4]).await;
    lake.add_column(1, "renamed", "float64", "NULL").await;
    lake.add_column(2, "y", "int32", "'7'").await;
    let state = lake.try_load("renamed > y", None).await.unwrap();
    let values = state.inlined[0].batch.columns().iter().map(|column| Value::from_array(column, 0).unwrap());
    assert_eq!(values.collect::<Vec<_>>(), [Value::Float(4.0), Value::Integer(7)]);

    lake.sql("UPDATE ducklake_inlined_data_1_1 SET x = 'four'").await;
    assert_eq!(lake.try_load("y = 7", None).await.unwrap().row_count, Some(1));
    let error = lake.try_load("renamed > 0", None).await.unwrap_err();
    assert!(error.to_string().contains("\"renamed\""), "{error}");
}

#[tokio::test]
async fn a_double_in_a_catalog_that_was_copied_from_duckdb_keeps_every_digit() {
    let lake = Fixture::with(Type::Float64, "", Options::default()).await;
    lake.inline(&[1]).await;
    lake.sql("UPDATE ducklake_inlined_data_1_1 SET x = 0.1 + 0.2").await;
    let state = lake.try_load("x > 0", None).await.unwrap();
    assert_eq!(Value::from_array(state.inlined[0].batch.column(0), 0).unwrap(), Value::Float(0.1 + 0.2));
}

#[tokio::test]
async fn bounds_that_look_like_json_or_need_escapes_stay_text() {
    let lake = file(Type::Varchar, "'[1]'", "'\\\"é\n'").await;
    let state = lake.try_load("x > ''", None).await.unwrap();
    let facts = state.files[0].facts.column(FieldId(1));
    let bytes = |text: &str| Some(Value::Bytes(text.as_bytes().into()));
    assert_eq!((&facts.min, &facts.max), (&bytes("[1]"), &bytes("\\\"é\n")));
}

#[tokio::test]
async fn null_in_a_path_is_null_even_for_text_unless_it_is_encoded() {
    let lake = file(Type::Varchar, "NULL", "NULL").await;
    lake.sql(IMPORTED).await;
    lake.sql("UPDATE ducklake_name_mapping SET is_partition = TRUE").await;
    for (value, condition) in [("Null", "x IS NULL"), ("%4EULL", "x = 'NULL'"), ("", "x = ''")] {
        lake.sql(&format!("UPDATE ducklake_data_file SET path = 'x={value}/f'")).await;
        lake.judges(&[(condition, "all")]).await;
    }
}
