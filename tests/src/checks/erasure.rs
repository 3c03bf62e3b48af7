//! An erasure changes every snapshot or none, whatever fails, and a second run finishes it.

use lakecull::{Change, ErrorKind, Place, Receipt, SnapshotId, Table};

use super::assert_error;
use super::faults::{Fault, run_with_fault_among};
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{Row, assert_same_rows, input, rows};
use crate::seams::{Call, Moment};

/// One is masked, one fills its file, and one lies before a masked row.
const ERASED: [i64; 3] = [0, 100, 200];

/// A table with a past, and what each of its snapshots holds.
struct Past {
    events: Events,
    snapshots: Vec<(SnapshotId, Vec<Row>)>,
    /// The data files that hold an erased row.
    files: Vec<String>,
}

impl Past {
    async fn new(rig: &Rig) -> Self {
        let events = rig.events_by_day(0..0).await;
        let appended = events.append(input(&rows([0, 1, 2, 100, 101, 102, 200]))).await.unwrap();
        let files = events.live_data_files().await;
        let deleted = events.delete("id IN (0, 1, 101)").message("asked by row 100").await.unwrap();
        let snapshots = vec![
            (appended.snapshot.unwrap(), rows([0, 1, 2, 100, 101, 102, 200])),
            (deleted.snapshot.unwrap(), rows([2, 100, 102, 200])),
        ];
        Self { events, snapshots, files }
    }

    /// Fails unless every snapshot holds what it did, with the erased rows or wholly without them.
    async fn expect(&self, is_erased: bool, case: &str) {
        let newest = self.snapshots.last().map(|(_, rows)| (None, rows));
        for (snapshot, rows) in self.snapshots.iter().map(|(id, rows)| (Some(*id), rows)).chain(newest) {
            let kept: Vec<Row> = rows.iter().filter(|row| !(is_erased && ERASED.contains(&row.id))).cloned().collect();
            assert_same_rows(&self.events.read(snapshot).await, &kept, &format!("at {snapshot:?}, {case}"));
        }
    }

    async fn expect_finished(&self, receipt: &Receipt, case: &str) {
        self.expect(true, case).await;
        assert!(is_finished(&self.events.rig, receipt), "{case}: {receipt:?}");
        assert!(self.files.iter().all(|file| !std::fs::exists(file).unwrap()), "{case}: an old file is still there");
        let history = self.events.history().await.unwrap();
        assert!(history.iter().any(|commit| commit.message() == Some("asked by [erased]")), "{case}");
    }
}

/// The other checks' open transactions would hold a server's vacuum back, so only a file gets one.
fn erasure(rig: &Rig, table: &Table) -> Change<Receipt> {
    table.erase("name IN ('row 0', 'row 100', 'row 200')").vacuum(rig.database().is_file())
}

fn is_finished(rig: &Rig, receipt: &Receipt) -> bool {
    let is_excused = |place| place == Place::CatalogPages && !rig.database().is_file();
    receipt.remaining.iter().all(|remnant| is_excused(remnant.place))
}

pub(crate) async fn every_snapshot_loses_the_rows_and_undo_restores_the_others(rig: &Rig) {
    let past = Past::new(rig).await;
    let preview = rig.without_a_trace(erasure(rig, &past.events).dry_run(true)).await.unwrap();
    let refusal = rig.without_a_trace(erasure(rig, &past.events).max_rows(2)).await.unwrap_err();
    assert_error(&refusal, ErrorKind::Guard, &["3 stored rows"]);
    let declined = rig.without_a_trace(erasure(rig, &past.events).confirm_with(|_| async { false })).await;
    assert_error(&declined.unwrap_err(), ErrorKind::Guard, &["not confirmed"]);

    let receipt = erasure(rig, &past.events).await.unwrap();
    for counts in [&preview, &receipt] {
        assert_eq!((counts.rows_erased, counts.report.rows_deleted, counts.files_replaced), (3, 2, 3));
    }
    past.expect_finished(&receipt, "without a fault").await;
    assert_eq!(past.events.undo(past.snapshots[1].0).await.unwrap().rows_inserted, 2);
    assert_same_rows(&past.events.read(None).await, &rows([1, 2, 101, 102]), "after the undo");
}

pub(crate) async fn a_delete_that_was_planned_before_it_hits_the_right_row(rig: &Rig) {
    let past = Past::new(rig).await;
    let held = past.events.plan(past.events.delete("id = 102").retries(1)).await;
    erasure(rig, &*past.events.rival().await).await.unwrap();
    assert_eq!(held.finish().await.unwrap().attempts, 2);
    assert_same_rows(&past.events.read(None).await, &rows([2]), "after both");
}

pub(crate) async fn each_write_of_an_erasure_loses_its_answer(rig: &Rig) {
    sweep(rig, Fault::Cut(Moment::After), is_write).await;
}

/// The calls that change storage or end a transaction, and the one statement that lets go of the old files.
pub(super) fn is_write(call: &Call) -> bool {
    match call {
        Call::Statement(sql) => {
            sql == "COMMIT" || sql.starts_with("VACUUM") || sql.contains("scheduled_for_deletion (")
        }
        call => matches!(call, Call::Write(_) | Call::Remove(_)),
    }
}

/// Runs the erasure once for each call that is `wanted`, with the fault at that call, and then again without.
pub(super) async fn sweep(rig: &Rig, fault: Fault, wanted: fn(&Call) -> bool) {
    let (mut past, mut struck) = (Past::new(rig).await, Vec::new());
    for index in 0.. {
        let (writer, commits) = (past.events.rival().await, past.events.commits().await);
        let files = past.events.stored_files().await;
        let outcome = run_with_fault_among(wanted, &writer, erasure(rig, &writer), index, fault).await;
        let Some(call) = writer.probe.calls().into_iter().filter(wanted).nth(index) else { break };
        let case = format!("{fault:?} at call {index}, {call:?}");
        let is_new = past.events.commits().await > commits;
        past.expect(is_new, &case).await;
        match &outcome {
            Some(Ok(receipt)) if is_finished(rig, receipt) => past.expect_finished(receipt, &case).await,
            Some(Ok(_)) => assert!(is_new, "{case}: a receipt was given, and nothing changed"),
            Some(Err(error)) => {
                assert!(!is_new, "{case}: the erasure was committed, and reported as: {error}");
                assert_eq!(past.events.stored_files().await, files, "{case}: files were left or lost");
            }
            None => {}
        }
        if is_new || outcome.is_none() {
            let again = erasure(rig, &past.events).await.unwrap();
            assert_eq!(again.report.snapshot.is_none(), is_new, "{case}");
            past.expect_finished(&again, &case).await;
            rig.unregister_iceberg_tables().await;
            past = Past::new(rig).await;
        }
        struck.push(call);
    }
    assert!(struck.iter().any(Call::is_sql_commit) && struck.iter().any(|call| matches!(call, Call::Remove(_))));
}
