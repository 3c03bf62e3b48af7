use std::sync::Arc;

use arrow::array::{Int32Array, RecordBatch, StringViewArray, StructArray, UInt32Array};
use arrow::compute::take;

use super::{MONEY, TestTable, assert_true_in, column};
use crate::predicate::Columns;
use crate::{Field, FieldId, Type};

#[test]
fn a_null_matches_neither_a_test_nor_its_negation() {
    column(Type::Int32, &["8", "NULL", "3"])
        .check("x <> 8", &[2])
        .check("NOT x = 8", &[2])
        .check("x = NULL OR NOT x = NULL", &[])
        .check("x NOT IN (1, 2, NULL)", &[])
        .check("x IN (3, NULL)", &[2])
        .check("x NOT BETWEEN NULL AND 5", &[0])
        .check("NOT (x > 5 AND NULL)", &[2]);
}

#[test]
fn is_tests_are_never_null() {
    column(Type::Int32, &["8", "NULL", "3"])
        .check("x IS DISTINCT FROM 8", &[1, 2])
        .check("x IS NOT DISTINCT FROM NULL", &[1])
        .check("(x = 8) IS NOT TRUE", &[1, 2])
        .check("(x = 8 OR NULL) IS NULL", &[1, 2])
        .check("x NOTNULL AND x NOT NULL AND NOT x ISNULL", &[0, 2]);
}

#[test]
fn operators_bind_as_in_duckdb() {
    column(Type::Int32, &["1", "2", "-3"])
        .check("x IS DISTINCT FROM 1 AND x > 0", &[1])
        .check("x = 1 OR x = 2 AND x < 0", &[0])
        .check("NOT x = 1 AND x > 0", &[1])
        .check("x BETWEEN 1 AND 2 AND x > 1", &[1])
        .check("x = 1 IS NOT TRUE", &[1, 2])
        .check("((x = 1) OR x = 2) AND x > 1", &[1])
        .check("x = 8 - 2 * 3", &[1])
        .check("x = 8 - 4 - 2", &[1])
        .check("x<-2 OR x>=+2", &[1, 2])
        .check("2 > x", &[0, 2]);
}

#[test]
fn a_boolean_column_is_a_condition() {
    column(Type::Boolean, &["true", "false", "NULL"])
        .check("x", &[0])
        .check("NOT x", &[1])
        .check("x IS NOT FALSE", &[0, 2])
        .check("x = 0 AND x = 'f' AND x < TRUE", &[1]);
}

#[test]
fn nan_equals_itself_and_exceeds_every_number() {
    for ty in [Type::Float32, Type::Float64] {
        column(ty, &["7", "NaN", "inf", "-inf", "-NaN"])
            .check("x > 14", &[1, 2, 4])
            .check("x < 14", &[0, 3])
            .check("x <> 7", &[1, 2, 3, 4])
            .check("x = 'NaN'", &[1, 4])
            .check("x > 'Infinity'::DOUBLE", &[1, 4]);
    }
}

#[test]
fn the_two_zeros_are_equal() {
    column(Type::Float64, &["-0.0", "0.0", "-5e-324"]).check("x = 0", &[0, 1]).check("x < 0", &[2]);
}

#[test]
fn a_decimal_literal_takes_the_width_of_a_float_column() {
    column(Type::Float32, &["0.7", "0.71"])
        .check("x = 0.7", &[0])
        .check("x = 0.7e0", &[])
        .check("x IN (0.7, 0.71)", &[0, 1])
        .check("x IN (0.7, 1e0)", &[]);
    column(Type::Float64, &["0.3", "0.30000001192092896"]).check("x <= 0.3", &[0]).check("x = 0.3::FLOAT", &[1]);
}

#[test]
fn a_literal_finer_than_the_column_is_not_rounded() {
    column(MONEY, &["5.00", "5.01", "-5.00"])
        .check("x >= 5.004", &[1])
        .check("x = 5.004", &[])
        .check("x <> 5.004", &[0, 1, 2])
        .check("x < -4.996", &[2])
        .check("x IN (5.010, 4.999)", &[1])
        .check("x = 501e-2 AND x = 5.01::DOUBLE", &[1]);
}

#[test]
fn integers_never_pass_through_a_double() {
    column(Type::Int64, &["9007199254740992", "9007199254740993"])
        .check("x = 9007199254740993", &[1])
        .check("x = 9007199254740993e0", &[1])
        .check("x = 9007199254740992::DOUBLE", &[0]);
    column(Type::UInt64, &["18446744073709551615", "0"]).check("x > 18_446_744_073_709_551_614", &[0]);
}

#[test]
fn a_number_outside_the_type_is_simply_larger_or_smaller() {
    column(Type::Int8, &["-128", "127", "NULL"])
        .check("x = 300", &[])
        .check("x < 300 AND x > -1e300", &[0, 1])
        .check("x < 'NaN'::DOUBLE AND x > '-inf'::DOUBLE", &[0, 1]);
    let nines = "9".repeat(38);
    column(Type::Decimal { precision: 38, scale: 0 }, &[&nines, "1"]).check(&format!("x >= {nines}"), &[0]);
    column(Type::Decimal { precision: 38, scale: 37 }, &["9.9"]).check(&format!("x < {nines}"), &[0]);
}

#[test]
fn strings_compare_by_bytes_and_stay_text() {
    column(Type::Varchar, &["Zug", "aarau", "Évian", "007", "", "it's", "NULL"])
        .check("x >= 'a'", &[1, 2, 5])
        .check("x IN ('7', '007', 'it''s')", &[3, 5])
        .check("x = ''", &[4])
        .check("x <= 'aarau' AND x > 'Zu'", &[0, 1]);
}

#[test]
fn blobs_and_uuids_compare_as_unsigned_bytes() {
    column(Type::Blob, &[r"\x00\x01", r"\xF0", "zz"]).check(r"x = '\xF0'::BLOB", &[1]).check("x > 'zz'", &[1]);
    column(Type::Uuid, &["ffffffff-0000-0000-0000-000000000000", "00000000-0000-0000-0000-000000000001"])
        .check("x > '7fffffff-0000-0000-0000-000000000000'", &[0])
        .check("x = UUID '00000000-0000-0000-0000-000000000001'", &[1]);
}

#[test]
fn like_counts_characters_and_has_no_default_escape() {
    column(Type::Varchar, &["é", "a%b", r"a\xb", "special requests", "requests special", "", "NULL", "aba"])
        .check("x LIKE '_'", &[0])
        .check("x LIKE 'a!%b' ESCAPE '!'", &[1])
        .check(r"x LIKE 'a\%b'", &[2])
        .check("x LIKE '%special%requests%'", &[3])
        .check("x NOT LIKE '%e%'", &[0, 1, 2, 5, 7])
        .check("x LIKE 'ab%ba'", &[])
        .check("x LIKE '%'", &[0, 1, 2, 3, 4, 5, 7])
        .check("x LIKE NULL OR x NOT LIKE NULL", &[]);
}

#[test]
fn like_does_not_match_across_rows() {
    column(Type::Varchar, &["a long row that ends in spe", "cial is how this one begins", "a special long row"])
        .check("x LIKE '%special%'", &[2]);
}

#[test]
fn like_reads_views_in_any_order() {
    let views = StringViewArray::from(vec!["nothing to see in here", "a needle in this long one", "needle"]);
    let bound = column(Type::Varchar, &[]).bind("x LIKE '%needle%'").unwrap();
    let shuffled = take(&views, &UInt32Array::from(vec![1, 0, 1, 2, 0]), None).unwrap();
    let matches = bound.evaluate(&Columns::new(5, vec![(FieldId(0), shuffled)])).unwrap();
    assert_eq!(matches.set_indices().collect::<Vec<_>>(), [0, 2, 3]);
}

#[test]
fn columns_of_different_types_compare_exactly() {
    TestTable::default()
        .with("big", Type::Int64, &["9007199254740993", "5", "NULL", "-1"])
        .with("real", Type::Float64, &["9007199254740992", "5", "NULL", "NaN"])
        .with("money", MONEY, &["0.70", "5.00", "1", "-1.01"])
        .with("single", Type::Float32, &["0.7", "5.5", "NULL", "-2"])
        .check("big > real", &[0])
        .check("big < real", &[3])
        .check("big IS NOT DISTINCT FROM real", &[1, 2])
        .check("big IS DISTINCT FROM money", &[0, 2, 3])
        .check("money = single", &[0])
        .check("5 IN (big, single)", &[1])
        .check("money BETWEEN single AND big", &[0, 3]);
}

#[test]
fn constant_arithmetic_is_duckdbs() {
    for sql in [
        "0.1 + 0.2 = 0.3 AND 0.1e0 + 0.2 > 0.3",
        "7 / 2 = 3.5 AND -7 // 2 = -3 AND -7 % 2 = -1",
        "2.5::INT = 3 AND (-2.5)::INT = -3 AND 2.5e0::INT = 2",
        "1.2345::DECIMAL = 1.235 AND 1::INT8 = 1 AND 1_000.5 = 1000.5",
        "(1 + NULL) IS NULL AND NULL::DATE IS NULL",
        "'10' > 9 AND '10' < '9' AND 'abc' LIKE 'a_c' AND 7::VARCHAR = '7'",
    ] {
        assert_true_in("UTC", sql);
    }
}

#[test]
fn names_ignore_case_and_may_be_qualified() {
    TestTable::default()
        .with("Id", Type::Int32, &["1", "2"])
        .with("a \"b\".c", Type::Int32, &["2", "1"])
        .with("date", Type::Int32, &["1", "2"])
        .with("current_date", Type::Int32, &["1", "2"])
        .check("ID = 1 AND \"iD\" = 1 AND T.id = 1 AND main.t.id = 1", &[0])
        .check("\"a \"\"b\"\".c\" = 1", &[1])
        .check("date = 2 AND current_date = 2", &[1]);
}

#[test]
fn a_field_of_a_null_struct_is_null() {
    let width = Field::new(FieldId(9), "w", Type::Int32);
    let fields = vec![width.to_arrow().unwrap()].into();
    let table = TestTable::default().with_values("box", Type::Struct(vec![width]), Vec::new());
    let widths = Arc::new(Int32Array::from(vec![Some(4), Some(6), None]));
    let boxes = StructArray::new(fields, vec![widths], Some(vec![true, false, true].into()));
    let batch = RecordBatch::try_from_iter([("box", Arc::new(boxes) as _)]).unwrap();
    for (sql, rows) in
        [("box.w > 0", &[0][..]), ("t.BOX['w'] IS NULL", &[1, 2]), ("box IS NULL", &[1]), ("(box).w = 6", &[])]
    {
        let bound = table.bind(sql).unwrap();
        let columns = Columns::from_batch(&table.schema, &batch, bound.columns()).unwrap();
        assert_eq!(bound.evaluate(&columns).unwrap().set_indices().collect::<Vec<_>>(), rows, "{sql}");
    }
}

#[test]
fn comments_and_a_final_semicolon_are_ignored() {
    column(Type::Varchar, &["a", "-- b;"]).check("x = 'a' -- one\n /* two */ OR x = '-- b;' ;", &[0, 1]);
}

#[test]
fn every_layout_converts_back_to_the_arrow_form() {
    let table = column(MONEY, &["1.50", "NULL"])
        .with("day", Type::Date, &["2024-01-01", "NULL"])
        .with("seen", super::TIMESTAMPTZ, &["2024-01-01 10:00:00", "infinity"])
        .with("text", Type::Varchar, &["é", "NULL"])
        .with("id", Type::Uuid, &["00000000-0000-0000-0000-000000000001", "NULL"]);
    for (layout, field) in (0..super::LAYOUTS).flat_map(|layout| table.schema.fields.iter().map(move |f| (layout, f))) {
        assert_eq!(
            &table.columns(layout).get_as(field.id, &field.ty).unwrap(),
            table.columns(0).get(field.id).unwrap()
        );
    }
}

#[test]
fn a_double_in_a_list_widens_every_float_column_in_it() {
    column(Type::Float32, &["0.7"]).check("0.7 IN (x, 1)", &[0]).check("0.7 IN (x, 1e0)", &[]);
}
