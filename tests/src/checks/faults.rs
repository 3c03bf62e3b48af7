//! After any failure the table is wholly old or wholly new, and the caller is told the truth about which.

use std::time::{Duration, Instant};

use lakecull::{Change, ErrorKind, Table};

use super::{all_but, assert_error};
use crate::events::{Events, path_of};
use crate::rig::{Rig, Writer};
use crate::rows::{Row, input, rows};
use crate::seams::{Call, Effect, Gate, Moment, Probe, is_delete_file};

/// What befalls one call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Refused,
    Cut(Moment),
    /// The caller drops the future.
    Dropped(Moment),
}

/// A change to a table, and the table's rows on either side of it.
pub(super) struct Trial {
    pub(super) events: Events,
    pub(super) change: Box<dyn Fn(&Table) -> Change>,
    pub(super) old: Vec<Row>,
    pub(super) new: Vec<Row>,
}

/// Replaces one delete file, writes a first one, and drops a file.
pub(super) async fn a_delete(rig: &Rig) -> Trial {
    let events = rig.events_by_day(0..0).await;
    events.append(input(&rows([0, 1, 2, 100, 101, 200]))).await.unwrap();
    events.delete("id = 0").await.unwrap();
    let change = Box::new(|table: &Table| table.delete("id IN (1, 101) OR day = 2"));
    Trial { events, change, old: rows([1, 2, 100, 101, 200]), new: rows([2, 100]) }
}

pub(crate) async fn each_call_of_a_delete_loses_its_answer(rig: &Rig) {
    sweep(rig, a_delete, Fault::Cut(Moment::After)).await;
}

pub(crate) async fn a_delete_is_dropped_after_each_call(rig: &Rig) {
    sweep(rig, a_delete, Fault::Dropped(Moment::After)).await;
}

/// Runs the change once for each storage call and catalog statement that it makes, with the fault at that call.
pub(super) async fn sweep(rig: &Rig, set_up: impl AsyncFn(&Rig) -> Trial, fault: Fault) {
    let mut trial = set_up(rig).await;
    let bystander = rig.create_table("main.bystander", None).await;
    let mut struck = Vec::new();
    for index in 0.. {
        // The writer outlives the bystander's commit, which a lock left on one of its connections would block.
        let (writer, files) = (trial.events.rival().await, trial.events.stored_files().await);
        let commits = trial.events.commits().await;
        let outcome = run_with_fault(&writer, (trial.change)(&writer), index, fault).await;
        let Some(call) = writer.probe.calls().into_iter().filter(Call::is_io).nth(index) else { break };
        let case = format!("{fault:?} at call {index}, {call:?}");
        println!("{case}: {outcome:?}");
        bystander.append(input(&rows([0]))).await.unwrap();

        let is_new = trial.events.commits().await > commits;
        trial.events.expect_now(if is_new { &trial.new } else { &trial.old }).await;
        match &outcome {
            Some(Ok(_)) => assert!(is_new, "{case}: success was reported, and nothing changed"),
            Some(Err(error)) => {
                assert!(!is_new, "{case}: the change was committed, and reported as: {error}");
                assert_error(error, ErrorKind::Unavailable, &[]);
                assert_eq!(trial.events.stored_files().await, files, "{case}: files were left or lost");
            }
            // Once the commit may have been sent, nothing can be removed without an answer.
            None if writer.probe.count(|call| *call == Call::Commit) > 0 => {}
            None => eventually(&case, async || trial.events.stored_files().await == files).await,
        }
        if is_new {
            trial.events.expect_true_history().await;
            trial = set_up(rig).await;
        }
        struck.push(call);
    }
    trial.events.expect_now(&trial.new).await;
    trial.events.expect_true_history().await;
    assert!(struck.iter().any(Call::is_sql_commit) && struck.iter().any(|call| matches!(call, Call::Write(_))));
}

/// None if the future was dropped.
pub(super) async fn run_with_fault<T>(
    writer: &Writer,
    change: Change<T>,
    index: usize,
    fault: Fault,
) -> Option<lakecull::Result<T>> {
    run_with_fault_among(Call::is_io, writer, change, index, fault).await
}

/// The same, where `index` counts only the `wanted` calls.
pub(super) async fn run_with_fault_among<T>(
    wanted: fn(&Call) -> bool,
    writer: &Writer,
    change: Change<T>,
    index: usize,
    fault: Fault,
) -> Option<lakecull::Result<T>> {
    let gate = Gate::default();
    let effect = match fault {
        Fault::Refused => Effect::Refuse,
        Fault::Cut(moment) => Effect::Cut(moment),
        Fault::Dropped(moment) => Effect::Hold(moment, gate.clone()),
    };
    let mut indices = 0..;
    writer.probe.on_first(move |call| wanted(call) && indices.next() == Some(index), effect);
    let outcome = tokio::select! {
        outcome = change.into_future() => Some(outcome),
        () = gate.reached() => None,
    };
    // An upload runs as a task of its own, and outlives the future.
    gate.open();
    outcome
}

/// Cleanup after a drop has no caller to report to, so its end can only be watched for.
async fn eventually(case: &str, is_clean: impl AsyncFn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !is_clean().await {
        assert!(Instant::now() < deadline, "{case}: files were left or lost");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

pub(crate) async fn when_the_commit_fails_its_files_are_gone_on_return(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    for through_a_store in [true, false] {
        let probe = Probe::default();
        let table = rig.open(&probe, through_a_store).await.unwrap().table(events.name().clone()).unwrap();
        let (files, claiming) = (events.stored_files().await, probe.hold_before(|call| *call == Call::Begin));
        probe.on_every(|call| is_update(call).then_some(Effect::Refuse));
        let (outcome, uploaded) = tokio::join!(table.delete("id IN (1, 101)").into_future(), async {
            claiming.reached().await;
            let uploaded = events.strays().await;
            claiming.open();
            uploaded
        });
        assert_eq!((uploaded.len(), uploaded.iter().filter(|file| std::fs::exists(file).unwrap()).count()), (2, 0));
        assert_error(&outcome.unwrap_err(), ErrorKind::Unavailable, &[]);
        assert_eq!(events.stored_files().await, files);
    }
    events.expect_ids(0..200).await;
}

pub(crate) async fn files_that_cannot_be_removed_are_named(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let before = events.stored_files().await;
    events.probe.on_every(|call| (is_update(call) || matches!(call, Call::Remove(_))).then_some(Effect::Refuse));
    let error = events.delete("id = 1").await.unwrap_err();
    let left: Vec<String> = events.stored_files().await.difference(&before).cloned().collect();
    let mut named: Vec<String> = error.files_left().iter().map(path_of).collect();
    named.sort();
    assert_eq!(named, left);
    assert_error(&error, ErrorKind::Unavailable, &[left.iter().find(|file| is_delete_file(file)).unwrap()]);
    events.expect_now(&rows(0..100)).await;
}

pub(crate) async fn a_commit_whose_reply_is_lost_is_recognised(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let (commits, asking) = (events.commits().await, events.probe.hold_before(after_commit(Call::is_sql)));
    events.probe.on_first(Call::is_sql_commit, Effect::Cut(Moment::After));
    let held = events.plan(events.delete("id = 1").retries(5)).await.go_on_to(asking).await;
    // By the time it asks, its snapshot is no longer the newest, and its delete file has been replaced.
    let ours = events.state().await.snapshot;
    events.rival().await.delete("id = 2").await.unwrap();
    let report = held.finish().await.unwrap();
    assert_eq!((report.snapshot, report.rows_deleted, events.commits().await), (ours, 1, commits + 2));
    events.expect_ids(all_but(100, &[1, 2])).await;
}

pub(crate) async fn anothers_commit_is_not_mistaken_for_a_lost_one(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let asking = events.probe.hold_before(after_commit(Call::is_sql));
    events.probe.on_first(Call::is_sql_commit, Effect::Cut(Moment::Before));
    let held = events.plan(events.delete("id = 1")).await.go_on_to(asking).await;
    events.rival().await.delete("id = 2").await.unwrap();
    let error = held.finish().await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Conflict), "{error}");
    events.expect_ids(all_but(100, &[2])).await;
}

pub(crate) async fn a_commit_still_on_its_way_is_not_declared_failed(rig: &Rig) {
    let (events, straggler) = (rig.one_file(0..100).await, Gate::default());
    events.probe.on_first(Call::is_sql_commit, Effect::Straggle(straggler.clone()));
    // It arrives only once the client has looked, found nothing, and is either writing again or asking in vain.
    let mut asked = 0;
    let at_a_loss = events.probe.notice(after_commit(move |call| {
        asked += 1;
        asked > 20 || is_update(call) || matches!(call, Call::Statement(sql) if sql.starts_with("INSERT"))
    }));
    let mut change = std::pin::pin!(events.delete("id = 1").into_future());
    tokio::select! {
        outcome = &mut change => panic!("it could not know yet: {outcome:?}"),
        () = at_a_loss.reached() => {}
    }
    let (outcome, ()) = tokio::join!(change, straggler.deliver());
    assert_eq!(outcome.unwrap().rows_deleted, 1);
    events.expect_ids(all_but(100, &[1])).await;
}

pub(crate) async fn a_commit_in_doubt_says_so_and_removes_nothing(rig: &Rig) {
    let doubt = async |moment, left: Vec<Row>| {
        let events = rig.one_file(0..100).await;
        events.probe.on_first(Call::is_sql_commit, Effect::Cut(moment));
        let mut is_down = after_commit(Call::is_sql);
        events.probe.on_every(move |call| is_down(call).then_some(Effect::Cut(Moment::Before)));
        let error = events.delete("id = 0").retries(5).await.unwrap_err();
        assert_error(&error, ErrorKind::CommitUnknown, &[]);
        assert_eq!(events.probe.count(Call::is_sql_commit), 1);
        assert!(error.files_left().iter().any(|file| is_delete_file(file)), "{error}");
        assert!(error.files_left().iter().all(|file| std::fs::exists(path_of(file)).unwrap()), "{error}");
        events.expect_now(&left).await;

        // The same client works again once the catalog is back.
        events.probe.reset();
        events.delete("id < 2").await.unwrap();
        events.expect_now(&rows(2..100)).await;
    };
    tokio::join!(doubt(Moment::Before, rows(0..100)), doubt(Moment::After, rows(1..100)));
}

/// No format commits without one.
fn is_update(call: &Call) -> bool {
    matches!(call, Call::Statement(sql) if sql.starts_with("UPDATE"))
}

/// Wants only calls that follow a COMMIT.
pub(super) fn after_commit(mut wanted: impl FnMut(&Call) -> bool + Send) -> impl FnMut(&Call) -> bool + Send {
    let mut sent = false;
    move |call| {
        let follows = sent;
        sent |= call.is_sql_commit();
        follows && wanted(call)
    }
}
