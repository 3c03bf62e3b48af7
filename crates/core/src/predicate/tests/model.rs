//! Random tables and conditions, with each row's truth worked out in the plainest way.

use std::cmp::Ordering;

use fastrand::Rng;

use super::{MONEY, TestTable, value};
use crate::{Type, Value};

pub(super) type Truth = Option<bool>;

/// Columns come in pairs of one type, so that they can be compared with each other.
pub(super) fn random_table(random: &mut Rng, rows: usize) -> TestTable {
    let types = [Type::Int8, Type::Int64, Type::Float64, MONEY, Type::Varchar, Type::Boolean, Type::Date];
    types.iter().flat_map(|ty| [ty, ty]).enumerate().fold(TestTable::default(), |table, (index, ty)| {
        // Runs of one value give small groups of rows tight facts.
        let mut last = Value::Null;
        let values = (0..rows).map(|_| {
            if random.u8(0..3) == 0 {
                last = random_value(random, ty).1;
            }
            last.clone()
        });
        table.with_values(&format!("c{index}"), ty.clone(), values.collect())
    })
}

fn random_text(random: &mut Rng, pieces: &[&str]) -> String {
    (0..random.usize(0..5)).map(|_| *random.choice(pieces).unwrap()).collect()
}

/// A literal and its value.
fn random_value(random: &mut Rng, ty: &Type) -> (String, Value) {
    if random.u8(0..12) == 0 {
        return ("NULL".into(), Value::Null);
    }
    let (small, rare) = (random.i64(-12..12), random.u8(0..6) == 0);
    let text = match ty {
        Type::Int8 if rare => random.choice(["-128", "127"]).unwrap().into(),
        Type::Int64 if rare => random.choice([i64::MIN, i64::MAX]).unwrap().to_string(),
        Type::Int64 => (small << 40).to_string(),
        Type::Float64 if rare => random.choice(["NaN", "inf", "-inf", "-0.0"]).unwrap().into(),
        Type::Varchar => random_text(random, &["a", "b", "é", "%", "abababa"]),
        Type::Boolean => random.bool().to_string(),
        Type::Date if rare => random.choice(["infinity", "-infinity"]).unwrap().into(),
        Type::Date => format!("2024-02-{:02}", small + 13),
        _ => small.to_string(),
    };
    let bare = matches!(ty, Type::Int8 | Type::Int64 | Type::Decimal { .. } | Type::Boolean);
    (if bare { text.clone() } else { format!("'{text}'") }, value(&text, ty))
}

pub(super) struct Condition {
    pub(super) sql: String,
    pub(super) truths: Vec<Truth>,
}

impl Condition {
    fn wrap(self, before: &str, after: &str, function: impl Fn(Truth) -> Truth) -> Self {
        Self { sql: format!("{before}({}){after}", self.sql), truths: self.truths.into_iter().map(function).collect() }
    }

    fn join(self, word: &str, other: Self) -> Self {
        let truths = self.truths.iter().zip(other.truths).map(|(left, right)| join(word == "OR", [*left, right]));
        Self { sql: format!("({}) {word} ({})", self.sql, other.sql), truths: truths.collect() }
    }
}

fn join(decisive: bool, truths: impl IntoIterator<Item = Truth>) -> Truth {
    let truths: Vec<Truth> = truths.into_iter().collect();
    if truths.contains(&Some(decisive)) { Some(decisive) } else { (!truths.contains(&None)).then_some(!decisive) }
}

pub(super) fn random_condition(random: &mut Rng, table: &TestTable, depth: u8) -> Condition {
    let column = random.usize(0..table.values.len());
    nested(random, table, column, depth, true)
}

/// Tests favour one column, so that they are often merged.
fn nested(random: &mut Rng, table: &TestTable, favourite: usize, depth: u8, may_test_null: bool) -> Condition {
    let choice = if depth == 0 { u8::MAX } else { random.u8(0..14) };
    let mut inner = |may_test_null| nested(random, table, favourite, depth - 1, may_test_null);
    match choice {
        0..=2 => inner(may_test_null).join("AND", inner(may_test_null)),
        3..=5 => inner(may_test_null).join("OR", inner(may_test_null)),
        6 | 7 => inner(may_test_null).wrap("NOT ", "", |truth| truth.map(|truth| !truth)),
        8 => inner(may_test_null).wrap("", " IS NOT TRUE", |truth| Some(truth != Some(true))),
        9 => inner(may_test_null).wrap("", " = FALSE", |truth| truth.map(|truth| !truth)),
        10 if may_test_null => inner(false).wrap("", " IS NULL", |truth| Some(truth.is_none())),
        11 => {
            let columns = [favourite, (favourite + 3) % table.values.len()];
            let mut tuple = || {
                let [left, right] = columns.map(|column| equality(random, table, column));
                left.join("AND", right)
            };
            (0..24).fold(tuple(), |all, _| all.join("OR", tuple()))
        }
        _ => {
            let column = if random.bool() { favourite } else { random.usize(0..table.values.len()) };
            test(random, table, column)
        }
    }
}

fn each(table: &TestTable, column: usize, sql: String, truth: impl Fn(&Value) -> Truth) -> Condition {
    Condition { sql: format!("c{column} {sql}"), truths: table.values[column].iter().map(truth).collect() }
}

fn same(left: &Value, right: &Value) -> bool {
    left.compare(right).map_or(left.is_null() && right.is_null(), Ordering::is_eq)
}

fn equality(random: &mut Rng, table: &TestTable, column: usize) -> Condition {
    let (sql, constant) = random_value(random, &table.schema.fields[column].ty);
    each(table, column, format!("IS NOT DISTINCT FROM {sql}"), |value| Some(same(value, &constant)))
}

fn test(random: &mut Rng, table: &TestTable, column: usize) -> Condition {
    let ty = &table.schema.fields[column].ty;
    let operator = random.choice(["=", "<>", "<", "<=", ">", ">="]).unwrap();
    let compare = |left: &Value, right: &Value| {
        left.compare(right).map(|order| {
            operator.contains(if order.is_lt() {
                '<'
            } else if order.is_eq() {
                '='
            } else {
                '>'
            })
        })
    };
    let with_neighbour = |sql: &str, truth: &dyn Fn(&Value, &Value) -> Truth| Condition {
        sql: format!("c{column} {sql} c{}", column ^ 1),
        truths: table.values[column].iter().zip(&table.values[column ^ 1]).map(|(l, r)| truth(l, r)).collect(),
    };
    let (sql, constant) = random_value(random, ty);
    match random.u8(0..10) {
        0..=3 if *ty == Type::Varchar => {
            let pattern = random_text(random, &["a", "ba", "é", "%", "%", "%", "_", "!%"]);
            each(table, column, format!("LIKE '{pattern}' ESCAPE '!'"), |value| {
                let Value::Bytes(text) = value else { return None };
                Some(like(&pattern, str::from_utf8(text).unwrap()))
            })
        }
        0 => equality(random, table, column),
        1 => each(table, column, "IS NULL".into(), |value| Some(value.is_null())),
        2 => with_neighbour("IS DISTINCT FROM", &|left, right| Some(!same(left, right))),
        4 => with_neighbour(operator, &compare),
        5 => {
            let (high_sql, high) = random_value(random, ty);
            each(table, column, format!("BETWEEN {sql} AND {high_sql}"), |value| {
                join(false, [value.compare(&constant).map(Ordering::is_ge), value.compare(&high).map(Ordering::is_le)])
            })
        }
        6 | 7 => {
            let (list, values): (Vec<String>, Vec<Value>) =
                (0..random.usize(1..16)).map(|_| random_value(random, ty)).unzip();
            each(table, column, format!("IN ({})", list.join(", ")), |value| {
                join(true, values.iter().map(|item| value.compare(item).map(Ordering::is_eq)))
            })
        }
        _ => each(table, column, format!("{operator} {sql}"), |value| compare(value, &constant)),
    }
}

fn like(pattern: &str, text: &str) -> bool {
    let (mut symbols, mut letters) = (pattern.chars(), text.chars());
    match symbols.next() {
        None => text.is_empty(),
        Some('%') => like(symbols.as_str(), text) || (letters.next().is_some() && like(pattern, letters.as_str())),
        Some('_') => letters.next().is_some() && like(symbols.as_str(), letters.as_str()),
        Some('!') => letters.next() == symbols.next() && like(symbols.as_str(), letters.as_str()),
        symbol => letters.next() == symbol && like(symbols.as_str(), letters.as_str()),
    }
}
