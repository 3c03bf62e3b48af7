//! Undo and idempotency keys, in every format.

use lakecull::{Change, ErrorKind, Keys, Operation, Replace, SnapshotId, Table, Zone};

use super::faults::{Fault, Trial, sweep};
use super::{all_but, assert_error, matching};
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{Row, input, rows, rows_named};
use crate::seams::Moment;

pub(super) async fn committed(change: Change) -> SnapshotId {
    change.await.unwrap().snapshot.unwrap()
}

fn by_id() -> Replace {
    Replace::On(vec!["id".to_owned()])
}

fn ids(ids: impl IntoIterator<Item = i64>) -> Keys {
    Keys::new(lakecull::Input::batches([crate::rows::to_batch(&rows(ids)).project(&[0]).unwrap()]), ["id"])
}

/// Fails unless the undo is refused because of the later snapshot, and leaves no trace.
async fn expect_blocked(events: &Events, snapshot: SnapshotId, later: SnapshotId) {
    let error = events.rig.refusal(events.undo(snapshot)).await;
    assert_error(&error, ErrorKind::Guard, &[&format!("later snapshot {later} "), "force"]);
}

pub(crate) async fn a_delete_an_overwrite_and_an_append_are_each_taken_back(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    for (change, removed_and_restored) in [
        (events.delete("id < 105"), (0, 105)),
        (events.overwrite(input(&rows_named(150..250, "new")), Replace::Partitions), (100, 100)),
        (events.overwrite(input(&rows_named([7, 300], "new")), by_id()), (2, 1)),
        (events.append(input(&rows(195..205))), (10, 0)),
    ] {
        let report = change.await.unwrap();
        assert!(report.undoable);
        let undo = events.undo(report.snapshot.unwrap()).await.unwrap();
        assert_eq!((undo.rows_deleted, undo.rows_inserted), removed_and_restored);
        assert!(!undo.undoable);
        assert_eq!(events.newest_commit().await.operation(), Some(Operation::Undo));
        events.expect_ids(0..200).await;
    }
    let undo = events.newest_commit().await.snapshot();
    assert_error(&rig.refusal(events.undo(undo)).await, ErrorKind::InvalidInput, &["is an undo"]);
}

pub(crate) async fn a_tables_first_append_is_taken_back(rig: &Rig) {
    let events = rig.events([0..10, 10..20]).await;
    let history = events.history().await.unwrap();
    let first = history.iter().find(|commit| commit.operation() == Some(Operation::Append)).unwrap();
    let upsert = committed(events.overwrite(input(&rows_named([1], "new")), by_id())).await;
    expect_blocked(&events, first.snapshot(), upsert).await;
    events.undo(upsert).await.unwrap();
    events.undo(first.snapshot()).await.unwrap();
    events.expect_ids(10..20).await;
}

pub(crate) async fn replaced_rows_are_not_doubled_unless_forced(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let first = committed(events.overwrite(input(&rows_named([1], "first")), by_id())).await;
    let second = committed(events.overwrite(input(&rows_named([1], "second")), by_id())).await;
    expect_blocked(&events, first, second).await;
    events.undo(first).force(true).await.unwrap();
    events.expect(&[rows(0..10), rows_named([1], "second")].concat()).await;
    // This would bring back the row that the first overwrite added.
    expect_blocked(&events, second, events.newest_commit().await.snapshot()).await;
}

/// Row 1 is out of the table while each later change runs.
pub(crate) async fn a_later_change_blocks_it_only_if_it_might_have_matched(rig: &Rig) {
    type Later = fn(&Table) -> Change;
    let cases: [(Later, bool); 18] = [
        (|table| table.append(input(&rows([1]))), true),
        (|table| table.append(input(&rows([2]))), false),
        (|table| table.delete("id >= 105"), false),
        (|table| table.delete("id < 3"), true),
        (|table| table.delete("name = 'row 5'"), false),
        (|table| table.delete("name IN ('row 5', 'row 6') AND id < 9"), false),
        // One of the texts matched no row, so it is not known.
        (|table| table.delete("name IN ('row 5', 'row 1')"), true),
        (|table| table.delete("name LIKE 'row 10%'"), true),
        (|table| table.delete("name LIKE 'row 10%' AND day = 1"), false),
        (|table| table.delete_keys(ids([5, 6])), false),
        (|table| table.delete_keys(ids([5, 1])), true),
        (|table| table.delete_keys(ids([5, 1]).filter("id > 2")), false),
        (|table| table.overwrite(input(&rows([2, 500])), by_id()), false),
        (|table| table.overwrite(input(&rows([1])), by_id()), true),
        (|table| table.overwrite(input(&rows([150])), Replace::Partitions), false),
        (|table| table.overwrite(input(&rows([50])), Replace::Partitions), true),
        (|table| table.overwrite(input(&rows_named([500], "new")), matching("name = 'new'")), false),
        (|table| table.overwrite(input(&rows([500])), Replace::All), true),
    ];
    for (index, (later, blocks)) in cases.into_iter().enumerate() {
        println!("case {index}");
        let events = rig.events_by_day(0..110).await;
        let snapshot = committed(events.delete("id = 1")).await;
        let later = committed(later(&events)).await;
        let mut expected = events.read(None).await;
        if blocks {
            expect_blocked(&events, snapshot, later).await;
            events.undo(later).await.unwrap();
            expected = rows(all_but(110, &[1]));
        }
        events.undo(snapshot).await.unwrap();
        expected.push(Row::new(1));
        events.expect(&expected).await;
    }
}

pub(crate) async fn a_reload_is_noticed_though_the_history_hides_the_condition(rig: &Rig) {
    for condition in ["name LIKE '%w 1'", "upper(NAME) = 'ROW 1' OR id < 0"] {
        let events = rig.one_file(0..5).await;
        let snapshot = committed(events.delete(condition)).await;
        committed(events.append(input(&rows([5])))).await;
        let reload = committed(events.append(input(&rows([1])))).await;
        expect_blocked(&events, snapshot, reload).await;
        events.undo(reload).await.unwrap();
        events.undo(snapshot).await.unwrap();
        events.expect(&rows(0..6)).await;
    }
}

pub(crate) async fn a_later_condition_is_read_with_its_own_clock(rig: &Rig) {
    // This is FALSE in Tokyo and TRUE in UTC.
    let zoned = "id = 2 OR (id = 1 AND TIMESTAMPTZ '2020-01-01 03:00:00' > TIMESTAMPTZ '2020-01-01 00:00:00+00')";
    for (zone, blocks) in [("Asia/Tokyo", false), ("UTC", true)] {
        let events = rig.one_file(0..10).await;
        let snapshot = committed(events.delete("id = 1")).await;
        let later = committed(events.delete(zoned).time_zone(zone.parse::<Zone>().unwrap())).await;
        if blocks {
            expect_blocked(&events, snapshot, later).await;
        } else {
            events.undo(snapshot).await.unwrap();
            events.expect_ids(all_but(10, &[2])).await;
        }
    }
}

pub(crate) async fn a_change_that_commits_meanwhile_blocks_it_too(rig: &Rig) {
    let events = rig.events([0..10, 10..20]).await;
    let snapshot = committed(events.delete("id < 10")).await;
    // The rival touches no file that the undo does.
    let held = events.plan(events.undo(snapshot).retries(3)).await;
    let later = committed(events.rival().await.overwrite(input(&rows_named([1], "new")), by_id())).await;
    assert_error(&held.finish().await.unwrap_err(), ErrorKind::Guard, &[&format!("later snapshot {later} ")]);
    events.undo(later).await.unwrap();

    let held = events.plan(events.undo(snapshot).retries(3)).await;
    events.rival().await.delete("id = 15").await.unwrap();
    held.finish().await.unwrap();
    events.expect_ids(all_but(20, &[15])).await;
}

/// Equal rows from two appends share the files of an undo, and each append takes its own copies away.
pub(crate) async fn added_rows_are_followed_through_deletes_and_undos(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let first = committed(events.append(input(&rows(5..15)))).await;
    let second = committed(events.append(input(&rows(5..15)))).await;
    events.undo(committed(events.delete("id BETWEEN 3 AND 12")).await).await.unwrap();
    events.delete("id IN (6, 14)").await.unwrap();
    assert_eq!(events.undo(first).await.unwrap().rows_deleted, 8);
    assert_eq!(events.undo(second).await.unwrap().rows_deleted, 8);
    events.expect_ids(all_but(10, &[6])).await;
}

pub(crate) async fn twice_is_harmless_and_so_is_twice_at_once(rig: &Rig) {
    let events = rig.events([0..10, 10..20]).await;
    let snapshot = committed(events.delete("id < 15")).await;
    let held = events.plan(events.undo(snapshot)).await;
    let first = committed(events.rival().await.undo(snapshot)).await;
    for again in [held.finish().await.unwrap(), rig.without_a_trace(events.undo(snapshot)).await.unwrap()] {
        assert_eq!((again.replayed, again.snapshot, again.rows_inserted), (true, Some(first), 15));
    }
    events.expect_ids(0..20).await;
}

pub(crate) async fn a_key_replays_only_its_own_request(rig: &Rig) {
    type Request = fn(&Table) -> Change;
    let requests: [Request; 10] = [
        |table| table.delete("name = 'row 1'"),
        |table| table.delete("name = 'row 2'"),
        |table| table.delete_keys(ids([3])),
        |table| table.delete_keys(ids([4])),
        |table| table.append(input(&rows([20]))),
        |table| table.append(input(&rows([21]))),
        |table| table.overwrite(input(&rows_named([5], "one")), by_id()),
        |table| table.overwrite(input(&rows_named([5], "two")), by_id()),
        |table| table.overwrite(input(&rows_named([5], "two")), matching("id = 5")),
        |table| table.overwrite(input(&rows_named([5], "two")), Replace::All),
    ];
    let events = rig.one_file(0..10).await;
    for (index, pair) in requests.windows(2).enumerate() {
        let key = format!("key {index}");
        let snapshot = committed(pair[0](&events).idempotency_key(&key)).await;
        let again = rig.without_a_trace(pair[0](&events).idempotency_key(&key)).await.unwrap();
        assert_eq!((again.replayed, again.snapshot), (true, Some(snapshot)), "request {index}");
        let error = rig.refusal(pair[1](&events).idempotency_key(&key)).await;
        assert_error(&error, ErrorKind::InvalidInput, &["idempotency key", &format!("snapshot {snapshot}")]);
    }
}

pub(crate) async fn a_key_is_not_reused_for_another_undo_or_after_its_own(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let one = committed(events.delete("id = 1").idempotency_key("one")).await;
    let two = committed(events.delete("id = 2")).await;
    events.undo(one).idempotency_key("back").await.unwrap();
    assert!(events.undo(one).idempotency_key("another").await.unwrap().replayed);
    assert_error(&rig.refusal(events.undo(two).idempotency_key("back")).await, ErrorKind::InvalidInput, &["key"]);
    // A replay would report a delete whose rows are back in the table.
    assert_error(&rig.refusal(events.delete("id = 1").idempotency_key("one")).await, ErrorKind::Guard, &["undone"]);
    events.expect_ids(all_but(10, &[2])).await;
}

pub(crate) async fn the_record_holds_no_text_of_a_condition(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    events.delete("name = 'row 7' AND id < 9").await.unwrap();
    let commit = events.newest_commit().await;
    assert_eq!(commit.condition(), Some("name = <text> AND id < 9"));
}

pub(crate) async fn guards_apply(rig: &Rig) {
    let events = rig.one_file(0..20).await;
    let snapshot = committed(events.delete("id < 15")).await;
    let preview = rig.without_a_trace(events.undo(snapshot).dry_run(true)).await.unwrap();
    assert_eq!((preview.rows_inserted, preview.snapshot), (15, None));
    assert_error(&rig.refusal(events.undo(snapshot).max_rows(14)).await, ErrorKind::Guard, &["15"]);
    assert!(rig.refusal(events.undo(SnapshotId::new(987_654))).await.to_string().contains("snapshot 987654"));
}

pub(crate) async fn each_call_loses_its_answer(rig: &Rig) {
    let set_up = async |rig: &Rig| {
        let events = rig.one_file(0..10).await;
        let snapshot = committed(events.delete("id < 5")).await;
        Trial {
            events,
            change: Box::new(move |table: &Table| table.undo(snapshot)),
            old: rows(5..10),
            new: rows(0..10),
        }
    };
    sweep(rig, set_up, Fault::Cut(Moment::After)).await;
}
