use std::ops::Range;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::model::{random_condition, random_table};
use super::{LAYOUTS, TestTable, column, facts_of, sent_elsewhere};
use crate::partition::{Bucket, BucketScheme};
use crate::predicate::{BoundPredicate, Columns, Predicate, Verdict};
use crate::{BucketFact, Facts, Type};

const ROWS: usize = 150;

/// True facts, with parts forgotten at random and a bucket where the rows share one.
fn random_facts(random: &mut Rng, table: &TestTable, rows: &Range<usize>) -> Facts {
    let mut all = Facts::default();
    for (field, values) in table.schema.fields.iter().zip(&table.values) {
        let values = &values[rows.clone()];
        let mut facts = facts_of(values);
        let function = Bucket { count: 3, scheme: BucketScheme::DuckLake };
        let mut indexes =
            values.iter().filter(|value| !value.is_null()).map(|value| function.index(value, &field.ty).unwrap());
        facts.bucket = indexes
            .next()
            .filter(|first| indexes.all(|index| index == *first))
            .map(|index| BucketFact { function, index });
        match random.u8(0..10) {
            0 => facts.min = None,
            1 => facts.max = None,
            2 => (facts.min, facts.max) = (None, None),
            3 => facts.may_have_null = true,
            4 => facts.may_have_nan = true,
            5 => facts.may_have_value = true,
            _ => {}
        }
        all.learn(field.id, facts);
    }
    all
}

fn evaluate(bound: &BoundPredicate, columns: &Columns) -> Vec<bool> {
    bound.evaluate(columns).unwrap().iter().collect()
}

#[test]
fn rows_verdicts_and_residuals_agree_with_a_naive_model() {
    let mut seen = [0; 3];
    for seed in 0..10 {
        let random = &mut Rng::with_seed(seed);
        let table = random_table(random, ROWS);
        let layouts: Vec<Columns> = (0..LAYOUTS).map(|layout| table.columns(layout)).collect();
        let groups: Vec<(Range<usize>, Facts)> = (0..12)
            .map(|_| {
                let start = random.usize(0..ROWS - 6);
                let rows = start..start + random.usize(1..6);
                (rows.clone(), random_facts(random, &table, &rows))
            })
            .collect();
        for depth in (0..4).cycle().take(120) {
            let condition = random_condition(random, &table, depth);
            let context = format!("seed {seed}: {}", condition.sql);
            let expected: Vec<bool> = condition.truths.iter().map(|truth| *truth == Some(true)).collect();
            let bound = table.bind(&condition.sql).expect(&context);
            layouts.iter().for_each(|columns| assert_eq!(evaluate(&bound, columns), expected, "{context}"));

            let copy = sent_elsewhere(&bound);
            assert_eq!(
                (evaluate(&copy, &layouts[0]), copy.uses_zone()),
                (expected.clone(), bound.uses_zone()),
                "{context}"
            );

            let rewritten = Predicate::parse(&condition.sql).unwrap().and(Predicate::always()).to_string();
            assert_eq!(evaluate(&table.bind(&rewritten).expect(&context), &layouts[0]), expected, "{rewritten}");

            for (rows, facts) in &groups {
                let (kind, implied) = match bound.verdict(facts) {
                    Verdict::Skip => (0, vec![false; ROWS]),
                    Verdict::All => (1, vec![true; ROWS]),
                    Verdict::Scan(residual) => (2, evaluate(&residual, &layouts[0])),
                };
                seen[kind] += 1;
                assert_eq!(implied[rows.clone()], expected[rows.clone()], "{context} on {facts:?}");
            }
        }
    }
    assert!(seen.iter().all(|count| *count > 1_000), "too few of some verdict: {seen:?}");
}

/// Conditions on a DOUBLE, which has the most ways to be neither below nor above a bound.
fn conditions() -> impl Strategy<Value = String> {
    let constant =
        || select(&FLOATS[..]).prop_map(|text| text.replace("NULL", "0")).prop_map(|text| format!("'{text}'"));
    let operator = select(&["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"][..]);
    let leaf = prop_oneof![
        (operator, constant()).prop_map(|(operator, constant)| format!("x {operator} {constant}")),
        vec(prop_oneof![constant(), Just("NULL".to_owned())], 1..4)
            .prop_map(|list| format!("x IN ({})", list.join(", "))),
        Just("x IS NULL".to_owned()),
    ];
    leaf.prop_recursive(3, 12, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|inner| format!("NOT ({inner})")),
            inner.clone().prop_map(|inner| format!("({inner}) IS NOT TRUE")),
            (inner.clone(), select(&["AND", "OR"][..]), inner).prop_map(|(a, word, b)| format!("({a}) {word} ({b})")),
        ]
    })
}

const FLOATS: [&str; 9] = ["0", "-0.0", "1", "1.5", "-1", "inf", "-inf", "nan", "NULL"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1_000, ..ProptestConfig::default() })]

    #[test]
    fn a_verdict_never_contradicts_its_rows(rows in vec(select(&FLOATS[..]), 1..5), condition in conditions()) {
        let table = column(Type::Float64, &rows);
        let bound = table.bind(&condition).unwrap();
        let implied = match bound.verdict(&table.facts(0..rows.len())) {
            Verdict::Skip => vec![false; rows.len()],
            Verdict::All => vec![true; rows.len()],
            Verdict::Scan(residual) => evaluate(&residual, &table.columns(0)),
        };
        prop_assert_eq!(implied, evaluate(&bound, &table.columns(0)));
    }
}
