//! Deleting by a list of keys.

use lakecull::{ErrorKind, Input, KeyName, Keys, ReadOptions};

use super::{Files, all_but, assert_error};
use crate::rig::Rig;
use crate::rows::{Row, input};

fn keys(rig: &Rig, file: &str, content: impl AsRef<[u8]>, on: &str) -> Keys {
    Keys::new(Input::files([rig.file(file, content)], ReadOptions::default()), KeyName::parse_list(on).unwrap())
}

pub(crate) async fn the_report_accounts_for_every_key(rig: &Rig) {
    let events = rig.events([0..100, 100..200, 200..300]).await;
    events.delete("id = 9").await.unwrap();
    let list = "uid,reason\n3,a\n3,repeated\n,blank\n250,b\n9,already gone\n4711,never there\n";
    let report = events.delete_keys(keys(rig, "keys.csv", list, "uid=id")).await.unwrap();
    let counts = report.keys.unwrap();
    assert_eq!((report.rows_deleted, counts.read, counts.blank, counts.distinct, counts.unmatched), (2, 5, 1, 4, 2));
    assert_eq!(Files::of(&report), Files { skipped: 1, scanned: 2, delete_files: 2, ..Files::NONE });
    events.expect_ids(all_but(300, &[3, 9, 250])).await;
}

pub(crate) async fn a_composite_key_matches_as_a_whole(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    let list =
        "{\"day\": 0, \"id\": 1}\n{\"day\": 1, \"id\": 101}\n{\"day\": 1, \"id\": 2}\n{\"day\": 0, \"id\": 102}\n";
    let report = events.delete_keys(keys(rig, "keys.jsonl", list, "day, id")).await.unwrap();
    assert_eq!(report.keys.unwrap().unmatched, 2);
    events.expect_ids(all_but(200, &[1, 101])).await;
}

pub(crate) async fn keys_take_the_columns_type_and_a_blank_matches_nothing(rig: &Rig) {
    let names = [Some("007"), Some("7"), Some("7.0"), Some(""), None];
    let all: Vec<Row> =
        (0..).zip(names).map(|(id, name)| Row { name: name.map(str::to_owned), ..Row::new(id) }).collect();
    let events = rig.events([]).await;
    events.append(input(&all)).await.unwrap();
    events.delete_keys(keys(rig, "keys.csv", "name,note\n007,a\n,b\n", "name")).await.unwrap();
    events.expect(&all[1..]).await;
}

pub(crate) async fn a_condition_narrows_the_list(rig: &Rig) {
    let events = rig.events_by_day(0..200).await;
    events.delete_keys(keys(rig, "keys.csv", "id\n1\n101\n", "id").filter("day = 1")).await.unwrap();
    events.expect_ids(all_but(200, &[101])).await;
}

pub(crate) async fn a_spreadsheets_file_gives_the_clean_files_result(rig: &Rig) {
    let saved = "\u{FEFF}Leavers, March\r\n\r\nNote;ID\r\n\"a;b\";\"3\"\r\n\r\nc;5\r\nc;5\r\n";
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [saved.as_bytes().to_vec(), utf16] {
        let events = rig.one_file(0..10).await;
        events.delete_keys(keys(rig, "keys.csv", content, "id")).await.unwrap();
        events.expect_ids(all_but(10, &[3, 5])).await;
    }
}

pub(crate) async fn a_doubtful_list_deletes_nothing(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    for (list, cause) in [("user,note\n1,a\n", "user"), ("id\n1\n1.2E+11\n", "allow_exponent"), ("id\n1\ntwo\n", "two")]
    {
        let error = rig.refusal(events.delete_keys(keys(rig, "keys.csv", list, "id"))).await;
        assert_error(&error, ErrorKind::InvalidInput, &[cause]);
    }
    let nothing = rig.without_a_trace(events.delete_keys(keys(rig, "keys.csv", "id\n", "id"))).await.unwrap();
    assert_eq!((nothing.snapshot, nothing.rows_deleted), (None, 0));
}

pub(crate) async fn the_catalog_never_learns_the_keys(rig: &Rig) {
    let events = rig.one_file(0..100).await;
    events.delete_keys(keys(rig, "keys.csv", "name\nrow 42\nana@example.org\n", "name")).await.unwrap();
    let commit = events.newest_commit().await;
    assert!(commit.condition().unwrap().contains("2 keys"), "{commit:?}");
    assert!(!format!("{commit:?}").contains("example.org"));
    assert_eq!(events.probe.count(|call| format!("{call:?}").contains("example.org")), 0);
    events.expect_ids(all_but(100, &[42])).await;
}
