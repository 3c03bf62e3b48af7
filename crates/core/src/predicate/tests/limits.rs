use super::{TestTable, column, sent_elsewhere};
use crate::predicate::{Predicate, col};
use crate::{ErrorKind, Type};

fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

fn table() -> TestTable {
    column(Type::Int64, &["0", "1", "19998", "1999998", "NULL"]).with("y", Type::Int64, &["0", "1", "7", "0", "0"])
}

fn joined(count: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| term(2 * index)).collect::<Vec<_>>().join(separator)
}

#[track_caller]
fn assert_refused(sql: &str, message: &str) {
    let error = table().bind(sql).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(message), "{error}");
}

#[test]
fn a_list_of_a_million_values_works() {
    on_a_small_stack(|| {
        table().check(&format!("x IN ({})", joined(1_000_000, ",", |value| value.to_string())), &[0, 2, 3]);
    });
}

#[test]
fn ten_thousand_terms_work() {
    on_a_small_stack(|| {
        let bracketed = joined(10_000, ") OR ", |value| format!("x = {value}"));
        table()
            .check(&joined(10_000, " OR ", |value| format!("x = {value}")), &[0, 2])
            .check(&joined(10_000, " AND ", |value| format!("x <> {value}")), &[1, 3])
            .check(&joined(10_000, " OR ", |value| format!("(x = {value} AND y = 7)")), &[2])
            .check(&joined(10_000, " OR ", |value| format!("(x = {value} AND y < 7)")), &[0])
            .check(&format!("{}{bracketed})", "(".repeat(10_000)), &[0, 2]);
    });
}

#[test]
fn ten_thousand_built_terms_work_from_either_end() {
    on_a_small_stack(|| {
        let terms = || (0..10_000).map(|index| col("x").eq(2 * index));
        for predicate in [terms().reduce(Predicate::or).unwrap(), terms().reduce(|all, next| next.or(all)).unwrap()] {
            table().check(&predicate.to_string(), &[0, 2]);
        }
    });
}

/// Ways to nest, each as the text before and after the level within.
const NESTINGS: [(&str, &str, &str); 13] = [
    ("NOT ", "x = 1", ""),
    ("x > 5 OR (y < 9 AND (", "x = 1", "))"),
    ("(", "x = 1", ") IS TRUE"),
    ("- ", "1 = x", ""),
    ("", "x = 1", " + 0"),
    ("", "x = 1", "::INT"),
    ("x = 1 AND (", "x = 1", ")"),
    ("", "1 = x", " + y"),
    ("", "1 = x", " % 5::DECIMAL(4,1) * y"),
    ("CASE WHEN ", "x = 1", " THEN TRUE END"),
    ("CASE WHEN y = 0 THEN ", "x = 1", " END"),
    ("coalesce(", "x = 1", ", y = 1)"),
    ("x + 1 > 5 OR (y % 2 = 1 AND (", "x = 1", "))"),
];

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_past_it() {
    on_a_small_stack(|| {
        let casts = |depth: usize| format!("x = {}1{}", "CAST(".repeat(depth), " AS INT)".repeat(depth));
        let nested =
            NESTINGS.map(|(before, inner, after)| move |depth| before.repeat(depth) + inner + &after.repeat(depth));
        for sql in nested.iter().map(|nest| nest as &dyn Fn(usize) -> String).chain([&casts as _]) {
            let deepest = (1..300).take_while(|depth| Predicate::parse(&sql(*depth)).is_ok()).last().unwrap();
            assert!(deepest >= 60, "{}", sql(1));
            let predicate = Predicate::parse(&sql(deepest)).unwrap();
            table().matches_of(&sent_elsewhere(&table().bind_predicate(&predicate).unwrap()));
            assert!(!predicate.masked(&table().schema).is_empty());
            assert!(!predicate.clone().not().to_string().is_empty());
            assert_refused(&sql(100_000), "levels deep");
        }
    });
}

#[test]
fn every_other_way_to_nest_binds_or_is_refused() {
    on_a_small_stack(|| {
        let subquery = "x IN (SELECT x FROM t WHERE ";
        let ways = [("trim(", ")"), ("[", "]"), ("[1][", "]"), ("1 = ANY(", ")"), ("(1, ", ")"), (subquery, ")")];
        for (before, after) in ways.into_iter().chain([("extract(day FROM ", ")"), ("INTERVAL (", ") DAY")]) {
            let sql = |depth: usize| format!("({}x{})::VARCHAR IS NULL", before.repeat(depth), after.repeat(depth));
            let deepest = (1..300).take_while(|depth| Predicate::parse(&sql(*depth)).is_ok()).last().unwrap();
            if let Ok(bound) = table().bind(&sql(deepest)) {
                table().matches_of(&sent_elsewhere(&bound));
            }
            assert_refused(&sql(100_000), "levels deep");
        }
    });
}

#[test]
fn a_long_list_of_cast_values_works() {
    let list = joined(300_000, ",", |value| format!("'{value}'::INT"));
    table().check(&format!("x IN ({list})"), &[0, 2]);
}

#[test]
fn a_built_predicate_that_is_too_deep_is_refused_when_bound() {
    on_a_small_stack(|| {
        let deep = (0..100_000).fold(col("x").eq(1), |inner, _| inner.not().or(col("y").eq(1)));
        assert!(table().bind_predicate(&deep).unwrap_err().to_string().contains("levels deep"));
    });
}

#[test]
fn oversized_text_is_refused() {
    assert_refused(&" ".repeat((64 << 20) + 1), "64 MiB");
}

#[test]
fn short_text_cannot_ask_for_unbounded_memory() {
    assert_refused(&format!("'a' LIKE '{}'", "%a".repeat(300_000)), "LIKE patterns");
    assert_refused(&format!("'{}' IN ({})", "a".repeat(100_000), "x,".repeat(2_000)), "before IN");
    assert_refused(&format!("{}x{} = 1", "nullif(".repeat(100), ", y)".repeat(100)), "MiB");
    assert_refused(&format!("{}x = 1{}", "(".repeat(60), ")::INT = y".repeat(60)), "MiB");
    assert_refused("repeat('ab', 4000000000) = ''", "MiB");
}

#[test]
fn tokens_are_whole_wherever_a_window_ends() {
    let long = "é, (".repeat(20_000);
    let table = column(Type::Varchar, &[&long, "a, 'b' --\n", "c"]);
    table.check(&format!("x IN ('c', '{long}')"), &[0, 2]);
    let tail = "x = 'a, ''b'' --\n' /* , é */ OR 1.5e+3 <= 1_000 -- , \r\n";
    for padding in 16 * 1024 - tail.len()..=16 * 1024 {
        table.check(&(" ".repeat(padding) + tail), &[1]);
    }
}
