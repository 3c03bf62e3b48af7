//! DELETE removes exactly the rows that SELECT returns from a plain table in memory.

use std::sync::Arc;

use fastrand::Rng;
use lakecull::datafusion::datasource::MemTable;
use lakecull::datafusion::execution::SessionStateBuilder;
use lakecull::datafusion::prelude::SessionContext;

use crate::fixture::{Fixture, Format, config, query};

const ROWS: &str = "
    SELECT value AS id, value / 15 AS part,
           CASE WHEN value % 7 > 0 THEN value / 4 - 5 END::INT AS n,
           CASE value % 9 WHEN 0 THEN 'NaN' WHEN 1 THEN '-NaN' WHEN 2 THEN '-0.0' WHEN 3 THEN '0.0' WHEN 4 THEN NULL
                ELSE (value / 8.0)::VARCHAR END::DOUBLE AS d,
           (value / 4.0)::DECIMAL(6,2) AS fee,
           CASE value % 5 WHEN 0 THEN NULL WHEN 1 THEN 'a_b' WHEN 2 THEN 'Ab' ELSE 'a' || (value / 15)::VARCHAR END AS s,
           arrow_cast(CASE WHEN value <> 31 THEN (value - 20) * 36000000000 END, 'Timestamp(µs)') AS ts,
           named_struct('w', CASE WHEN value % 4 > 0 THEN value END) AS box,
           value % 3 = 0 AS flag
    FROM range(60)";

fn leaf(random: &mut Rng) -> String {
    let op = random.choice(["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]).unwrap();
    let not = random.choice(["", "NOT"]).unwrap();
    let (small, day) = (random.i32(-6..12), random.u32(1..18));
    let float = random.choice(["0.0", "-0.0", "NaN", "1.875", "5", "inf"]).unwrap();
    let date = random.choice([format!("1970-01-{day:02}"), format!("1969-12-{}", 22 + day / 2)]).unwrap();
    let leaves = [
        format!("(n {op} {small})"),
        format!("(n {op} {small}.5)"),
        format!("({small} {op} part)"),
        format!("(n::DOUBLE {op} {small}e0)"),
        format!("(n {op} part)"),
        format!("(n % 3 {op} 1)"),
        format!("(n {op} NULL)"),
        format!("n {not} IN ({small}, 2, 3, 7, {})", random.choice(["NULL", "9"]).unwrap()),
        format!("id {not} BETWEEN {small} AND {}", day * 3),
        format!("(d {op} '{float}'::DOUBLE)"),
        format!("d {not} IN ('{float}'::DOUBLE, 1, 2, 3, 4)"),
        format!("(fee {op} {day}.254)"),
        format!("(fee::DECIMAL(6,0) {op} {day})"),
        format!("(fee::DOUBLE {op} {day}.25)"),
        format!("(s {op} 'a{}')", day % 4),
        format!("(lower(s) {op} 'ab')"),
        format!("s {not} LIKE '{}'", random.choice(["a_", "a%", "a\\_%", "%b"]).unwrap()),
        format!("{} IS {not} NULL", random.choice(["n", "d", "s", "ts", "box.w"]).unwrap()),
        format!("(box.w {op} {})", day * 3),
        format!("(ts {op} TIMESTAMP '{date} 10:00:00')"),
        format!("(ts::DATE {op} DATE '{date}')"),
        format!("(year(ts) {op} {})", 1969 + day % 2),
        format!("ts::DATE {not} IN (DATE '{date}', DATE '1970-01-02')"),
        format!("(month(ts) {op} 12)"),
        format!("(date_trunc('week', ts) {op} TIMESTAMP '1970-01-05')"),
        format!("{not} flag"),
    ];
    random.choice(leaves).unwrap()
}

fn condition(random: &mut Rng, depth: u32) -> String {
    match random.u32(0..if depth == 0 { 1 } else { 7 }) {
        0 | 1 => leaf(random),
        2 => format!("NOT ({})", condition(random, depth - 1)),
        3 => format!("({}) IS {}", condition(random, depth - 1), random.choice(["TRUE", "FALSE", "NOT TRUE"]).unwrap()),
        4 => format!("({}) OR ({})", condition(random, depth - 1), condition(random, depth - 1)),
        _ => format!("({}) AND ({})", condition(random, depth - 1), condition(random, depth - 1)),
    }
}

async fn delete_equals_select(format: Format, optimised: bool, seed: u64) {
    let fixture = Fixture::new(format).await;
    let mut state = SessionStateBuilder::new().with_config(config()).with_default_features();
    if !optimised {
        state = state.with_optimizer_rules(Vec::new());
    }
    let context = SessionContext::new_with_state(state.build());
    fixture.lake.register(&context, "lake").await.unwrap();
    fixture.create("t", ROWS, "part").await;

    let plain = SessionContext::new_with_state(
        SessionStateBuilder::new_from_existing(context.state())
            .with_optimizer_rules(Vec::new())
            .with_config(config())
            .with_catalog_list(Arc::new(lakecull::datafusion::catalog::MemoryCatalogProviderList::new()))
            .build(),
    );
    let rows = fixture.context.sql(ROWS).await.unwrap().collect().await.unwrap();
    plain.register_table("t", Arc::new(MemTable::try_new(rows[0].schema(), vec![rows]).unwrap())).unwrap();

    let ids = async |context: &SessionContext, condition: &str| {
        let rows = query(context, &format!("SELECT id FROM t WHERE {condition}")).await;
        let mut ids: Vec<u64> = rows
            .unwrap_or_else(|error| panic!("{condition}: {error}"))
            .iter()
            .map(|row| row[0].parse().unwrap())
            .collect();
        ids.sort_unstable();
        ids
    };
    let mut random = Rng::with_seed(seed);
    let mut live: Vec<u64> = (0..60).collect();
    let rounds = std::env::var("LAKECULL_SQL_ROUNDS").map_or(30, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let condition = condition(&mut random, 2);
        let mut expected = ids(&plain, &condition).await;
        expected.retain(|id| live.contains(id));
        // The optimiser drops that cast from a SELECT, which then returns other rows than the text says.
        if !(optimised && condition.contains("fee::DECIMAL")) {
            assert_eq!(ids(&context, &condition).await, expected, "SELECT WHERE {condition}");
        }

        let count = query(&context, &format!("DELETE FROM t WHERE {condition}")).await.unwrap();
        live.retain(|id| !expected.contains(id));
        assert_eq!(ids(&context, "true").await, live, "DELETE WHERE {condition}");
        assert_eq!(count, [[expected.len().to_string()]], "DELETE WHERE {condition}");
        if live.len() < 40 {
            query(&fixture.context, &format!("INSERT OVERWRITE t {ROWS}")).await.unwrap();
            live = (0..60).collect();
        }
    }
}

#[tokio::test]
async fn with_the_optimiser() {
    delete_equals_select(Format::DuckLake, true, 1).await;
}

#[tokio::test]
async fn without_the_optimiser() {
    delete_equals_select(Format::DuckLake, false, 2).await;
}

#[tokio::test]
async fn on_iceberg() {
    delete_equals_select(Format::Iceberg, true, 3).await;
}
