use chrono::{DateTime, NaiveDate};
use uuid::Uuid;

use super::{MONEY, TIMESTAMPTZ, TestTable, column};
use crate::predicate::{Literal, Predicate, col};
use crate::value::tests::random::scalar_types;
use crate::{ErrorKind, Field, FieldId, Type, Value};

/// The predicate matches these rows, and so does the SQL that it displays as.
#[track_caller]
fn check(table: &TestTable, predicate: Predicate, rows: &[usize]) {
    assert_eq!(table.matches_of(&table.bind_predicate(&predicate).unwrap()), rows, "{predicate}");
    table.check(&predicate.to_string(), rows);
}

#[test]
fn each_method_is_its_sql_operator() {
    let table = column(Type::Int32, &["1", "2", "NULL"]).with("y", Type::Int32, &["2", "2", "NULL"]);
    let x = || col("x");
    check(&table, x().eq(1).or(x().gt(1)), &[0, 1]);
    check(&table, x().lt(col("y")).and(x().lt_eq(1)).and(x().gt_eq(-1)), &[0]);
    check(&table, x().eq(1).or(x().eq(2)).and(x().not_eq(1)), &[1]);
    check(&table, !x().between(2, 9), &[0]);
    check(&table, x().is_in([Some(1), None]).not(), &[]);
    check(&table, !x().is_in(Vec::<i32>::new()), &[0, 1, 2]);
    check(&table, x().is_distinct_from(1).and(x().is_not_null()), &[1]);
    check(&table, x().is_not_distinct_from(col("y")), &[1, 2]);
    check(&table, x().is_null().and(Predicate::always()), &[2]);
    check(&table, Predicate::parse("x = 1 OR x = 2 -- both\n").unwrap().and(x().gt(1)), &[1]);
}

#[test]
fn names_and_text_are_never_read_as_sql() {
    let table =
        TestTable::default().with("a.\"b", Type::Varchar, &["' OR ''='", "5%"]).with("null", Type::Int32, &["1", "2"]);
    check(&table, col("a.\"b").eq("' OR ''='"), &[0]);
    check(&table, col("a.\"b").like_escaped("_!%", '!').and(col("a.\"b").like("5%")), &[1]);
    check(&table, col("null").eq(2), &[1]);
}

#[test]
fn a_struct_named_like_the_table_is_not_taken_for_it() {
    let inner = Field::new(FieldId(9), "x", Type::Int32);
    let table = column(Type::Int32, &[]).with("t", Type::Struct(vec![inner]), &[]);
    assert_eq!(table.bind_predicate(&col("t").field("x").eq(1)).unwrap().columns(), [FieldId(9)]);
    assert_eq!(table.bind("t.x = 1").unwrap().columns(), [FieldId(0)]);
}

#[test]
fn a_rust_float_means_what_was_typed() {
    for ty in [Type::Float32, Type::Float64, MONEY] {
        let table = column(ty, &["0.7", "0.71"]);
        check(&table, col("x").eq(0.7), &[0]);
        check(&table, col("x").eq(Literal::decimal(71, 2)), &[1]);
        check(&table, col("x").between(1e-300, f64::NAN), &[0, 1]);
    }
}

#[test]
fn a_typed_literal_keeps_its_type() {
    let double = Literal::typed(&Value::Float(0.7), &Type::Float64).unwrap();
    check(&column(Type::Float32, &["0.7"]), col("x").eq(double), &[]);
    assert!(Literal::typed(&Value::Float(0.7), &Type::Date).is_err());
}

#[test]
fn dates_times_and_bytes_convert() {
    let day = NaiveDate::from_ymd_opt(2024, 1, 2).unwrap();
    let instants = column(TIMESTAMPTZ, &["2024-01-01 23:00:00", "2024-01-02 00:00:00"]).in_zone("+01:00");
    check(&instants, col("x").eq(day), &[0]);
    check(&instants, col("x").eq(day.and_hms_opt(1, 0, 0).unwrap()), &[1]);
    check(&instants, col("x").lt(DateTime::parse_from_rfc3339("2024-01-02T04:00:00.000000001+05:00").unwrap()), &[0]);
    check(&column(Type::Blob, &[r"\xFF\x27", "a"]), col("x").eq(b"\xFF'"), &[0]);
    check(&column(Type::Uuid, &["00000000-0000-0000-0000-000000000001"]), col("x").eq(Uuid::from_u128(1)), &[0]);
}

#[test]
fn the_most_extreme_literals_do_not_overflow() {
    for ty in scalar_types() {
        for number in [i128::MIN, i128::MIN + 1, i64::MIN.into(), i64::MAX.into(), i128::MAX] {
            let Ok(literal) = Literal::typed(&Value::Integer(number), &ty) else { continue };
            let predicate = col("x").between(literal.clone(), literal.clone()).or(col("x").gt(literal));
            assert!(predicate.to_string().starts_with("x BETWEEN "));
            for other in scalar_types() {
                let table = column(other, &["NULL"]).in_zone("Pacific/Apia");
                match table.bind_predicate(&predicate) {
                    Ok(bound) => assert_eq!(table.matches_of(&bound), [0; 0], "{predicate}"),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidInput, "{predicate}"),
                }
            }
        }
    }
}
