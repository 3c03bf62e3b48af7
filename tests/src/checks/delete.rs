//! What a delete does when nothing interferes.

use lakecull::{Operation, col};

use super::{Files, all_but};
use crate::rig::Rig;
use crate::rows::{Row, input, rows};
use crate::seams::{Call, is_delete_file};

pub(crate) async fn rows_go_in_one_snapshot_and_the_old_one_stays(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    let commits = events.commits().await;
    let report = events.delete("id BETWEEN 90 AND 109").await.unwrap();
    assert_eq!((report.rows_deleted, report.rows_inserted, report.attempts), (20, 0, 1));
    assert_eq!(report.snapshot, events.state().await.snapshot);
    assert_eq!(events.commits().await, commits + 1);
    events.expect_ids((0..90).chain(110..200)).await;
}

pub(crate) async fn deleting_every_row_leaves_no_delete_file(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    let report = events.delete_all().await.unwrap();
    assert_eq!((report.rows_deleted, Files::of(&report)), (200, Files { dropped: 2, ..Files::NONE }));
    events.expect(&[]).await;
    assert!(events.live_data_files().await.is_empty());
    assert!(!events.stored_files().await.iter().any(|file| is_delete_file(file)));

    events.append(input(&rows(0..3))).await.unwrap();
    events.expect_ids(0..3).await;
}

pub(crate) async fn a_delete_that_finds_nothing_leaves_no_trace(rig: &Rig) {
    let (events, empty) = (rig.events([0..100, 100..200]).await, rig.events([]).await);
    events.delete("id = 7").await.unwrap();
    events.delete("id >= 100").await.unwrap();
    let conditions = ["id = 7", "id >= 100", "id < 0", "score = 7.5", "false", "name = NULL"];
    for change in conditions.map(|condition| events.delete(condition)).into_iter().chain([empty.delete_all()]) {
        let report = rig.without_a_trace(change).await.unwrap();
        assert_eq!((report.snapshot, report.rows_deleted, report.delete_files_written), (None, 0, 0));
    }
}

pub(crate) async fn a_whole_partition_is_dropped_and_part_of_one_is_masked(rig: &Rig) {
    let events = rig.events_by_day(0..300).await;
    let whole = events.delete("day = 1").await.unwrap();
    assert_eq!(Files::of(&whole), Files { skipped: 2, dropped: 1, ..Files::NONE });
    assert!(events.live_delete_files().await.is_empty());
    events.expect_ids((0..100).chain(200..300)).await;

    let part = events.delete("day = 2 AND id >= 250").await.unwrap();
    assert_eq!(Files::of(&part), Files { skipped: 1, scanned: 1, delete_files: 1, ..Files::NONE });
    assert_eq!(events.live_delete_files().await.len(), 1);
    events.expect_ids((0..100).chain(200..250)).await;
}

pub(crate) async fn a_lone_file_is_dropped_whole_or_masked_in_part(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    assert_eq!(Files::of(&events.delete("id < 100").await.unwrap()), Files { dropped: 1, ..Files::NONE });
    events.expect(&[]).await;

    let events = rig.one_file(0..100).await;
    let report = events.delete(col("id").lt(99)).await.unwrap();
    assert_eq!(Files::of(&report), Files { scanned: 1, delete_files: 1, ..Files::NONE });
    events.expect_ids([99]).await;
}

pub(crate) async fn each_of_several_files_meets_its_own_fate(rig: &Rig) {
    let events = rig.events([0..100, 100..200, 200..300]).await;
    let report = events.delete("id < 150").await.unwrap();
    assert_eq!(Files::of(&report), Files { skipped: 1, scanned: 1, dropped: 1, delete_files: 1 });
    assert_eq!((events.live_data_files().await.len(), events.live_delete_files().await.len()), (2, 1));
    events.expect_ids(150..300).await;
}

pub(crate) async fn a_file_that_a_scan_finds_wholly_matching_is_dropped(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let report = events.delete("name LIKE '%ow%'").await.unwrap();
    assert_eq!(Files::of(&report), Files { scanned: 1, dropped: 1, ..Files::NONE });
    events.expect(&[]).await;
}

pub(crate) async fn deletes_on_one_file_add_up_in_one_delete_file(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    for (condition, count, first_left) in [("id < 10", 10, 10), ("id < 25", 15, 25), ("id IN (3, 25)", 1, 26)] {
        assert_eq!(events.delete(condition).await.unwrap().rows_deleted, count);
        assert_eq!(events.live_delete_files().await.len(), 1);
        events.expect_ids(first_left..100).await;
    }
}

pub(crate) async fn a_file_emptied_by_two_deletes_is_dropped_with_its_delete_file(rig: &Rig) {
    // The first of these needs a scan; statistics settle the second.
    for rest in ["id >= 40 AND id < 100", "id < 100"] {
        let events = rig.events([0..100, 100..200]).await;
        events.delete("id < 40").await.unwrap();
        events.expect_ids(40..200).await;
        let report = events.delete(rest).await.unwrap();
        assert_eq!((report.rows_deleted, report.files_dropped, report.delete_files_written), (60, 1, 0));
        assert_eq!((events.live_data_files().await.len(), events.live_delete_files().await.len()), (1, 0));
        events.expect_ids(100..200).await;
    }
}

pub(crate) async fn a_file_that_statistics_settle_gets_no_request(rig: &Rig) {
    let events = rig.events([0..100, 100..200, 200..300]).await;
    let files = events.live_data_files().await;
    events.delete("id < 100").await.unwrap();
    let touches =
        |call: &Call| matches!(call, Call::Read(path) | Call::Write(path) | Call::Remove(path) if files.contains(path));
    assert_eq!(events.probe.count(touches), 0);

    events.delete("id < 150").await.unwrap();
    let mut read: Vec<Call> = events.probe.calls().into_iter().filter(touches).collect();
    read.dedup();
    assert_eq!(read.len(), 1, "only the file that is cut in two is opened: {read:?}");
    events.expect_ids(150..300).await;
}

pub(crate) async fn a_null_or_a_nan_prevents_the_proof(rig: &Rig) {
    let null = Row { score: None, ..Row::new(9) };
    let nan = Row { score: Some(f64::NAN), ..Row::new(9) };
    for (odd, condition) in
        [(&null, "score < 50"), (&null, "score <> 50"), (&null, "NOT score > 50"), (&nan, "score < 50")]
    {
        let events = rig.events([]).await;
        events.append(input(&[rows(0..9), vec![odd.clone()]].concat())).await.unwrap();
        let report = events.delete(condition).await.unwrap();
        assert_eq!(Files::of(&report), Files { scanned: 1, delete_files: 1, ..Files::NONE }, "{condition}");
        events.expect(std::slice::from_ref(odd)).await;
    }

    // NaN exceeds every number, the file's greatest included.
    let events = rig.events([]).await;
    events.append(input(&[rows(0..9), vec![nan]].concat())).await.unwrap();
    events.delete("score > 50").await.unwrap();
    events.expect_ids(0..9).await;
}

pub(crate) async fn other_tables_are_left_alone(rig: &Rig) {
    let (events, neighbour) = (rig.one_file(0..100).await, rig.one_file(0..100).await);
    events.delete("id = 5").await.unwrap();
    events.expect_ids(all_but(100, &[5])).await;
    neighbour.expect_ids(0..100).await;
}

pub(crate) async fn history_keeps_the_callers_words_as_they_are(rig: &Rig) {
    let words = r#"it's "quoted", \n \' ; -- 🙂 %s"#;
    let events = rig.one_file(0..100).await;
    let report = events.delete("name = 'a''b\\' OR id < 3").author(words).message(words).await.unwrap();
    let commit = events.newest_commit().await;
    assert_eq!(Some(commit.snapshot()), report.snapshot);
    assert_eq!((commit.author(), commit.message()), (Some(words), Some(words)));
    assert_eq!((commit.operation(), commit.rows_deleted()), (Some(Operation::Delete), Some(3)));
    assert!(commit.condition().unwrap().contains("id < 3"), "{commit:?}");
}

pub(crate) async fn names_and_partition_values_stay_text(rig: &Rig) {
    let table = rig.create_table(r#"main."it's ""odd"", a\b.c""#, Some("name")).await;
    let names = ["a/b", "50%", "%2F", "it's", r"back\slash", "", "NULL", "🙂", "a", "A", "a "];
    let all: Vec<Row> =
        (0..).zip(names).map(|(id, name)| Row { name: Some(name.to_owned()), ..Row::new(id) }).collect();
    table.append(input(&all)).await.unwrap();
    let events = crate::events::Events::named(rig, &table.name().to_string()).await;
    for (at, name) in names.into_iter().enumerate().rev() {
        assert_eq!(events.delete(col("name").eq(name)).await.unwrap().rows_deleted, 1, "{name}");
        events.expect_now(&all[..at]).await;
    }
    events.expect(&[]).await;
}
