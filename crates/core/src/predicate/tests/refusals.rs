use super::{MONEY, TIMESTAMP, column};
use crate::ErrorKind::{self, InvalidInput, Unsupported};
use crate::{Field, FieldId, Type};

#[track_caller]
fn assert_refused(kind: ErrorKind, cases: &[(&str, &str)]) {
    let table = column(Type::Int32, &[])
        .with("region", Type::Varchar, &[])
        .with("day", Type::Date, &[])
        .with("ts", TIMESTAMP, &[])
        .with("fee", MONEY, &[])
        .with("tags", Type::List(Box::new(Field::new(FieldId(99), "element", Type::Int32))), &[])
        .with("shape", Type::Opaque("geometry".into()), &[]);
    for (sql, message) in cases {
        let error = table.bind(sql).expect_err(sql);
        assert!(error.kind() == kind && error.to_string().contains(message), "{sql}: {error:?}");
    }
}

#[test]
fn malformed_text_is_refused() {
    assert_refused(
        InvalidInput,
        &[
            (" ", "it is empty"),
            ("WHERE x = 1", "leave out the word WHERE"),
            ("x = ", "ends where a column or a value"),
            ("x = 1 AND", "ends where"),
            ("x = 1 x = 2", "found x"),
            ("x = 1 LIMIT 5", "found LIMIT"),
            ("x = 1) OR (x = 2", "found )"),
            ("(x = 1", "\")\""),
            ("x = 1; DROP TABLE t", "nothing after"),
            ("region = 'a", "unterminated"),
            ("1 < x < 5", "chained"),
            ("x IN ()", "empty"),
            ("`x` = 1", "double quotes"),
            ("x = 1_000e5", "found _000e5"),
            ("region LIKE 'a!' ESCAPE '!'", "ends with its escape"),
        ],
    );
}

#[test]
fn a_comment_that_may_hide_part_of_the_condition_is_refused() {
    assert_refused(
        InvalidInput,
        &[
            ("x > 0 -- AND region = 'eu'", "may hide"),
            ("x > 5--3", "may hide"),
            ("x > 0 -- note\rAND region = 'eu'\n", "may hide"),
            ("x > 0 /* a /* b */ OR x < 0 -- */\n", "inside a comment"),
            ("x > 0 /* AND region = 'eu'", "comment"),
        ],
    );
}

#[test]
fn an_unknown_column_is_named_with_the_nearest() {
    assert_refused(
        InvalidInput,
        &[
            ("regoin = 'eu'", "did you mean \"region\""),
            ("t.regoin = 'eu'", "did you mean \"region\""),
            ("other.x = 1", "no column \"other\""),
            ("x.y = 1", "has no field"),
            ("TRUE OR nothing = 1", "no column \"nothing\""),
        ],
    );
}

#[test]
fn only_a_boolean_is_a_condition() {
    assert_refused(
        InvalidInput,
        &[
            ("x", "x is INTEGER, not a condition"),
            ("x = 1 OR 2", "2 is not a condition"),
            ("region = 'eu' OR 'us'", "'us' is not a condition"),
            ("NOT x", "not a condition"),
        ],
    );
}

#[test]
fn a_literal_that_the_column_cannot_hold_is_refused_and_not_rounded() {
    assert_refused(
        InvalidInput,
        &[
            ("x = 'abc'", "column \"x\""),
            ("x = '5.4'", "column \"x\""),
            ("fee = '4.994'", "column \"fee\""),
            ("day = '2020-01-01 10:00:00'", "column \"day\""),
            ("day = '2021-02-29'", "column \"day\""),
            ("ts = '2020-01-01 10:00:00+01'", "column \"ts\""),
            ("region = 7", "single quotes"),
            ("day < 2020-01-01", "DATE cannot be compared with 2018"),
            ("region->'a' <> 'bot'", "write ->>"),
            ("x = TRUE", "cannot be compared"),
            ("x = region", "cannot be compared"),
            ("x LIKE '5%'", "LIKE needs text"),
            ("x = 300::TINYINT", "does not fit"),
            ("x < 1 / 0", "no exact result"),
            ("day < today() - INTERVAL 1.5 DAY", "no exact result"),
            ("ts < now() - INTERVAL '1.5' HOUR", "no exact result"),
            ("ts < now() - INTERVAL (0.5 + 1) MINUTE", "no exact result"),
            ("day <= '2020-01-01 24:00:00'", "time of day"),
            ("fee = 1.005e0::DECIMAL(6,2)", "does not fit"),
            ("x > -1::UINTEGER", "cannot take a sign"),
            ("'5' IN ('05', x)", "cast it"),
            ("fee = 0.1000000000000000000000000000000000000000001", "38 digits"),
        ],
    );
}

#[test]
fn what_needs_a_query_engine_is_refused_by_name() {
    assert_refused(
        Unsupported,
        &[
            ("lowr(region) = 'eu'", "did you mean lower()"),
            ("region.soundex() = 'eu'", "the function soundex()"),
            ("hash(x) = 1", "`lakecull sql`"),
            ("x IN (SELECT 1)", "`lakecull sql`"),
            ("NOT EXISTS (SELECT 1)", "`lakecull sql`"),
            ("x > (SELECT x FROM t)", "`lakecull sql`"),
            ("x IN (SELECT x FROM t JOIN u USING (x))", "\"JOIN\""),
            ("x IN (SELECT x FROM t GROUP BY x)", "\"GROUP\""),
            ("x > ANY ([1])", "ANY"),
            ("region GLOB 'e*'", "GLOB"),
            ("uuid()::VARCHAR < region", "random"),
            ("(x, region) IS NULL", "a row of values"),
            ("tags = tags", "INTEGER[]"),
            ("tags[1:2] IS NULL", "slice"),
            ("day::INT = 1", "the cast"),
            ("shape IS NULL", "geometry"),
        ],
    );
}
