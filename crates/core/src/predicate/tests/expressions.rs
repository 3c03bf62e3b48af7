//! What the comparison with DuckDB in `tests/python` cannot see: which rows may fail, pruning, and the public types.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, StringArray};

use super::{LAYOUTS, MONEY, TIMESTAMP, TIMESTAMPTZ, TestTable, column, sent_elsewhere};
use crate::predicate::function::FUNCTIONS;
use crate::predicate::{Assignment, BoundPredicate, Clock, Columns, Expression, KeySetBuilder, Predicate, Verdict};
use crate::{ColumnDefault, ErrorKind, Field, FieldId, Result, Type, Value, Zone};

fn clock() -> Clock {
    Clock { now: "2024-03-31T22:30:00Z".parse().unwrap(), zone: Zone::UTC }
}

fn zips() -> TestTable {
    column(Type::Varchar, &["7", "n/a", "2000", "NULL"]).with("y", Type::Int32, &["1", "0", "2147483647", "1"])
}

impl TestTable {
    #[track_caller]
    fn fails(&self, sql: &str, message: &str) -> &Self {
        for layout in 0..LAYOUTS {
            let error = self.bind(sql).unwrap().evaluate(&self.columns(layout)).expect_err(sql);
            assert!(error.to_string().contains(message), "{sql}: {error}");
        }
        self
    }

    /// What the facts of all rows prove: None if they must be scanned.
    #[track_caller]
    fn proves(&self, sql: &str, expected: Option<bool>) -> &Self {
        let bound = self.bind(sql).unwrap();
        let proved = match bound.verdict(&self.facts(0..self.rows())) {
            Verdict::Skip => Some(false),
            Verdict::All => Some(true),
            Verdict::Scan(_) => None,
        };
        assert_eq!(proved, expected, "{sql}");
        if let Some(all) = proved {
            assert_eq!(self.matches_of(&bound).len(), if all { self.rows() } else { 0 }, "{sql}");
        }
        self
    }

    fn assign(&self, sql: &str) -> Result<Vec<String>> {
        let value = Assignment::parse(sql)?.bind(&"t".parse()?, &self.schema, clock())?.value;
        let array = value.evaluate(&self.columns(0))?;
        assert_eq!(*array.data_type(), value.ty().to_arrow()?);
        (0..self.rows()).map(|row| Value::from_array(&array, row)?.to_text(value.ty())).collect()
    }
}

#[test]
fn the_docs_list_exactly_the_functions_of_the_table() {
    let docs = include_str!("../../../../../docs/predicates.md");
    let (_, section) = docs.split_once("## Functions").unwrap();
    let rows = section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let documented: BTreeSet<&str> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
    let names = FUNCTIONS.iter().flat_map(|function| function.names).copied();
    assert_eq!(documented, names.filter(|name| name.starts_with(char::is_alphabetic)).collect());
}

#[test]
fn a_row_fails_only_if_nothing_else_decides_it() {
    zips()
        .fails("x::INT > 5", "'n/a'")
        .fails("y + 1 > 0", "2147483647 + 1")
        .fails("y = 0 AND x::INT > 5", "'n/a'")
        .fails("y = 1 OR x::INT > 5", "'n/a'")
        .check("x::INT > 5 AND x <> 'n/a'", &[0, 2])
        .check("x::INT > 1000 OR y = 0", &[1, 2])
        .check("NOT (x::INT > 1000 OR y = 0)", &[0])
        .check("x::INT < 1000 AND y + 1 > 1", &[0]);
}

#[test]
fn only_the_branch_that_a_row_takes_can_fail() {
    zips()
        .check("CASE WHEN y = 0 THEN -1 ELSE x::INT END < 1000", &[0, 1])
        .check("CASE WHEN y < 0 THEN 'oops'::INT + 1 // 0 ELSE y END = 1", &[0, 3])
        .check("CASE WHEN y = 0 THEN FALSE WHEN x::INT > 7 THEN TRUE END", &[2])
        .check("coalesce(y, x::INT) = 0", &[1])
        .check("TRY_CAST(x AS INT) IS NULL", &[1, 3])
        .fails("CASE WHEN y = 0 THEN 'oops'::INT ELSE y END = 1", "'oops'")
        .fails("TRY_CAST(y + 1 AS BIGINT) > 0", "2147483647 + 1");
}

#[test]
fn try_cast_is_never_null_for_text_that_duckdb_reads() {
    for (text, ty) in [("0x10", "INT"), ("1_000", "INT"), ("2024-01-01 10:00:00+02", "TIMESTAMP"), ("[NaN]", "JSON")] {
        column(Type::Varchar, &[text]).fails(&format!("TRY_CAST(x AS {ty}) IS NULL"), text);
    }
}

#[test]
fn a_dictionary_entry_that_no_row_uses_cannot_fail() {
    let entries = Arc::new(StringArray::from(vec!["7", "n/a"]));
    let array: ArrayRef = Arc::new(DictionaryArray::new(Int32Array::from(vec![Some(0), None, Some(0)]), entries));
    let bound = zips().bind("coalesce(x::INT, 9) = 9").unwrap();
    let matches = bound.evaluate(&Columns::new(3, vec![(FieldId(0), array)])).unwrap();
    assert_eq!(Vec::from_iter(matches.set_indices()), [1]);
}

#[test]
fn a_function_of_one_column_is_a_test_of_that_column() {
    let bound = zips().bind("lower(x) LIKE 'a%' OR length(x) > 3").unwrap();
    assert!(matches!(bound.structure(), crate::predicate::Structure::Column(FieldId(0))));
}

#[test]
fn monotonic_functions_prune_as_their_column_does() {
    column(TIMESTAMP, &["2024-03-10 08:00:00", "2024-03-20 09:00:00"])
        .with("ms", Type::Int64, &["1000", "5000"])
        .with("other", TIMESTAMP, &["NULL", "2024-05-01"])
        .proves("date(x) = '2024-03-21'", Some(false))
        .proves("date_trunc('month', x) = '2024-03-01'", Some(true))
        .proves("date_trunc('day', x) = '2024-03-15'", None)
        .proves("x + INTERVAL 10 DAY < '2024-03-30 09:00:01'", Some(true))
        .proves("x + INTERVAL 10 DAY < '2024-03-30 09:00:00'", None)
        .proves("x - INTERVAL 1 YEAR > '2023-04-01'", Some(false))
        .proves("date_diff('day', x, DATE '2024-03-21') BETWEEN 1 AND 11", Some(true))
        .proves("epoch(x) < 0", Some(false))
        .proves("to_timestamp(ms / 1000) <= TIMESTAMPTZ '1970-01-01 00:00:05+00'", Some(true))
        .proves("epoch_ms(ms) > '1970-01-01 00:00:05'", Some(false))
        .proves("10 - ms > -990", Some(false))
        .proves("coalesce(other, x) > '2024-03-01'", Some(true))
        .proves("ms % 2 = 1 AND x > '2025-01-01'", Some(false))
        .proves("ms % 4000 = 1000", None)
        .proves("1000 / (ms - 2000) > 5", None)
        .proves("day(x) = 5", None);
}

#[test]
fn any_function_of_a_single_value_is_decided() {
    column(Type::Varchar, &["EU", "EU"]).proves("lower(x) = 'eu'", Some(true)).proves("md5(x) = 'a'", Some(false));
    column(Type::Varchar, &["EU", "NULL"]).proves("lower(x) = 'eu'", None).proves("concat(x) IS NULL", Some(false));
    column(Type::Float64, &["0", "-0"]).proves("x::VARCHAR = '0.0'", None);
}

#[test]
fn pruning_allows_for_the_ends_of_months_and_for_changes_of_the_clocks() {
    column(TIMESTAMP, &["2023-01-29 23:00:00", "2023-01-30 01:00:00", "2023-01-31 23:00:00"])
        .check("x + INTERVAL 1 MONTH < '2023-02-28 12:00:00'", &[1])
        .proves("x + INTERVAL 1 MONTH < '2023-02-28 12:00:00'", None);
    column(TIMESTAMPTZ, &["2023-10-29 00:40:00+00", "2023-10-29 01:10:00+00", "2023-10-29 01:50:00+00"])
        .in_zone("Europe/Zurich")
        .check("x::TIMESTAMP < '2023-10-29 02:20:00'", &[1])
        .proves("x::TIMESTAMP < '2023-10-29 02:20:00'", None);
}

#[test]
fn an_expression_survives_the_trip_to_another_process() {
    let table = zips();
    let sql =
        "regexp_matches(x, '^\\d+$') AND CASE WHEN y > 0 THEN x::DECIMAL(6,1) * 1.5 END > 20 AND now() > '2024-01-01'";
    assert_eq!(table.matches_of(&sent_elsewhere(&table.bind(sql).unwrap())), [2]);
}

#[test]
fn keys_may_be_compared_with_an_expression() {
    let table = column(Type::Varchar, &["Ann", "BOB", "NULL"]);
    let lower = Expression::parse("lower(x)").unwrap().bind(&"t".parse().unwrap(), &table.schema, clock()).unwrap();
    let mut keys = KeySetBuilder::of_expressions(vec![lower], Zone::UTC).unwrap();
    keys.push(&[Arc::new(StringArray::from(vec!["bob", "Ann"]))]).unwrap();
    let bound = sent_elsewhere(&BoundPredicate::keys(Arc::new(keys.finish().unwrap())));
    assert_eq!((table.matches_of(&bound), bound.key_sets()[0].fields()), (vec![1], vec![FieldId(0)]));
}

#[test]
fn an_assignment_takes_the_columns_type_and_never_rounds_unasked() {
    let tags = Type::List(Box::new(Field::new(FieldId(9), "item", Type::Int64)));
    let table =
        column(MONEY, &["4.99", "NULL"]).with("n", Type::Int8, &["100", "1"]).with("tags", tags, &["[1]", "NULL"]);
    assert_eq!(table.assign("x = x * 2 + n").unwrap(), ["109.98", "NULL"]);
    assert_eq!(table.assign("x = n / 8 * 2").unwrap(), ["25.00", "0.25"]);
    assert_eq!(table.assign("x = round(x * 1.1, 2)").unwrap(), ["5.49", "NULL"]);
    assert_eq!(table.assign("\"N\" = x::INT").unwrap(), ["5", "NULL"]);
    assert_eq!(table.assign("n = '7'").unwrap(), ["7", "7"]);
    assert_eq!(table.assign("n = DEFAULT").unwrap(), ["NULL", "NULL"]);
    assert_eq!(table.assign("tags = tags || [n]").unwrap(), ["[1, 100]", "NULL"]);
    assert_eq!(table.assign("tags = []").unwrap(), ["[]", "[]"]);
    for (sql, message) in [
        ("x = x * 1.1", "cannot hold 5.489 exactly"),
        ("n = n / 3", "exactly"),
        ("n = n::INT * 2", "200 does not fit"),
        ("n = '5.4'", "column \"n\""),
        ("n + 1", "not an assignment"),
        ("nn = 1", "did you mean"),
        ("n = (SELECT max(n) FROM t)", "a subquery"),
    ] {
        let error = table.assign(sql).unwrap_err();
        assert!(error.to_string().contains(message), "{sql}: {error}");
    }
}

#[test]
fn a_default_is_computed_for_each_row() {
    let default = |ty: Type, sql: &str| {
        let field = Field { write_default: ColumnDefault::Expression(sql.into()), ..Field::new(FieldId(0), "x", ty) };
        let array = field.bind_default(clock())?.evaluate(&Columns::new(2, Vec::new()))?;
        [0, 1].map(|row| Value::from_array(&array, row)?.to_text(&field.ty)).into_iter().collect::<Result<Vec<_>>>()
    };
    assert_eq!(default(Type::Date, "now()").unwrap(), ["2024-03-31"; 2]);
    let stored = "(current_date + to_days(CAST(trunc(CAST(30 AS DOUBLE)) AS INTEGER)))";
    assert_eq!(default(TIMESTAMP, stored).unwrap(), ["2024-04-30 00:00:00"; 2]);
    let ids = default(Type::Varchar, "'u-' || uuid()").unwrap();
    assert!(ids[0] != ids[1] && ids[0].len() == 38, "{ids:?}");
    assert_eq!(default(Type::Int64, "nextval('s')").unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_history_shows_no_text_however_it_is_made() {
    let table = column(Type::Varchar, &[]).with("n", Type::Int32, &[]).with("ts", TIMESTAMP, &[]);
    for (sql, masked) in [
        ("x ILIKE 'ann%'", "lower(x) LIKE <text>"),
        ("x = 555 || 1234", "x = (<text> || <text>)"),
        ("x = concat(n, 1234)", "x = concat(n, <text>)"),
        ("x = coalesce(n, 1234)::VARCHAR", "x = CAST(coalesce(n, <text>) AS VARCHAR)"),
        ("n IN (SELECT max(n) FROM u GROUP BY x || 'a')", "n IN (SELECT max(n) FROM u GROUP BY x || <text>)"),
        ("TRY_CAST(x AS INT) IS DISTINCT FROM '4111'", "TRY_CAST(x AS INTEGER) IS DISTINCT FROM <text>"),
        ("x::INT - 4111 IN (0, 1) AND n = 5", "(CAST(x AS INTEGER) - <text>) IN (<text>, <text>) AND n = 5"),
        ("nullif(x::DATE, DATE '1990-01-02') IS NULL", "nullif(CAST(x AS DATE), <text>) IS NULL"),
        ("ts < current_date - 90", "ts < current_date - 90"),
        ("x = chr(65)", "x = chr(<text>)"),
        ("x->>'ssn' = '123'", "(x ->> <text>) = <text>"),
        ("(n, x) IN ((1, 'ann'))", "(n, x) IN ((1, <text>))"),
        ("CASE x WHEN 'ann' THEN TRUE END", "CASE x WHEN <text> THEN TRUE ELSE NULL END"),
        ("n IN (SELECT id FROM u WHERE n = '1234')", "n IN (SELECT id FROM u WHERE n = <text>)"),
        (
            "date_trunc('month', ts) = '2024-03-01' AND n % 2 = 0",
            "date_trunc('month', ts) = '2024-03-01' AND n % 2 = 0",
        ),
    ] {
        assert_eq!(Predicate::parse(sql).unwrap().masked(&table.schema), masked);
        assert!(crate::predicate::RecordedCondition::parse(masked).is_some(), "{masked}");
    }
    for (sql, masked) in [("x = 1234", "x = <text>"), ("x = x || 'a'", "x = x || <text>"), ("n = n + 1", "n = n + 1")] {
        assert_eq!(Assignment::parse(sql).unwrap().masked(&table.schema), masked);
    }
}
