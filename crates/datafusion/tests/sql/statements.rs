//! What a statement reports, reads and leaves behind.

use lakecull::{ErrorKind, SqlOutcome};

use crate::fixture::{Fixture, Format, report};

async fn explain(fixture: &Fixture, statement: &str) -> String {
    match fixture.lake.sql(format!("EXPLAIN {statement}")).await.unwrap() {
        SqlOutcome::Plan(plan) | SqlOutcome::Analyzed { plan, .. } => plan,
        other => panic!("not a plan: {other:?}"),
    }
}

#[tokio::test]
async fn a_delete_is_one_snapshot_and_its_replay_is_none() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let table = fixture.lake.table("t").unwrap();
    let before = table.history().await.unwrap().last().unwrap().snapshot();
    let first = report(fixture.lake.sql("DELETE FROM t WHERE id < 150").await);
    assert_eq!(
        (first.rows_deleted, first.files_dropped_unread, first.files_masked, first.files_skipped),
        (150, 1, 1, 1)
    );
    assert_eq!(first.snapshot.unwrap().get(), before.get() + 1);
    assert_eq!(table.scan().snapshot(before).count().await.unwrap(), 300);

    let files = fixture.files();
    assert_eq!(report(fixture.lake.sql("DELETE FROM t WHERE id < 150").await).snapshot, None);
    let all = report(fixture.lake.sql("DELETE FROM t").await);
    assert_eq!((all.rows_deleted, all.files_dropped, all.bytes_read), (150, 2, 0));
    assert_eq!((fixture.count("true").await, fixture.files()), (0, files));
}

#[tokio::test]
async fn explain_shows_the_fate_of_the_files_and_changes_nothing() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let before = (fixture.snapshots().await, fixture.files());
    for (condition, fates) in [
        ("id < 150", "files_skipped=1, files_dropped=1, files_scanned=1"),
        ("id < 150 AND k % 2 = 0", "files_skipped=1, files_dropped=0, files_scanned=2"),
        ("part = 0 OR k % 2 = 0", "files_skipped=0, files_dropped=1, files_scanned=2"),
        ("part = 2 AND k IN (SELECT n FROM seed)", "files_skipped=2, files_dropped=0, files_scanned=1"),
    ] {
        let plan = explain(&fixture, &format!("DELETE FROM t WHERE {condition}")).await;
        assert!(plan.contains(fates), "{condition}:\n{plan}");
    }
    assert!(explain(&fixture, "DELETE FROM t a WHERE a.part = 0").await.contains("files_dropped=1"));
    assert_eq!((fixture.snapshots().await, fixture.files()), before);

    let analyzed = explain(&fixture, "ANALYZE DELETE FROM t WHERE id < 150").await;
    assert!(analyzed.contains("rows_deleted=150") && analyzed.contains("delete_files_written=1"), "{analyzed}");
}

#[tokio::test]
async fn a_cast_to_a_date_and_a_year_still_prune_and_prove() {
    let fixture = Fixture::new(Format::DuckLake).await;
    let days = "SELECT arrow_cast(value * 86400000000, 'Timestamp(µs)') AS ts FROM range(1096)";
    fixture.create("t", days, "year(ts)").await;
    for (condition, fates) in [
        ("ts::date < DATE '1971-06-01'", "files_skipped=1, files_dropped=1, files_scanned=1"),
        ("year(ts) = 1971", "files_skipped=2, files_dropped=1, files_scanned=0"),
        ("year(ts) NOT IN (1970, 1972)", "files_skipped=2, files_dropped=1, files_scanned=0"),
        ("date_part('year', ts) >= 1971", "files_skipped=1, files_dropped=2, files_scanned=0"),
        ("ts < now() - INTERVAL 90 DAY", "files_skipped=0, files_dropped=3, files_scanned=0"),
    ] {
        let plan = explain(&fixture, &format!("DELETE FROM t WHERE {condition}")).await;
        assert!(plan.contains(fates), "{condition}:\n{plan}");
    }
}

#[tokio::test]
async fn a_select_pushes_down_its_columns_filter_and_limit() {
    let fixture = Fixture::with_table(Format::Iceberg).await;
    let plan = explain(&fixture, "SELECT k FROM t WHERE id >= 100 LIMIT 5").await;
    assert!(plan.contains("columns=[k], files_skipped=1, files_scanned=2, limit=5"), "{plan}");
    let scan = fixture.context.sql("SELECT k FROM t").await.unwrap().create_physical_plan().await.unwrap();
    assert_eq!(scan.properties().partitioning.partition_count(), 2);
    let plan = explain(&fixture, "SELECT count(*) FROM t").await;
    assert!(!plan.contains("LakeScanExec"), "the catalog knows the count:\n{plan}");
}

#[tokio::test]
async fn guards_hold_for_every_shape() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let before = (fixture.snapshots().await, fixture.files());
    for statement in ["DELETE FROM t WHERE k % 2 = 0", "DELETE FROM t WHERE k IN (SELECT n FROM seed)", "TRUNCATE t"] {
        assert_eq!(fixture.lake.sql(statement).max_rows(29).await.unwrap_err().kind(), ErrorKind::Guard, "{statement}");
        assert!(report(fixture.lake.sql(statement).dry_run(true).await).rows_deleted >= 30, "{statement}");
    }
    assert_eq!((fixture.snapshots().await, fixture.files()), before);
}

#[tokio::test]
async fn a_delete_by_subquery_can_be_undone() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let deleted = report(fixture.lake.sql("DELETE FROM t WHERE id NOT IN (SELECT max(id) FROM t GROUP BY k)").await);
    assert_eq!((deleted.rows_deleted, deleted.files_dropped, fixture.count("id >= 290").await), (290, 2, 10));
    fixture.lake.table("t").unwrap().undo(deleted.snapshot.unwrap()).await.unwrap();
    assert_eq!(fixture.count("true").await, 300);
}

#[tokio::test]
async fn the_history_shows_no_text_or_blob_of_a_condition() {
    let fixture = Fixture::new(Format::DuckLake).await;
    fixture.create("t", "SELECT value AS id, 'hush' || value::VARCHAR AS s, X'ab' AS b FROM range(9)", "").await;
    for (statement, recorded) in [
        ("DELETE FROM t WHERE s = 'hush0' AND id < 5", "s = <text> AND id < 5"),
        ("DELETE FROM t WHERE lower(s) = 'hush1' AND b = X'ab'", "sql: lower(t.s) = <text> AND t.b = <blob>"),
        ("DELETE FROM t WHERE id IN (SELECT id FROM t WHERE s = 'hush2')", "sql: t.id IN (<subquery>)"),
        ("TRUNCATE t", "TRUE"),
    ] {
        report(fixture.lake.sql(statement).await);
        let history = fixture.lake.table("t").unwrap().history().await.unwrap();
        assert_eq!(history.last().unwrap().condition(), Some(recorded));
    }
}

#[tokio::test]
async fn an_idempotency_key_makes_an_insert_happen_once() {
    let fixture = Fixture::with_table(Format::DuckLake).await;
    let insert = || fixture.lake.sql("INSERT INTO t SELECT id + 300, part, k FROM t").idempotency_key("run-1");
    assert_eq!(report(insert().await).snapshot, report(insert().await).snapshot);
    assert_eq!(fixture.count("true").await, 600);
}
