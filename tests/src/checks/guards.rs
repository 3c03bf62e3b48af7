//! Previews, limits, idempotency keys and cancellation.

use lakecull::{Cancel, Change, ErrorKind, Replace, Report, RowLimit};

use super::{Files, all_but, assert_error, matching};
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{input, rows, rows_named};
use crate::seams::Call;

const CHANGES: [fn(&Events) -> Change; 3] = [
    |events| events.delete("id < 150"),
    |events| events.append(input(&rows(300..450))),
    |events| events.overwrite(input(&rows_named(100..120, "new")), matching("id >= 100 AND id < 250")),
];

pub(crate) async fn a_dry_run_is_exact_and_writes_nothing(rig: &Rig) {
    for change in CHANGES {
        let events = rig.events_by_day(0..300).await;
        events.delete("id IN (5, 105, 205)").await.unwrap();
        events.probe.reset();
        let preview = rig.without_a_trace(change(&events).dry_run(true)).await.unwrap();
        assert_eq!(events.probe.count(|call| matches!(call, Call::Write(_) | Call::Begin)), 0);
        assert_eq!(preview.snapshot, None);

        let counts = |report: &Report| (report.rows_deleted, report.rows_inserted, Files::of(report));
        assert_eq!(counts(&preview), counts(&change(&events).await.unwrap()));
    }
}

pub(crate) async fn a_row_limit_stops_one_row_too_many(rig: &Rig) {
    for change in CHANGES {
        let events = rig.events_by_day(0..300).await;
        assert_error(&rig.refusal(change(&events).max_rows(149)).await, ErrorKind::Guard, &["150", "149"]);
        assert!(change(&events).max_rows(150).await.unwrap().snapshot.is_some());
    }
}

pub(crate) async fn a_percentage_limit_counts_live_rows(rig: &Rig) {
    let events = rig.one_file(0..300).await;
    events.delete("id >= 200").await.unwrap();
    let delete = |percent| events.delete("id < 50").row_limit(RowLimit::Percent(percent));
    events.probe.reset();
    assert_error(&rig.refusal(delete(24.9)).await, ErrorKind::Guard, &["50", "49", "200 live rows"]);
    assert_eq!(events.probe.count(|call| matches!(call, Call::Write(_))), 0);
    assert_error(&rig.refusal(delete(25.0).max_rows(48)).await, ErrorKind::Guard, &["48"]);
    assert_error(&rig.refusal(delete(f64::NAN)).await, ErrorKind::InvalidInput, &["percentage"]);
    assert_eq!(delete(25.0).await.unwrap().rows_deleted, 50);
}

pub(crate) async fn a_row_limit_holds_on_every_attempt(rig: &Rig) {
    let (events, limit) = (rig.one_file(0..100).await, 10);
    let (held, rival) = (events.plan(events.delete("id >= 90").max_rows(limit).retries(3)).await, events.rival().await);
    rival.delete("id = 0").await.unwrap();
    rival.append(input(&rows(100..101))).await.unwrap();
    assert_error(&held.finish().await.unwrap_err(), ErrorKind::Guard, &["11"]);
    events.expect_ids(1..101).await;
}

pub(crate) async fn a_rerun_with_its_key_reports_the_first_run(rig: &Rig) {
    for change in CHANGES {
        let events = rig.events_by_day(0..300).await;
        let first = change(&events).idempotency_key("run 'a'").await.unwrap();
        // Rows that the change would meet if it ran again.
        events.append(input(&rows(100..110))).await.unwrap();
        let again = rig.without_a_trace(change(&events).idempotency_key("run 'a'")).await.unwrap();
        assert_eq!((first.replayed, again.replayed), (false, true));
        let result = |report: &Report| (report.snapshot, report.rows_deleted, report.rows_inserted);
        assert_eq!(result(&again), result(&first));
    }
}

pub(crate) async fn a_key_matches_exactly_and_on_its_own_table(rig: &Rig) {
    let (events, neighbour) = (rig.events([]).await, rig.events([]).await);
    let keys = ["run-1", "RUN-1", "run-1 ", "run-", "run_1", "run%", r"run\", "\"run-1\""];
    for (id, key) in (0..).zip(keys) {
        assert!(!events.append(input(&rows([id]))).idempotency_key(key).await.unwrap().replayed, "{key}");
    }
    for (id, key) in (0..).zip(keys) {
        assert!(events.append(input(&rows([id]))).idempotency_key(key).await.unwrap().replayed, "{key}");
    }
    events.expect_ids(0..8).await;
    assert!(!neighbour.append(input(&rows([0]))).idempotency_key("run-1").await.unwrap().replayed);
}

pub(crate) async fn twins_with_one_key_commit_once(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let held = events.plan(events.append(input(&rows(10..20))).idempotency_key("hour 7")).await;
    let first = events.rival().await.append(input(&rows(10..20))).idempotency_key("hour 7").await.unwrap();
    let second = held.finish().await.unwrap();
    assert!(second.replayed, "{}, which had the same key", super::WENT_THROUGH);
    assert_eq!(second.snapshot, first.snapshot);
    events.expect_ids(0..20).await;
}

pub(crate) async fn a_cancelled_change_removes_its_files(rig: &Rig) {
    let (events, cancel) = (rig.one_file(0..100).await, Cancel::new());
    let work = async {
        let held =
            events.plan(events.overwrite(input(&rows([5])), Replace::On(vec!["id".into()])).cancel_with(&cancel)).await;
        assert_eq!(events.strays().await.len(), 2);
        cancel.cancel();
        held.finish().await
    };
    assert_error(&rig.without_a_trace(work).await.unwrap_err(), ErrorKind::Cancelled, &["nothing was committed"]);
}

pub(crate) async fn cancelling_too_late_reports_the_commit(rig: &Rig) {
    let (events, cancel) = (rig.one_file(0..100).await, Cancel::new());
    let held = events.run_until(Call::is_sql_commit, events.delete("id = 5").cancel_with(&cancel)).await;
    cancel.cancel();
    assert!(held.finish().await.unwrap().snapshot.is_some());
    events.expect_ids(all_but(100, &[5])).await;
}
