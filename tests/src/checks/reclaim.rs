//! Expiry and cleanup give space back, and whatever befalls them, take nothing that a snapshot needs.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::{Duration, SystemTime};

use lakecull::{Cancel, CleanupReport, ErrorKind, Lake, Stage};

use super::assert_error;
use crate::events::{Events, path_of};
use crate::rig::Rig;
use crate::rows::{input, rows};
use crate::seams::{Call, Effect, Gate, Moment, Probe};

const NOW: Duration = Duration::ZERO;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SURVIVORS: [i64; 3] = [2, 100, 101];

/// A table whose past holds a replaced delete file and a dropped data file.
async fn churned(rig: &Rig) -> Events {
    let events = rig.events_by_day(0..0).await;
    events.append(input(&rows([0, 1, 2, 100, 101, 200]))).await.unwrap();
    for condition in ["id = 0", "id = 1", "day = 2"] {
        events.delete(condition).await.unwrap();
    }
    events.forget_history();
    events
}

/// Leaves a file of this age in the table's folder, as a writer that died would.
async fn orphan(events: &Events, name: &str, age: Duration) -> String {
    let layout = events.state().await.layout;
    let path = format!("{}{}{name}.parquet", path_of(&layout.folder), layout.file_prefix);
    std::fs::write(&path, "PAR1").unwrap();
    backdate(&path, age);
    path
}

fn backdate(path: &str, age: Duration) {
    File::options().write(true).open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

fn removed(report: &CleanupReport) -> BTreeSet<String> {
    report.files.iter().map(|file| path_of(&file.location)).collect()
}

async fn assert_only_live_files_remain(events: &Events) {
    let live = events.live_data_files().await.into_iter().chain(events.live_delete_files().await);
    let stored = events.stored_files().await.into_iter().filter(|file| !file.contains("/metadata/"));
    assert_eq!(stored.collect::<BTreeSet<_>>(), live.collect());
}

pub(crate) async fn together_they_leave_the_newest_snapshot_and_its_files(rig: &Rig) {
    let (events, lake) = (churned(rig).await, &rig.observer);
    let newest = events.state().await.snapshot.unwrap();
    let stored = events.stored_files().await;

    let preview = rig.without_a_trace(lake.expire().older_than(NOW).dry_run(true)).await.unwrap();
    let expired = lake.expire().older_than(NOW).await.unwrap();
    assert_eq!((&expired, expired.snapshots_kept), (&preview, 1));
    assert_eq!(events.state().await.snapshot, Some(newest));
    assert!(events.stored_files().await.is_superset(&stored), "an expiry removed a file");
    let gone = events.scan().snapshot(*expired.snapshots.last().unwrap()).count().await.unwrap_err();
    assert_error(&gone, ErrorKind::NotFound, &[]);

    let size = |file: &String| std::fs::metadata(file).unwrap().len();
    let before = events.stored_files().await;
    let preview = rig.without_a_trace(lake.cleanup().older_than(NOW).dry_run(true)).await.unwrap();
    assert_eq!(preview.bytes_freed, removed(&preview).iter().map(size).sum::<u64>());
    let report = lake.cleanup().older_than(NOW).await.unwrap();
    assert_eq!((&report, removed(&report)), (&preview, &before - &events.stored_files().await));
    let is_metadata = |file: &String| file.ends_with(".metadata.json");
    assert!(events.stored_files().await.into_iter().filter(is_metadata).count() <= 2, "old metadata was left");
    assert_only_live_files_remain(&events).await;
    events.expect_ids(SURVIVORS).await;

    assert_eq!(rig.without_a_trace(lake.expire().older_than(NOW)).await.unwrap().snapshots, []);
    assert_eq!(rig.without_a_trace(lake.cleanup().older_than(NOW)).await.unwrap().files, []);
    events.delete("id = 100").await.unwrap();
    events.expect_ids([2, 101]).await;
}

pub(crate) async fn young_snapshots_and_their_files_stay(rig: &Rig) {
    let events = rig.events([0..3, 3..6]).await;
    events.delete("id < 4").await.unwrap();
    assert_eq!(rig.without_a_trace(rig.observer.expire().older_than(DAY)).await.unwrap().snapshots, []);
    assert_eq!(rig.without_a_trace(rig.observer.cleanup().older_than(NOW)).await.unwrap().files, []);
    events.expect_ids(4..6).await;
}

pub(crate) async fn the_default_grace_spares_what_was_just_written_or_released(rig: &Rig) {
    let events = churned(rig).await;
    for file in events.stored_files().await.iter().filter(|file| !file.ends_with(".metadata.json")) {
        backdate(file, 5 * DAY);
    }
    rig.observer.expire().older_than(NOW).await.unwrap();
    let (old, _young) = (orphan(&events, "old", 4 * DAY).await, orphan(&events, "young", DAY).await);

    assert_eq!(rig.without_a_trace(rig.observer.cleanup().orphans(false)).await.unwrap().files, []);
    let report = rig.observer.cleanup().await.unwrap();
    assert_eq!((removed(&report), report.bytes_freed, &*report.warnings), (BTreeSet::from([old]), 4, &[][..]));
    let rest = rig.observer.cleanup().older_than(NOW).await.unwrap();
    assert_eq!((rest.files.len() as u64, rest.bytes_freed), (report.files_waiting, report.bytes_waiting));
    assert_only_live_files_remain(&events).await;
}

pub(crate) async fn a_tables_cleanup_stays_in_its_folder(rig: &Rig) {
    let (events, other) = (churned(rig).await, churned(rig).await);
    rig.observer.expire().older_than(NOW).await.unwrap();
    orphan(&other, "old", 4 * DAY).await;
    let others = other.stored_files().await;
    events.cleanup().older_than(NOW).await.unwrap();
    assert_only_live_files_remain(&events).await;
    assert_eq!(other.stored_files().await, others);
    other.cleanup().older_than(NOW).await.unwrap();
    assert_only_live_files_remain(&other).await;
}

pub(crate) async fn the_files_of_an_uncommitted_change_outlast_a_cleanup(rig: &Rig) {
    let events = rig.one_file(0..3).await;
    let append = events.plan(events.append(input(&rows(3..6)))).await;
    rig.observer.expire().older_than(NOW).await.unwrap();
    events.forget_history();
    assert!(rig.observer.cleanup().await.unwrap().files_waiting > 0);
    append.finish().await.unwrap();
    events.expect_ids(0..6).await;
}

pub(crate) async fn a_file_that_is_committed_after_the_listing_stays(rig: &Rig) {
    let (events, gate) = (rig.one_file(0..3).await, Gate::default());
    let (append, cleaner) = (events.plan(events.append(input(&rows(3..6)))).await, events.rival().await);
    cleaner.probe.on_every({
        let gate = gate.clone();
        move |call| matches!(call, Call::List(_)).then(|| Effect::Hold(Moment::After, gate.clone()))
    });
    let cleanup = tokio::spawn(cleaner.cleanup().older_than(NOW).into_future());
    gate.reached().await;
    append.finish().await.unwrap();
    gate.open();
    cleanup.await.unwrap().unwrap();
    events.expect_ids(0..6).await;
}

pub(crate) async fn a_delete_outlasts_the_expiry_of_the_snapshot_that_it_read(rig: &Rig) {
    let events = rig.one_file(0..5).await;
    let (slow, rival) = (events.plan(events.delete("id = 1").retries(1)).await, events.rival().await);
    rival.delete("id = 2").await.unwrap();
    rival.append(input(&rows([5]))).await.unwrap();
    rig.observer.expire().older_than(NOW).await.unwrap();
    rig.observer.cleanup().older_than(NOW).orphans(false).await.unwrap();
    events.forget_history();
    slow.finish().await.unwrap();
    events.expect_now(&rows([0, 3, 4, 5])).await;
}

pub(crate) async fn a_listing_that_fails_half_way_removes_nothing(rig: &Rig) {
    let events = churned(rig).await;
    rig.observer.expire().older_than(NOW).await.unwrap();
    events.probe.on_first(|call| matches!(call, Call::List(_)), Effect::Refuse);
    let error = rig.without_a_trace(events.cleanup().older_than(NOW)).await.unwrap_err();
    assert_error(&error, ErrorKind::Unavailable, &["cannot list"]);
}

pub(crate) async fn a_file_that_will_not_go_is_named_and_taken_next_time(rig: &Rig) {
    let events = churned(rig).await;
    rig.observer.expire().older_than(NOW).await.unwrap();
    let cancel = Cancel::new();
    let stopped = events.cleanup().older_than(NOW).cancel_with(&cancel).on_progress(move |progress| {
        if progress.stage == Stage::Removing {
            cancel.cancel();
        }
    });
    assert_error(&rig.without_a_trace(stopped).await.unwrap_err(), ErrorKind::Cancelled, &["removed 0 of"]);

    events.probe.on_first(|call| matches!(call, Call::Remove(_)), Effect::Refuse);
    let error = events.cleanup().older_than(NOW).await.unwrap_err();
    assert_error(&error, ErrorKind::Unavailable, &["cannot remove", "again"]);
    let left: BTreeSet<String> = error.files_left().iter().map(path_of).collect();
    assert_eq!((left.len(), removed(&events.cleanup().older_than(NOW).await.unwrap())), (1, left));
}

pub(crate) async fn each_call_loses_its_answer(rig: &Rig) {
    sweep(rig, Effect::Cut(Moment::After)).await;
}

pub(crate) async fn each_call_of_a_cleanup_is_refused(rig: &Rig) {
    sweep(rig, Effect::Refuse).await;
}

/// Expires and cleans up once for each call that they make, with the fault at that call, and then again without it.
async fn sweep(rig: &Rig, fault: Effect) {
    let reclaim = async |lake: &Lake| {
        lake.expire().older_than(NOW).await?;
        lake.cleanup().older_than(NOW).await
    };
    let (events, probe) = (churned(rig).await, Probe::default());
    let (lake, mut struck) = (rig.open(&probe, true).await.unwrap(), Vec::new());
    // Other lakes on the server come and go, and with them the calls that read them, so the count can skip a removal.
    let kinds: [fn(&Call) -> bool; 2] = [Call::is_io, |call| matches!(call, Call::Remove(_))];
    for wanted in kinds {
        for index in 0.. {
            events.append(input(&rows([300, 301]))).await.unwrap();
            events.delete("day = 3").await.unwrap();
            orphan(&events, "old", 4 * DAY).await;
            let mut indices = 0..;
            probe.reset();
            probe.on_first(move |call| wanted(call) && indices.next() == Some(index), fault.clone());
            let outcome = reclaim(&lake).await;
            let Some(call) = probe.calls().into_iter().filter(wanted).nth(index) else { break };
            println!("call {index}, {call:?}: {outcome:?}");
            events.expect_now(&rows(SURVIVORS)).await;
            match outcome {
                Ok(report) if report.files_kept == 0 => assert_only_live_files_remain(&events).await,
                Ok(report) => assert!(!report.warnings.is_empty()),
                Err(error) => {
                    assert!(matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::CommitUnknown), "{error}")
                }
            }
            reclaim(&rig.observer).await.unwrap();
            assert_only_live_files_remain(&events).await;
            struck.push(call);
        }
    }
    assert!(struck.iter().any(Call::is_sql_commit) && struck.iter().any(|call| matches!(call, Call::Remove(_))));
}
