//! Planning captures a snapshot, so whatever is committed between planning and running is a staged race.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures::StreamExt;
use lakecull::arrow::array::BooleanArray;
use lakecull::arrow::datatypes::DataType;
use lakecull::datafusion::error::Result;
use lakecull::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use lakecull::datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use lakecull::{ErrorKind, Stage};

use crate::fixture::{Fixture, Format, kind, query, report, text};

async fn planned(fixture: &Fixture, statement: &str) -> Arc<dyn ExecutionPlan> {
    fixture.context.sql(statement).await.unwrap().create_physical_plan().await.unwrap()
}

async fn run(fixture: &Fixture, plan: Arc<dyn ExecutionPlan>) -> Result<String> {
    Ok(text(&collect(plan, fixture.context.task_ctx()).await?).concat().concat())
}

#[tokio::test]
async fn of_two_deletes_on_one_file_the_later_conflicts_and_cleans_up() {
    for format in [Format::DuckLake, Format::Iceberg] {
        let fixture = Fixture::with_table(format).await;
        let loser = planned(&fixture, "DELETE FROM t WHERE id = 5").await;
        query(&fixture.context, "DELETE FROM t WHERE id = 6").await.unwrap();
        let files = fixture.files();
        assert_eq!(kind(&run(&fixture, loser).await.unwrap_err()), ErrorKind::Conflict);
        assert_eq!((fixture.count("id = 5").await, fixture.count("id = 6").await, fixture.files()), (1, 0, files));
    }
}

#[tokio::test]
async fn a_subquery_on_another_table_tolerates_changes_to_other_files() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let plan = planned(&fixture, "DELETE FROM t WHERE id IN (SELECT n FROM seed)").await;
    query(&fixture.context, "DELETE FROM t WHERE id = 250").await.unwrap();
    assert_eq!(run(&fixture, plan).await.unwrap(), "1");
}

#[tokio::test]
async fn two_jobs_that_remove_duplicates_cannot_delete_opposite_copies() {
    for format in [Format::DuckLake, Format::Iceberg] {
        let fixture = Fixture::with_table(format).await;
        // They touch different files, so only the table that they read tells them of each other.
        let twin = |ours, theirs| {
            format!("DELETE FROM t WHERE part = {ours} AND k IN (SELECT k FROM t WHERE part = {theirs})")
        };
        let (first, second) = (planned(&fixture, &twin(0, 1)).await, planned(&fixture, &twin(1, 0)).await);
        assert_eq!(run(&fixture, first).await.unwrap(), "100");
        assert_eq!(kind(&run(&fixture, second).await.unwrap_err()), ErrorKind::Conflict);
        assert_eq!(fixture.count("part = 1").await, 100);
    }
}

#[tokio::test]
async fn a_statement_that_read_its_table_conflicts_with_any_change_to_it() {
    let statements = [
        "DELETE FROM t WHERE id = (SELECT min(id) FROM t)",
        "DELETE FROM t WHERE part = 0 AND id < (SELECT count(*) FROM t) / 100",
        "INSERT OVERWRITE t SELECT * FROM t WHERE k > 0",
    ];
    for statement in statements {
        for rival in ["INSERT INTO t VALUES (900, 9, 0)", "DELETE FROM t WHERE id = 251"] {
            let fixture = Fixture::with_table(Format::DuckLake).await;
            let plan = planned(&fixture, statement).await;
            query(&fixture.context, rival).await.unwrap();
            assert_eq!(kind(&run(&fixture, plan).await.unwrap_err()), ErrorKind::Conflict, "{statement} after {rival}");
        }
    }
}

#[tokio::test]
async fn a_statement_that_read_its_table_commits_beside_changes_to_others() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    query(&fixture.context, "DELETE FROM t WHERE id = 0").await.unwrap();
    let plan = planned(&fixture, "DELETE FROM t WHERE id = (SELECT min(id) FROM t)").await;
    query(&fixture.context, "INSERT INTO seed VALUES (2)").await.unwrap();
    assert_eq!(run(&fixture, plan).await.unwrap(), "1");
    assert_eq!(fixture.count("id < 2").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_runs_the_whole_statement_again() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let (rival, raced) = (fixture.lake.table("t").unwrap(), AtomicBool::new(false));
    let statement = fixture.lake.sql("DELETE FROM t WHERE id = (SELECT min(id) FROM t)").retries(1);
    let statement = statement.on_progress(move |progress| {
        if progress.stage == Stage::Committing && !raced.swap(true, Ordering::SeqCst) {
            let delete = rival.delete("id = 0").into_future();
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(delete)).unwrap();
        }
    });
    let retried = report(statement.await);
    assert_eq!((retried.rows_deleted, retried.attempts, fixture.count("id < 2").await), (1, 2, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_statement_is_tried_no_more_often_than_its_retries_allow() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let (rival, tries) = (fixture.lake.table("t").unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&tries);
    let statement = fixture.lake.sql("DELETE FROM t WHERE id = 99").retries(1).on_progress(move |progress| {
        if progress.stage == Stage::Committing {
            let delete = rival.delete(format!("id = {}", counter.fetch_add(1, Ordering::SeqCst))).into_future();
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(delete)).unwrap();
        }
    });
    assert_eq!((statement.await.unwrap_err().kind(), tries.load(Ordering::SeqCst)), (ErrorKind::Conflict, 2));
}

#[tokio::test]
async fn a_retry_keeps_its_matches_unless_a_function_is_volatile() {
    for (volatility, rows_evaluated) in [(Volatility::Immutable, 100), (Volatility::Volatile, 199)] {
        let fixture = Fixture::with_table(Format::DuckLake).await;
        fixture.lake.register(&fixture.context, "lake").retries(1).await.unwrap();
        let seen = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&seen);
        let first_of_batch = Arc::new(move |arguments: &[ColumnarValue]| {
            let rows = arguments[0].to_array(1)?.len();
            counter.fetch_add(rows, Ordering::SeqCst);
            Ok(ColumnarValue::Array(Arc::new((0..rows).map(|row| Some(row == 0)).collect::<BooleanArray>())))
        });
        fixture.context.register_udf(create_udf(
            "picked",
            vec![DataType::Int64],
            DataType::Boolean,
            volatility,
            first_of_batch,
        ));

        let plan = planned(&fixture, "DELETE FROM t WHERE part = 0 AND picked(id)").await;
        query(&fixture.context, "DELETE FROM t WHERE id = 50").await.unwrap();
        assert_eq!(run(&fixture, plan).await.unwrap(), "1");
        assert_eq!((seen.load(Ordering::SeqCst), fixture.count("id IN (0, 50)").await), (rows_evaluated, 0));
    }
}

#[tokio::test]
async fn a_function_of_no_column_is_evaluated_for_each_row() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let deleted = report(fixture.lake.sql("DELETE FROM t WHERE random() < 0.5").await);
    assert_eq!((deleted.files_masked, fixture.count("true").await), (3, 300 - deleted.rows_deleted));
}

#[tokio::test]
async fn a_query_reads_the_snapshot_of_its_planning() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let plan = planned(&fixture, "SELECT sum(a.k) FROM t a JOIN t b USING (id)").await;
    query(&fixture.context, "DELETE FROM t WHERE k > 1").await.unwrap();
    assert_eq!(run(&fixture, plan).await.unwrap(), "1350");
}

#[tokio::test]
async fn a_dropped_stream_removes_its_files() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let files = fixture.files();
    let written = Arc::new(AtomicBool::new(false));
    let gate = Arc::clone(&written);
    let register = fixture.lake.register(&fixture.context, "lake");
    register
        .on_progress(move |progress| gate.store(progress.stage == Stage::Committing, Ordering::SeqCst))
        .await
        .unwrap();

    let mut stream =
        execute_stream(planned(&fixture, "DELETE FROM t WHERE k = 1").await, fixture.context.task_ctx()).unwrap();
    std::future::poll_fn(|context| {
        assert!(stream.poll_next_unpin(context).is_pending());
        if written.load(Ordering::SeqCst) { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
    })
    .await;
    assert_eq!(fixture.files().len(), files.len() + 3);
    drop(stream);
    assert_eq!((fixture.files(), fixture.count("true").await), (files, 300));
}
