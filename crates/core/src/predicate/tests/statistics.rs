use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::BooleanArray;

use super::{TIMESTAMP, TestTable, column, facts_of, value};
use crate::partition::{Bucket, BucketScheme};
use crate::predicate::{BoundPredicate, Columns, OpaqueTest, Structure, Verdict};
use crate::{BucketFact, ColumnFacts, Facts, FieldId, Result, Type, Value};

pub(super) const SKIP: Option<bool> = Some(false);
pub(super) const ALL: Option<bool> = Some(true);
pub(super) const SCAN: Option<bool> = None;

pub(super) fn decided(bound: &BoundPredicate, facts: &Facts) -> Option<bool> {
    match bound.verdict(facts) {
        Verdict::Skip => SKIP,
        Verdict::All => ALL,
        Verdict::Scan(_) => SCAN,
    }
}

#[track_caller]
fn check(ty: Type, known: ColumnFacts, cases: &[(&str, Option<bool>)]) {
    let (table, mut facts) = (column(ty, &[]), Facts::default());
    facts.learn(FieldId(0), known);
    for (sql, expected) in cases {
        assert_eq!(decided(&table.bind(sql).unwrap(), &facts), *expected, "{sql}");
    }
}

fn of(ty: &Type, texts: &[&str]) -> ColumnFacts {
    facts_of(&texts.iter().map(|text| value(text, ty)).collect::<Vec<_>>())
}

#[track_caller]
fn check_rows(ty: Type, texts: &[&str], cases: &[(&str, Option<bool>)]) {
    check(ty.clone(), of(&ty, texts), cases);
}

#[test]
fn bounds_decide_both_ways() {
    check_rows(
        Type::Int32,
        &["10", "13"],
        &[
            ("x BETWEEN 10 AND 13", ALL),
            ("x > 13", SKIP),
            ("x >= 13", SCAN),
            ("x <> 14", ALL),
            ("x < 12 OR x > 11", ALL),
            ("x IN (9, 14)", SKIP),
            ("x IN (10, 13)", SCAN),
            ("x IN (10, 11, 12, 13)", ALL),
            ("x NOT IN (1, NULL)", SKIP),
        ],
    );
    check_rows(
        TIMESTAMP,
        &["2024-03-01 00:00:00", "2024-03-01 23:59:59"],
        &[("x::DATE = '2024-03-01'", ALL), ("year(x) = 2023", SKIP), ("x < now() - INTERVAL 7 DAY", ALL)],
    );
}

#[test]
fn a_null_keeps_every_row_from_being_proved() {
    check_rows(
        Type::Int32,
        &["8", "NULL"],
        &[
            ("x > 0", SCAN),
            ("NOT x < 0", SCAN),
            ("x <> 8", SKIP),
            ("x IS DISTINCT FROM 8", SCAN),
            ("x = 8 OR x IS NULL", ALL),
        ],
    );
    check_rows(Type::Int32, &["NULL"], &[("x <> 8", SKIP), ("x IS NULL", ALL)]);
}

#[test]
fn a_proof_must_hold_for_a_possible_nan_too() {
    check_rows(Type::Float64, &["7", "NaN"], &[("x > 14", SCAN), ("x < 14", SCAN), ("x <> 7", SCAN), ("x > 0", ALL)]);
    check_rows(Type::Float64, &["-0.0"], &[("x = 0", ALL), ("x < 0", SKIP), ("x > 14", SKIP)]);
}

#[test]
fn a_missing_bound_is_unknown() {
    check(Type::Int32, ColumnFacts::UNKNOWN, &[("x = 1", SCAN), ("x IS NULL", SCAN), ("x = 1e20", SKIP)]);
    let only_min = ColumnFacts { max: None, ..of(&Type::Int32, &["5"]) };
    check(Type::Int32, only_min, &[("x >= 5", ALL), ("x < 5", SKIP), ("x < 1000", SCAN)]);
}

#[test]
fn impossible_facts_prove_nothing() {
    let five = of(&Type::Int32, &["5"]);
    for facts in [
        ColumnFacts { max: Some(Value::Integer(3)), ..five.clone() },
        ColumnFacts { may_have_value: false, ..five },
        of(&Type::Varchar, &["5"]),
    ] {
        check(Type::Int32, facts, &[("x > 0", SCAN), ("x < 0", SCAN)]);
    }
}

#[test]
fn truncated_bounds_are_only_bounds() {
    let bytes = |bytes: &[u8]| Some(Value::Bytes(bytes.into()));
    let cut = ColumnFacts { min: bytes(b"kk\xE6"), max: bytes(b"kl"), ..of(&Type::Varchar, &["k"]) };
    check(Type::Varchar, cut, &[("x = 'kk森'", SCAN), ("x > 'kk'", ALL), ("x LIKE 'kk%'", SCAN), ("x = 'kla'", SKIP)]);
}

#[test]
fn the_prefix_of_a_pattern_prunes() {
    check_rows(
        Type::Varchar,
        &["eu-1", "eu-9"],
        &[
            ("x LIKE 'eu%'", ALL),
            ("x LIKE 'us%'", SKIP),
            ("x LIKE 'us%1'", SKIP),
            ("x NOT LIKE 'us_1'", ALL),
            ("x LIKE 'eu%1'", SCAN),
        ],
    );
    check_rows(Type::Varchar, &["eu-1"], &[("x LIKE '%-1'", ALL), ("x LIKE '%2%'", SKIP)]);
}

#[test]
fn a_bucket_rules_out_values_that_hash_elsewhere() {
    // 34 hashes to 2017239379.
    let function = Bucket { count: 16, scheme: BucketScheme::DuckLake };
    let bucket = |index| ColumnFacts { bucket: Some(BucketFact { function, index }), ..of(&Type::Int32, &["0", "99"]) };
    check(Type::Int32, bucket(3), &[("x = 34", SCAN), ("x <> 34", SCAN)]);
    check(Type::Int32, bucket(4), &[("x IN (34, 200)", SKIP), ("x <> 34", ALL), ("x >= 34", SCAN)]);
}

fn three_columns() -> TestTable {
    column(Type::Int32, &["1", "2"]).with("y", Type::Int32, &["5", "6"]).with("s", Type::Varchar, &["a", "b"])
}

#[test]
fn the_residual_reads_only_the_columns_still_in_doubt() {
    let table = three_columns();
    let bound = table.bind("x < y AND (s = 'z' OR y = 6)").unwrap();
    let Verdict::Scan(residual) = bound.verdict(&table.facts(0..2)) else { panic!("decided") };
    assert_eq!((residual.columns(), table.matches_of(&residual)), (&[FieldId(1)][..], vec![1]));
}

#[test]
fn tests_on_one_column_make_one_part() {
    let bound = three_columns().bind("s LIKE '%a' AND x > 0 AND s <> 'b' AND x < 3").unwrap();
    let Structure::All([numbers, text]) = bound.structure() else { panic!("{bound:?}") };
    assert!(matches!(
        (numbers.structure(), text.structure()),
        (Structure::Column(FieldId(0)), Structure::Column(FieldId(2)))
    ));
    assert_eq!((numbers.points(2), numbers.points(1)), (Some(vec![Value::Integer(1), Value::Integer(2)]), None));
}

#[test]
fn there_are_no_points_where_null_or_unlisted_values_match() {
    let table = three_columns().with("f", Type::Float64, &[]);
    for sql in ["x = 1 OR x IS NULL", "x <> 1", "s LIKE 'a%'", "f = 0"] {
        assert_eq!(table.bind(sql).unwrap().points(100), None, "{sql}");
    }
}

#[derive(Debug, Default)]
struct Counting(AtomicUsize);

impl OpaqueTest for Counting {
    fn columns(&self) -> &[FieldId] {
        &[FieldId(0)]
    }

    fn evaluate(&self, columns: &Columns) -> Result<BooleanArray> {
        self.0.fetch_add(columns.rows(), Ordering::Relaxed);
        Ok(BooleanArray::new(vec![true, true].into(), Some(vec![false, true].into())))
    }
}

#[test]
fn an_opaque_test_proves_nothing_and_runs_last_and_once() {
    let (table, test) = (three_columns(), Arc::new(Counting::default()));
    let opaque = BoundPredicate::opaque(test.clone());
    let both = opaque.clone().and(table.bind("x > 0").unwrap());
    assert!(matches!(both.structure(), Structure::All([_, last]) if matches!(last.structure(), Structure::Rows)));
    assert_eq!(decided(&both, &table.facts(0..1)), SCAN);
    assert_eq!(decided(&opaque.clone().and(table.bind("x > 5").unwrap()), &table.facts(0..2)), SKIP);
    assert_eq!(decided(&opaque.or(table.bind("x < 5").unwrap()), &table.facts(0..2)), ALL);
    assert_eq!(both.evaluate(&table.columns(0)).unwrap().set_indices().collect::<Vec<_>>(), [1]);
    assert_eq!(test.0.load(Ordering::Relaxed), 2);
}

#[test]
fn a_span_holds_every_match_or_there_is_none() {
    let table = column(Type::Int64, &[]).with("y", Type::Int64, &[]);
    for (sql, expected) in [
        ("x = 5", Some(5..=5)),
        ("x > 5 AND y = 1", Some(6..=i128::MAX)),
        ("NOT x > 5", Some(i128::MIN..=5)),
        ("x IN (1, 9, 4)", Some(1..=9)),
        ("(x = 1 AND y = 2) OR (x = 7 AND y = 3)", Some(1..=7)),
        ("x = 1 OR y = 2", None),
        ("x = 1 OR x IS NULL", None),
        ("y = 1", None),
    ] {
        assert_eq!(table.bind(sql).unwrap().span_of(&table.schema.fields[0]), expected, "{sql}");
    }
    let floats = column(Type::Float64, &[]);
    assert_eq!(floats.bind("x = 1").unwrap().span_of(&floats.schema.fields[0]), None);
}
