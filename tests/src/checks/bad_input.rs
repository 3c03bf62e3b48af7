//! Each mistake gets a message that names its cause, and the lake stays as it was.

use lakecull::{ErrorKind, SnapshotId};

use super::assert_error;
use crate::rig::Rig;
use crate::rows::{input, rows};

pub(crate) async fn an_unknown_name_gets_the_nearest(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let misspelt = rig.observer.table("main.evnts0").unwrap();
    assert_error(&rig.refusal(misspelt.delete_all()).await, ErrorKind::NotFound, &["evnts0", "events0"]);
    assert_error(&rig.refusal(misspelt.append(input(&rows(0..1)))).await, ErrorKind::NotFound, &["evnts0"]);
    assert_error(&rig.refusal(events.delete("scor > 1")).await, ErrorKind::InvalidInput, &["\"scor\"", "\"score\""]);
}

pub(crate) async fn a_condition_must_make_sense_for_its_columns(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    assert_error(&rig.refusal(events.delete("id = 'seven'")).await, ErrorKind::InvalidInput, &["seven", "BIGINT"]);
    assert_error(&rig.refusal(events.delete("id")).await, ErrorKind::InvalidInput, &["id"]);
    for malformed in ["", "id <", "id < 5; DROP TABLE events0", "id < 5 id > 3"] {
        assert_error(&rig.refusal(events.delete(malformed)).await, ErrorKind::InvalidInput, &[]);
    }
    let unknown = rig.refusal(events.delete("frobnicate(name) = 'x'")).await;
    assert!(unknown.to_string().contains("frobnicate"), "{unknown}");
}

pub(crate) async fn an_unknown_snapshot_is_named(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    let error = events.scan().snapshot(SnapshotId::new(987_654)).count().await.unwrap_err();
    assert_error(&error, ErrorKind::NotFound, &["987654"]);
}

pub(crate) async fn a_missing_or_truncated_file_is_named(rig: &Rig) {
    let events = rig.events([0..100, 100..200]).await;
    events.delete("id = 199").await.unwrap();
    for file in [events.live_data_files().await, events.live_delete_files().await].concat() {
        let whole = std::fs::read(&file).unwrap();
        // Half of a Puffin file can still hold its whole deletion vector.
        for damage in [Some(&whole[..16]), Some(&[]), None] {
            damage.map_or_else(|| std::fs::remove_file(&file), |part| std::fs::write(&file, part)).unwrap();
            assert_error(&rig.refusal(events.delete("id IN (1, 101)")).await, ErrorKind::Corrupt, &[&file]);
        }
        std::fs::write(&file, whole).unwrap();
    }
    events.expect_ids(0..199).await;
}
