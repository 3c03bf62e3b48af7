//! A lake inside someone else's context.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use lakecull::ErrorKind;
use lakecull::arrow::datatypes::DataType;
use lakecull::datafusion::catalog::Session;
use lakecull::datafusion::error::{DataFusionError, Result};
use lakecull::datafusion::execution::SessionStateBuilder;
use lakecull::datafusion::execution::context::QueryPlanner;
use lakecull::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use lakecull::datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility, create_udf};
use lakecull::datafusion::physical_plan::ExecutionPlan;
use lakecull::datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use lakecull::datafusion::prelude::SessionContext;

use crate::fixture::{Fixture, Format, config, kind, query};

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::SeqCst);
        DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
    }
}

#[tokio::test]
async fn the_users_planner_and_tables_go_on_working() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let planner = Arc::new(CountingPlanner::default());
    let state = SessionStateBuilder::new().with_default_features().with_query_planner(planner.clone());
    let context = SessionContext::new_with_state(state.build());
    query(&context, "CREATE TABLE local AS VALUES (1), (2), (3)").await.unwrap();
    fixture.lake.register(&context, "lake").await.unwrap();
    fixture.lake.register(&context, "again").await.unwrap();

    let before = planner.0.load(Ordering::SeqCst);
    assert_eq!(query(&context, "DELETE FROM local WHERE column1 = 3").await.unwrap(), [["1"]]);
    assert_eq!(query(&context, "DELETE FROM lake.main.t WHERE id IN (SELECT * FROM local)").await.unwrap(), [["2"]]);
    assert_eq!(planner.0.load(Ordering::SeqCst), before + 2, "it plans its own DELETE, and the subquery of ours");
    assert_eq!(context.catalog("lake").unwrap().schema("main").unwrap().table_names(), ["seed", "t"]);
}

#[tokio::test]
async fn a_users_function_keeps_the_name_of_a_built_ins_alias() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let seven = Arc::new(|_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(7_i64.into())));
    // The order in which functions are registered again is random.
    for _ in 0..8 {
        let context = SessionContext::new();
        let arguments = vec![DataType::Utf8];
        context.register_udf(create_udf("length", arguments, DataType::Int64, Volatility::Immutable, seven.clone()));
        fixture.lake.register(&context, "lake").await.unwrap();
        assert_eq!(query(&context, "SELECT length('a'), character_length('a')").await.unwrap(), [["7", "1"]]);
    }
}

#[tokio::test]
async fn without_the_planner_a_change_is_refused() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let bare = SessionContext::new_with_config(config());
    bare.register_catalog("lake", fixture.context.catalog("lake").unwrap());
    for statement in
        ["DELETE FROM t WHERE false", "DELETE FROM t WHERE id = 1", "TRUNCATE t", "INSERT INTO seed VALUES (2)"]
    {
        assert_eq!(kind(&query(&bare, statement).await.unwrap_err()), ErrorKind::Unsupported, "{statement}");
    }
    assert_eq!(query(&bare, "SELECT count(*) FROM t").await.unwrap(), [["300"]]);
}

#[tokio::test]
async fn shapes_that_could_delete_other_rows_are_refused() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    for statement in [
        "DELETE FROM t LIMIT 1",
        "DELETE FROM t WHERE id > 5 LIMIT 0",
        "DELETE FROM t USING seed WHERE id = n",
        "DELETE FROM t WHERE id = 1 RETURNING id",
        "DELETE FROM t AS u WHERE u.id = 1",
        "UPDATE t SET k = 0",
        "MERGE INTO t USING seed ON id = n WHEN MATCHED THEN DELETE",
    ] {
        assert!(query(&fixture.context, statement).await.is_err(), "{statement}");
    }
    assert_eq!(fixture.count("true").await, 300);
}

#[tokio::test]
async fn a_prepared_delete_removes_the_right_rows_or_is_refused() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    query(&fixture.context, "PREPARE one(BIGINT) AS DELETE FROM t WHERE id = $1").await.unwrap();
    assert_eq!(query(&fixture.context, "EXECUTE one(7)").await.unwrap(), [["1"]]);
    for (name, condition) in [("never", "false"), ("joined", "id IN (SELECT n + 1000 FROM seed)")] {
        query(&fixture.context, &format!("PREPARE {name} AS DELETE FROM t WHERE {condition}")).await.unwrap();
        let outcome = query(&fixture.context, &format!("EXECUTE {name}")).await;
        assert!(outcome.as_ref().map_or_else(|error| kind(error) == ErrorKind::Unsupported, |count| count == &[["0"]]));
    }
    assert_eq!((fixture.count("true").await, fixture.count("id = 7").await), (299, 0));
}

#[tokio::test]
async fn a_large_subquery_stays_within_the_memory_pool() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0).build_arc().unwrap();
    let mut config = config().with_target_partitions(1);
    config.options_mut().optimizer.join_reordering = false;
    let context = SessionContext::new_with_config_rt(config, runtime);
    fixture.lake.register(&context, "lake").await.unwrap();

    let streamed = "DELETE FROM t WHERE id IN (SELECT value * 100 FROM range(400000))";
    assert_eq!(query(&context, streamed).await.unwrap(), [["3"]]);
    let held = "DELETE FROM t WHERE id IN (SELECT median(value) FROM range(400000))";
    assert!(matches!(query(&context, held).await.unwrap_err().find_root(), DataFusionError::ResourcesExhausted(_)));
    assert_eq!(fixture.count("true").await, 297);
}

#[tokio::test]
async fn without_the_optimiser_a_narrowing_cast_keeps_its_meaning() {
    let fixture = Fixture::new(Format::DuckLake).await;
    fixture.create("t", "SELECT (value / 4.0)::DECIMAL(6,2) AS fee FROM range(20)", "").await;
    let state =
        SessionStateBuilder::new().with_config(config()).with_default_features().with_optimizer_rules(Vec::new());
    let context = SessionContext::new_with_state(state.build());
    fixture.lake.register(&context, "lake").await.unwrap();
    assert_eq!(query(&context, "DELETE FROM t WHERE fee::DECIMAL(6,0) > 3").await.unwrap(), [["6"]]);
    assert_eq!(fixture.count("fee >= 3.25").await, 1);
}

#[tokio::test]
async fn one_idempotency_key_cannot_serve_every_statement() {
    let (fixture, context) = (Fixture::with_table(Format::DuckLake).await, SessionContext::new());
    let error = fixture.lake.register(&context, "lake").idempotency_key("run-1").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(context.catalog("lake").is_none());
}

#[tokio::test]
async fn overflow_and_lossy_casts_are_errors_here_too_even_when_prepared() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let statements = [
        "DELETE FROM t WHERE id > 9223372036854775807 + 1",
        "INSERT INTO t VALUES (1.7, 0, 0)",
        "INSERT INTO t SELECT id + 9223372036854775807, part, k FROM t",
        "INSERT INTO t SELECT id / 2.0, part, k FROM t",
    ];
    for (index, statement) in statements.iter().enumerate() {
        let error = query(&fixture.context, statement).await.unwrap_err();
        assert_eq!(kind(&error), ErrorKind::InvalidInput, "{statement}");
        let prepared = async {
            query(&fixture.context, &format!("PREPARE p{index} AS {statement}")).await?;
            query(&fixture.context, &format!("EXECUTE p{index}")).await
        };
        assert_eq!(kind(&prepared.await.unwrap_err()), ErrorKind::InvalidInput, "prepared {statement}");
    }
    query(&fixture.context, "PREPARE one(BIGINT) AS INSERT INTO t VALUES ($1, 2.0, 1 + 1)").await.unwrap();
    query(&fixture.context, "EXECUTE one(900)").await.unwrap();
    assert_eq!((fixture.count("true").await, fixture.count("id = 900 AND part = 2 AND k = 2").await), (301, 1));
}
