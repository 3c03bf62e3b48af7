use lakecull_core::predicate::{Clock, Predicate, Verdict};
use lakecull_core::{Field, TableName, Zone};

use super::*;

const X: FieldId = FieldId(1);
const ROWS: u64 = 10;

fn verdict(condition: &str, ty: &Type, known: ColumnFacts) -> &'static str {
    let schema = Schema { fields: vec![Field::new(X, "x", ty.clone())] };
    let clock = Clock { now: chrono::DateTime::UNIX_EPOCH, zone: Zone::UTC };
    let bound = Predicate::parse(condition).unwrap().bind(&TableName::new(["n"], "t"), &schema, clock).unwrap();
    let mut facts = Facts::default();
    facts.learn(X, known);
    match bound.verdict(&facts) {
        Verdict::Skip => "skip",
        Verdict::All => "all",
        Verdict::Scan(_) => "scan",
    }
}

fn judge(condition: &str, ty: Type, metrics: Metrics<'_>) -> &'static str {
    let column = Column { id: X, ty, is_top_level: true };
    verdict(condition, &column.ty, column.facts(metrics, ROWS))
}

fn between<'a>(lower: &'a [u8], upper: &'a [u8]) -> Metrics<'a> {
    Metrics { nulls: Some(0), nans: Some(0), lower: Some(lower), upper: Some(upper), may_omit_row_groups: false }
}

#[test]
fn a_missing_null_count_is_not_zero() {
    let (one, two) = (1_i32.to_le_bytes(), 2_i32.to_le_bytes());
    assert_eq!(judge("x <> 5", Type::Int32, between(&one, &two)), "all");
    assert_eq!(judge("x <> 5", Type::Int32, Metrics { nulls: None, ..between(&one, &two) }), "scan");
    assert_eq!(judge("x IS NULL", Type::Int32, Metrics { nulls: None, ..between(&one, &two) }), "scan");
}

#[test]
fn a_file_of_nulls_matches_no_comparison() {
    let nulls = Metrics { nulls: Some(ROWS), ..Metrics::default() };
    assert_eq!(judge("x <> 5", Type::Float64, nulls), "skip");
    assert_eq!(judge("x IS NULL", Type::Float64, nulls), "all");
}

#[test]
fn a_missing_nan_count_is_not_zero() {
    let one = 1_f64.to_le_bytes();
    assert_eq!(judge("x < 5", Type::Float64, between(&one, &one)), "all");
    assert_eq!(judge("x < 5", Type::Float64, Metrics { nans: None, ..between(&one, &one) }), "scan");
    assert_eq!(judge("x > 5", Type::Float64, Metrics { nans: None, ..between(&one, &one) }), "scan");
}

#[test]
fn bounds_that_are_nan_or_crossed_or_misshapen_prove_nothing() {
    let (one, nine, nan) = (1_f64.to_le_bytes(), 9_f64.to_le_bytes(), f64::NAN.to_le_bytes());
    assert_eq!(judge("x < 0", Type::Float64, between(&one, &nan)), "scan");
    assert_eq!(judge("x < 0", Type::Float64, between(&nine, &one)), "scan");
    assert_eq!(judge("x < 0", Type::Float64, between(&[1, 2, 3], &[1, 2, 3])), "scan");
}

#[test]
fn bounds_keep_their_width_after_a_promotion() {
    let (int, float) = ((-7_i32).to_le_bytes(), 1.5_f32.to_le_bytes());
    let timestamp = Type::Timestamp(arrow::datatypes::TimeUnit::Microsecond);
    assert_eq!(judge("x = -7", Type::Int64, between(&int, &int)), "all");
    assert_eq!(judge("x = 1.5", Type::Float64, between(&float, &float)), "all");
    assert_eq!(judge("x = TIMESTAMP '1969-12-25 00:00:00'", timestamp, between(&int, &int)), "all");
}

#[test]
fn a_nested_field_may_always_be_null() {
    let one = 1_i32.to_le_bytes();
    let facts = Column { id: X, ty: Type::Int32, is_top_level: false }.facts(between(&one, &one), ROWS);
    assert_eq!(verdict("x = 1", &Type::Int32, facts.clone()), "scan");
    assert_eq!(verdict("x = 2", &Type::Int32, facts), "skip");
}

#[test]
fn bounds_that_may_omit_a_row_group_hold_only_for_types_that_always_have_them() {
    let partial = |bound| Metrics { may_omit_row_groups: true, ..between(bound, bound) };
    let (int, float) = (1_i32.to_le_bytes(), 1_f64.to_le_bytes());
    assert_eq!(judge("x = 'a'", Type::Varchar, partial(b"a")), "scan");
    assert_eq!(judge("x = 2", Type::Float64, partial(&float)), "scan");
    assert_eq!(judge("x = 1", Type::Int32, partial(&int)), "all");
}

#[test]
fn uuid_bounds_are_ignored() {
    let condition = "x = '90000000-0000-0000-0000-000000000000'";
    assert_eq!(judge(condition, Type::Uuid, between(&[0x10; 16], &[0x10; 16])), "scan");
}

#[test]
fn keys_can_meet_on_nulls_alone() {
    let range = |min, max, may_have_null| ColumnFacts {
        min: Some(Value::Integer(min)),
        max: Some(Value::Integer(max)),
        may_have_null,
        ..ColumnFacts::UNKNOWN
    };
    assert!(never_equal(&range(1, 4, true), &range(5, 9, false), &Type::Int32));
    assert!(!never_equal(&range(1, 5, false), &range(5, 9, false), &Type::Int32));
    assert!(!never_equal(&range(1, 4, true), &range(5, 9, true), &Type::Int32));
}
