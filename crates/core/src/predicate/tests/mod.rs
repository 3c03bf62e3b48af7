//! Helpers that let a test be a claim and a few values.

mod builder;
mod expressions;
mod fuzz;
mod keys;
mod layers;
mod limits;
mod model;
mod property;
mod recorded;
mod refusals;
mod statistics;
mod times;
mod values;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, Int64Array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Decimal128Type, TimeUnit};

use super::{BoundPredicate, Clock, Columns, Predicate, Verdict};
use crate::value::to_array;
use crate::{ColumnFacts, Facts, Field, FieldId, Result, Schema, Type, Value, Zone};

const TIMESTAMP: Type = Type::Timestamp(TimeUnit::Microsecond);
const TIMESTAMP_NS: Type = Type::Timestamp(TimeUnit::Nanosecond);
const TIMESTAMPTZ: Type = Type::TimestampTz(TimeUnit::Microsecond);
const MONEY: Type = Type::Decimal { precision: 6, scale: 2 };

fn value(text: &str, ty: &Type) -> Value {
    if text == "NULL" { Value::Null } else { Value::parse(text, ty, Zone::UTC).unwrap() }
}

fn sent_elsewhere(predicate: &BoundPredicate) -> BoundPredicate {
    postcard::from_bytes(&postcard::to_stdvec(predicate).unwrap()).unwrap()
}

/// The table `main.t`, at half past ten at night, UTC, on 31 March 2024.
#[derive(Clone, Default)]
struct TestTable {
    schema: Schema,
    values: Vec<Vec<Value>>,
    zone: Zone,
}

impl TestTable {
    fn with(self, name: &str, ty: Type, texts: &[&str]) -> Self {
        let values = texts.iter().map(|text| value(text, &ty)).collect();
        self.with_values(name, ty, values)
    }

    fn with_values(mut self, name: &str, ty: Type, values: Vec<Value>) -> Self {
        self.schema.fields.push(Field::new(FieldId(self.values.len().try_into().unwrap()), name, ty));
        self.values.push(values);
        self
    }

    fn in_zone(self, zone: &str) -> Self {
        Self { zone: zone.parse().unwrap(), ..self }
    }

    fn rows(&self) -> usize {
        self.values[0].len()
    }

    fn bind_predicate(&self, predicate: &Predicate) -> Result<BoundPredicate> {
        let clock = Clock { now: "2024-03-31T22:30:00Z".parse().unwrap(), zone: self.zone };
        predicate.bind(&"main.t".parse()?, &self.schema, clock)
    }

    fn bind(&self, sql: &str) -> Result<BoundPredicate> {
        self.bind_predicate(&Predicate::parse(sql)?)
    }

    fn columns(&self, layout: usize) -> Columns {
        let arrays = self.schema.fields.iter().zip(&self.values);
        let arrays = arrays.map(|(field, values)| (field.id, in_layout(to_array(values, &field.ty).unwrap(), layout)));
        Columns::new(self.rows(), arrays.collect())
    }

    /// The tightest facts about these rows.
    fn facts(&self, rows: std::ops::Range<usize>) -> Facts {
        let mut facts = Facts::default();
        for (field, values) in self.schema.fields.iter().zip(&self.values) {
            facts.learn(field.id, facts_of(&values[rows.clone()]));
        }
        facts
    }

    /// The rows that match. Every layout must agree on them, and so must the verdict on each row alone.
    #[track_caller]
    fn matches_of(&self, bound: &BoundPredicate) -> Vec<usize> {
        let matches = bound.evaluate(&self.columns(0)).unwrap();
        for layout in 1..LAYOUTS {
            assert_eq!(bound.evaluate(&self.columns(layout)).unwrap(), matches, "layout {layout}");
        }
        for row in 0..self.rows() {
            match bound.verdict(&self.facts(row..row + 1)) {
                Verdict::Skip => assert!(!matches.value(row), "row {row} was skipped"),
                Verdict::All => assert!(matches.value(row), "row {row} was proved"),
                Verdict::Scan(_) => {}
            }
        }
        matches.set_indices().collect()
    }

    #[track_caller]
    fn check(&self, sql: &str, rows: &[usize]) -> &Self {
        assert_eq!(self.matches_of(&self.bind(sql).unwrap()), rows, "{sql}");
        self
    }
}

/// A table with the one column `x`.
fn column(ty: Type, texts: &[&str]) -> TestTable {
    TestTable::default().with("x", ty, texts)
}

#[track_caller]
fn assert_true_in(zone: &str, sql: &str) {
    column(Type::Int32, &["0"]).in_zone(zone).check(sql, &[0]);
}

fn facts_of(values: &[Value]) -> ColumnFacts {
    let ordinary = || values.iter().filter(|value| value.is_ordinary());
    let order = |left: &&Value, right: &&Value| left.compare(right).unwrap();
    ColumnFacts {
        min: ordinary().min_by(order).cloned(),
        max: ordinary().max_by(order).cloned(),
        may_have_value: values.iter().any(|value| !value.is_null() && !value.is_nan()),
        may_have_null: values.iter().any(Value::is_null),
        may_have_nan: values.iter().any(Value::is_nan),
        bucket: None,
    }
}

const LAYOUTS: usize = 6;

/// The same values in one of the layouts that [`Columns`] allows.
fn in_layout(array: ArrayRef, layout: usize) -> ArrayRef {
    let rows = array.len();
    let to = |data_type| cast(&array, &data_type).unwrap();
    match (layout, array.data_type()) {
        (1, _) => concat(&[&array, &array, &array]).unwrap().slice(rows, rows),
        (2, _) => {
            let keys: Int32Array = (0..rows).map(|row| array.is_valid(row).then(|| row.try_into().unwrap())).collect();
            Arc::new(DictionaryArray::new(keys, array))
        }
        (3, DataType::Utf8) => to(DataType::Binary),
        (3, DataType::Date32) => to(DataType::Int32),
        (3, DataType::Timestamp(..) | DataType::Time64(_)) => to(DataType::Int64),
        (3, DataType::Int64) => match to(DataType::Int32) {
            narrow if narrow.null_count() == array.null_count() => narrow,
            _ => array,
        },
        (3, DataType::Decimal128(..=18, _)) => {
            let digits = array.as_primitive::<Decimal128Type>().iter();
            Arc::new(digits.map(|digits| digits.map(|digits| i64::try_from(digits).unwrap())).collect::<Int64Array>())
        }
        (4, DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_)) => {
            cast(&to(DataType::Binary), &DataType::BinaryView).unwrap()
        }
        (5, DataType::Utf8) => to(DataType::LargeUtf8),
        _ => array,
    }
}
