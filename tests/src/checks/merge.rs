//! Merges: their rules, their races, and inputs that outgrow memory.

use std::collections::BTreeMap;

use lakecull::{Change, ConflictReason, ErrorKind, Input, Merge, ReadOptions, Report, Table};

use super::faults::{Fault, Trial, sweep};
use super::{all_but, assert_error, conflict};
use crate::rig::Rig;
use crate::rows::{Row, input, rows, rows_named, to_batch};
use crate::seams::Moment;

/// The rows updated, inserted and deleted.
pub(super) fn counts(report: &Report) -> (u64, u64, u64) {
    (report.rows_updated, report.rows_inserted, report.rows_deleted)
}

fn upsert(table: &Table, rows: &[Row]) -> Change {
    table.merge(input(rows), Merge::on(["id"]))
}

/// A change feed whose versions are the scores, and in which the name "gone" deletes.
fn feed() -> Merge {
    Merge::on(["id"]).delete_when("name = 'gone'").order_by("score")
}

fn event(id: i64, score: f64, name: &str) -> Row {
    Row { score: Some(score), name: Some(name.to_owned()), ..Row::new(id) }
}

fn text(rig: &Rig, name: &str, content: &str) -> Input {
    Input::files([rig.file(name, content)], ReadOptions::default())
}

pub(crate) async fn the_last_event_of_a_key_wins_and_a_late_one_is_ignored(rig: &Rig) {
    let events = rig.events([0..10, 1000..1010]).await;
    let log = [
        event(1, 30.0, "last"),
        event(1, 20.0, "first"),
        event(2, 20.0, "first"),
        event(2, 20.0, "later line"),
        event(3, 3.0, "gone"),
        event(4, 3.0, "gone"),
        event(5, 4.0, "late"),
        Row::new(6),
        event(20, 1.0, "new"),
        event(21, 1.0, "new"),
        event(21, 2.0, "gone"),
    ];
    let merge = || events.merge(input(&log), feed());
    let preview = rig.without_a_trace(merge().dry_run(true)).await.unwrap();
    assert_error(&rig.refusal(merge().max_rows(2)).await, ErrorKind::Guard, &["update or delete 3 rows"]);
    for report in [preview, merge().max_rows(3).await.unwrap()] {
        assert_eq!((counts(&report), report.files_scanned, report.files_skipped), ((2, 1, 1), 1, 1));
        let input = report.input.unwrap();
        assert_eq!((input.read, input.superseded, input.unchanged, input.late, input.absent), (11, 3, 1, 2, 1));
    }
    let changed = vec![log[0].clone(), log[3].clone(), log[8].clone()];
    events.expect(&[rows(all_but(10, &[1, 2, 3]).chain(1000..1010)), changed].concat()).await;
    let commit = events.newest_commit().await;
    assert_eq!((commit.rows_updated(), commit.rows_inserted(), commit.rows_deleted()), (Some(2), Some(1), Some(1)));
    assert_eq!(rig.without_a_trace(merge()).await.unwrap().snapshot, None);
}

pub(crate) async fn a_column_that_a_line_lacks_keeps_its_value_and_a_null_does_not(rig: &Rig) {
    let events = rig.events_by_day(0..4).await;
    let lines = r#"{"id": 0, "name": null, "lsn": 9}
        {"id": 1, "day": 7, "lsn": 10}
        {"id": 1, "day": 8, "lsn": 9}
        {"id": 2, "lsn": 9, "op": "D"}
        {"id": 3, "lsn": 9}
        {"id": 4, "score": 1.5, "lsn": 9}"#;
    let rules = || Merge::on(["id"]).delete_when("op = 'D'").order_by("lsn");
    assert_eq!(counts(&events.merge(text(rig, "feed.jsonl", lines), rules()).await.unwrap()), (2, 1, 1));
    let new = Row { id: 4, day: None, score: Some(1.5), name: None };
    events.expect(&[Row { name: None, ..Row::new(0) }, Row { day: Some(7), ..Row::new(1) }, Row::new(3), new]).await;

    // Superseded lines still give the columns that the last one lacks, unless they are late or a delete follows them.
    let lines = r#"{"id": 3, "name": "folded", "score": 5}
        {"id": 3, "score": 6}
        {"id": 1, "name": "late", "score": 0}
        {"id": 1, "day": 9, "score": 6}
        {"id": 8, "name": "deleted", "score": 1}
        {"id": 8, "op": "D", "score": 2}
        {"id": 8, "day": 2, "score": 3}
        {"id": 8, "score": 4}"#;
    let by_score = Merge::on(["id"]).delete_when("op = 'D'").order_by("score");
    events.merge(text(rig, "ragged.jsonl", lines), by_score).await.unwrap();
    let mut all = vec![
        Row { name: None, ..Row::new(0) },
        Row { day: Some(9), ..event(1, 6.0, "row 1") },
        event(3, 6.0, "folded"),
        Row { id: 4, day: None, score: Some(1.5), name: None },
        Row { id: 8, day: Some(2), score: Some(4.0), name: None },
    ];
    events.expect(&all).await;

    // Quoted numbers order as numbers, and an empty column takes the type that the condition needs.
    let quiet = "{\"id\": 3, \"name\": \"ten\", \"lsn\": \"10\", \"gone\": null}\n{\"id\": 3, \"name\": \"nine\", \"lsn\": \"9\"}";
    events.merge(text(rig, "quiet.jsonl", quiet), Merge::on(["id"]).delete_when("gone").order_by("lsn")).await.unwrap();
    all[2].name = Some("ten".to_owned());
    events.expect(&all).await;

    let blind = text(rig, "blind.jsonl", "{\"id\": 3}\n{\"id\": 1, \"name\": \"a\"}");
    let error = rig.refusal(events.merge(blind, Merge::on(["id"]).delete_when("name IS NULL"))).await;
    assert_error(&error, ErrorKind::InvalidInput, &["lacks it"]);

    for (name, content) in [("empty.jsonl", ""), ("empty.csv", "id,op,lsn\n")] {
        assert_eq!(
            counts(&rig.without_a_trace(events.merge(text(rig, name, content), rules())).await.unwrap()),
            (0, 0, 0)
        );
    }
}

pub(crate) async fn an_input_that_could_mean_two_things_is_refused(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    for (content, rules, words) in [
        ("id,name\n1,a\n77,b\n77,c\n", Merge::on(["id"]), &["id = \"77\"", "`Merge::order_by`"][..]),
        ("id,day\n1,0\n2,\n", Merge::on(["id", "day"]), &["line 3", "`Change::match_nulls`"]),
        ("id,score\n1,5\n2,\n", Merge::on(["id"]).order_by("score"), &["line 3", "score"]),
        ("id,at\n1,v9\n1,v10\n", Merge::on(["id"]).order_by("at"), &["\"v9\" and \"v10\""]),
        ("id,nmae\n1,a\n", Merge::on(["id"]), &["nmae", "`ReadOptions::ignore_extra_columns`"]),
        ("id,op,ts\n1,D,5\n", Merge::on(["id"]).delete_when("op = 'D'"), &["\"ts\""]),
        ("id,op\n1,D\n", Merge::on(["id"]).delete_when("kind = 'D'"), &["kind"]),
        ("id,day\n1,0\n", Merge::on(["id"]).delete_when("name = 'gone'"), &["no column \"name\""]),
        ("name,day\nnew,0\n", Merge::on(["name"]), &["name = \"new\"", "\"id\", which is NOT NULL"]),
        ("name\nrow 1\n", Merge::on(["id"]), &["no column \"id\""]),
    ] {
        let error = rig.refusal(events.merge(text(rig, "doubtful.csv", content), rules)).await;
        assert_error(&error, ErrorKind::InvalidInput, words);
    }
}

pub(crate) async fn a_key_that_the_table_holds_twice_updates_both_rows(rig: &Rig) {
    let events = rig.events([0..3, 2..4]).await;
    let new = [Row { score: Some(f64::NAN), ..Row::new(2) }, Row { score: Some(-0.0), ..Row::new(0) }];
    assert_eq!(counts(&upsert(&events, &new).await.unwrap()), (3, 0, 0));
    events.expect(&[rows([1, 3]), new.to_vec(), new[..1].to_vec()].concat()).await;
    let other_nan = [Row { score: Some(-f64::NAN), ..Row::new(2) }];
    assert_eq!(rig.without_a_trace(upsert(&events, &other_nan)).await.unwrap().snapshot, None);
}

/// The stored rows are many, so that a merge in memory first reads only some of their columns.
pub(crate) async fn a_random_feed_equals_a_model_in_memory_and_on_disk(rig: &Rig) {
    for (seed, spill_after) in [(1, usize::MAX), (2, 200_000)] {
        let events = rig.events([0..3000, 3000..6000]).await;
        events.delete("id BETWEEN 10 AND 19").await.unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut log: Vec<Row> = (0..18_000)
            .map(|line| {
                // One key has more events than a round holds.
                let id = if line % 4 == 0 { 77 } else { random.i64(0..7000) };
                let name = match random.u8(..10) {
                    0 => Some("gone".to_owned()),
                    1 => Row::new(id).name,
                    _ => Some(format!("line {line}")),
                };
                Row {
                    name,
                    score: Row::new(id).score.map(|score| score + f64::from(random.i8(-1..=1))),
                    ..Row::new(id)
                }
            })
            .collect();
        let batches: Vec<_> = log.chunks(500).map(to_batch).collect();
        let report = events.merge(Input::batches(batches), feed()).spill_after(spill_after).await.unwrap();

        log.sort_by(|left, right| left.score.unwrap().total_cmp(&right.score.unwrap()));
        let last: BTreeMap<i64, Row> = log.into_iter().map(|row| (row.id, row)).collect();
        let mut model: BTreeMap<i64, Row> = (0..10).chain(20..6000).map(|id| (id, Row::new(id))).collect();
        let (mut updated, mut inserted, mut deleted) = (0, 0, 0);
        for (id, event) in last {
            match (model.get(&id), event.name.as_deref() == Some("gone")) {
                (Some(old), _) if event.score < old.score => {}
                (_, true) => deleted += u64::from(model.remove(&id).is_some()),
                (old, false) => {
                    inserted += u64::from(old.is_none());
                    updated += u64::from(old.is_some_and(|old| (old.score, &old.name) != (event.score, &event.name)));
                    model.insert(id, event);
                }
            }
        }
        assert_eq!(counts(&report), (updated, inserted, deleted));
        events.expect(&model.into_values().collect::<Vec<_>>()).await;
    }
}

pub(crate) async fn two_merges_of_one_new_key_leave_one_row(rig: &Rig) {
    for spill_after in [usize::MAX, 1] {
        let events = rig.one_file(0..10).await;
        let merge = || upsert(&events, &rows_named([50], "ours")).spill_after(spill_after);
        let (held, retrying) = (events.plan(merge()).await, events.plan(merge().retries(1)).await);
        upsert(&*events.rival().await, &rows_named([50], "theirs")).await.unwrap();
        conflict(held.finish().await, ConflictReason::RowsAdded);
        assert_eq!(counts(&retrying.finish().await.unwrap()), (1, 0, 0));
        events.expect(&[rows(0..10), rows_named([50], "ours")].concat()).await;
    }
}

pub(crate) async fn merges_of_distant_keys_both_commit_at_the_first_try(rig: &Rig) {
    for spill_after in [usize::MAX, 1] {
        let events = rig.events([0..10, 100..110]).await;
        let held = events.plan(upsert(&events, &rows_named([5, 20], "a")).spill_after(spill_after)).await;
        upsert(&*events.rival().await, &rows_named([105, 120], "b")).await.unwrap();
        assert_eq!(held.finish().await.unwrap().attempts, 1);
        let untouched = rows((0..10).chain(100..110).filter(|id| id % 100 != 5));
        events.expect(&[untouched, rows_named([5, 20], "a"), rows_named([105, 120], "b")].concat()).await;
    }
}

pub(crate) async fn a_row_that_was_skipped_as_unchanged_must_still_be_there(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let held = events.plan(upsert(&events, &rows([5, 50])).retries(1)).await;
    events.rival().await.delete("id = 5").await.unwrap();
    assert_eq!(counts(&held.finish().await.unwrap()), (0, 2, 0));
    events.expect_ids((0..10).chain([50])).await;
}

pub(crate) async fn a_merge_is_made_once_for_its_key_and_can_be_undone(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    let log = [event(1, 9.0, "changed"), event(101, 101.0, "gone"), event(300, 1.0, "new")];
    let merge = |rules: Merge| events.merge(input(&log), rules).idempotency_key("batch 7");
    let first = merge(feed()).await.unwrap();
    let again = rig.without_a_trace(merge(feed())).await.unwrap();
    assert_eq!((again.replayed, again.snapshot, counts(&again)), (true, first.snapshot, (1, 1, 1)));
    assert_error(&rig.refusal(merge(Merge::on(["id"]))).await, ErrorKind::InvalidInput, &["another request"]);

    let later = upsert(&events, &rows_named([1], "changed again")).await.unwrap().snapshot.unwrap();
    assert_error(&rig.refusal(events.undo(first.snapshot.unwrap())).await, ErrorKind::Guard, &[&later.to_string()]);
    events.undo(later).await.unwrap();
    events.undo(first.snapshot.unwrap()).await.unwrap();
    events.expect_ids(0..200).await;
}

pub(crate) async fn a_delete_is_not_undone_beside_a_later_merge_of_its_key(rig: &Rig) {
    let events = rig.one_file(0..10).await;
    let delete = events.delete("id = 5").await.unwrap().snapshot.unwrap();
    upsert(&events, &rows_named([5], "back")).await.unwrap();
    assert_error(&rig.refusal(events.undo(delete)).await, ErrorKind::Guard, &["`Change::force`"]);
}

async fn a_merge(rig: &Rig) -> Trial {
    let events = rig.one_file(0..3).await;
    let log = [event(0, 9.0, "changed"), event(1, 9.0, "gone"), event(7, 9.0, "new")];
    let new = vec![log[0].clone(), Row::new(2), log[2].clone()];
    Trial { events, change: Box::new(move |table: &Table| table.merge(input(&log), feed())), old: rows(0..3), new }
}

pub(crate) async fn each_call_of_a_merge_loses_its_answer(rig: &Rig) {
    sweep(rig, a_merge, Fault::Cut(Moment::After)).await;
}
