//! Which snapshots an expiry takes, and what it leaves in the metadata.

use std::time::Duration;

use serde_json::json;

use super::*;

const HOUR_MS: i64 = 3_600_000;

/// References, properties and an age in hours; then the snapshots that stay, and the references that go.
type Case<'a> = (Json, &'a [(&'a str, &'a str)], Option<u64>, &'a [i64], &'a [&'a str]);

impl Lake {
    pub(super) async fn expire(&self, hours: Option<u64>) -> Result<Expired> {
        let older_than = hours.map(|hours| Duration::from_secs(hours * 3600));
        let request =
            ExpireRequest { table: Some(self.name.clone()), older_than, now: chrono::Utc::now(), dry_run: false };
        self.catalog.expire(&request).await
    }
}

/// A table whose snapshots 1 to 6 are 150, 125, 100, 75, 50 and 25 hours old. The fourth is staged on the second, and the
/// others make the main branch.
async fn aged(refs: Json, properties: &[(&str, &str)]) -> Lake {
    let lake = Lake::new(2).await;
    lake.append(&[1]).await;
    lake.edit(|table| {
        let (model, now) = (table["snapshots"][0].clone(), chrono::Utc::now().timestamp_millis());
        let time = |id: i64| now - (7 - id) * 25 * HOUR_MS;
        let snapshot = |(id, parent): (i64, Option<i64>)| {
            let mut snapshot = model.clone();
            let own = [("snapshot-id", Some(id)), ("parent-snapshot-id", parent), ("sequence-number", Some(id))];
            own.into_iter()
                .chain([("timestamp-ms", Some(time(id)))])
                .for_each(|(key, value)| snapshot[key] = json!(value));
            snapshot
        };
        table["snapshots"] = (1..).zip([None, Some(1), Some(2), Some(2), Some(3), Some(5)]).map(snapshot).collect();
        table["snapshot-log"] = [1, 2, 3, 5, 6].map(|id| json!({ "snapshot-id": id, "timestamp-ms": time(id) })).into();
        table["statistics"] = [1, 6].map(|id| json!({ "snapshot-id": id, "statistics-path": "s" })).into();
        table["partition-statistics"] = table["statistics"].clone();
        (table["current-snapshot-id"], table["refs"]) = (json!(6), refs);
    })
    .await;
    lake.set(properties).await;
    lake
}

fn ids(list: &Json) -> Vec<i64> {
    list.as_array().unwrap().iter().map(|item| item["snapshot-id"].as_i64().unwrap()).collect()
}

#[tokio::test]
async fn retention_settings_decide_what_stays() {
    let hours = |hours: i64| hours * HOUR_MS;
    let one = |name: &str, kind: &str, id: i64, key: &str, value: i64| json!({ name: { "type": kind, "snapshot-id": id, key: value } });
    let (age, count, ref_age) = ("max-snapshot-age-ms", "min-snapshots-to-keep", "max-ref-age-ms");
    let table_age = [("history.expire.max-snapshot-age-ms", "216000000")];
    let table_count = [("history.expire.min-snapshots-to-keep", "3")];
    let table_ref_age = [("history.expire.max-ref-age-ms", "1")];
    let cases: [Case<'_>; 14] = [
        (json!({}), &[], None, &[3, 4, 5, 6], &[]),
        (json!({}), &[], Some(0), &[6], &[]),
        (json!({}), &table_age, None, &[5, 6], &[]),
        (json!({}), &table_age, Some(80), &[4, 5, 6], &[]),
        (json!({}), &table_count, Some(0), &[3, 5, 6], &[]),
        (one("main", "branch", 6, count, 2), &table_count, Some(0), &[5, 6], &[]),
        (one("main", "branch", 6, age, hours(130)), &[], Some(0), &[2, 3, 5, 6], &[]),
        (one("main", "branch", 6, age, hours(1)), &[], Some(200), &[4, 6], &[]),
        (one("main", "branch", 6, ref_age, 1), &table_ref_age, Some(0), &[6], &[]),
        (one("v1", "tag", 2, ref_age, hours(130)), &table_count, Some(0), &[2, 3, 5, 6], &[]),
        (one("v1", "tag", 2, ref_age, hours(120)), &[], Some(0), &[6], &["v1"]),
        (one("v1", "tag", 2, ref_age, hours(130)), &table_ref_age, Some(0), &[2, 6], &[]),
        (one("audit", "branch", 4, count, 2), &[], Some(0), &[2, 4, 6], &[]),
        (one("audit", "branch", 4, count, 2), &table_ref_age, Some(0), &[6], &["audit"]),
    ];
    for (refs, properties, older_than, kept, removed_refs) in cases {
        let lake = aged(refs.clone(), properties).await;
        let expired = lake.expire(older_than).await.unwrap();
        let (table, case) = (lake.document().await, format!("{refs} {properties:?} {older_than:?}"));
        assert_eq!(ids(&table["snapshots"]), kept, "{case}");
        let gone: Vec<_> = (1..=6).filter(|id| !kept.contains(id)).map(SnapshotId::new).collect();
        assert_eq!((expired.snapshots, expired.snapshots_kept), (gone, kept.len() as u64), "{case}");
        assert_eq!(expired.references, removed_refs, "{case}");
        assert!(removed_refs.iter().all(|name| table["refs"].get(name).is_none()), "{case}");

        let location = lake.metadata().await.location.clone();
        assert_eq!(lake.expire(older_than).await.unwrap().snapshots, [], "{case}");
        assert_eq!(lake.metadata().await.location, location);
    }
}

#[tokio::test]
async fn the_log_is_cut_through_the_last_gap_and_statistics_go_with_their_snapshots() {
    let lake = aged(json!({ "v1": { "type": "tag", "snapshot-id": 2 } }), &[]).await;
    let expired = lake.expire(Some(60)).await.unwrap();
    assert_eq!(expired.notes, ["n.t keeps 1 old snapshot because of tag v1"]);
    let table = lake.document().await;
    let lists = ["snapshots", "snapshot-log", "statistics", "partition-statistics"].map(|key| ids(&table[key]));
    assert_eq!(lists, [vec![2, 5, 6], vec![5, 6], vec![6], vec![6]]);
    assert_eq!(table["last-sequence-number"], 6);
}

#[tokio::test]
async fn a_table_that_forbids_it_or_has_an_unreadable_setting_loses_nothing() {
    let lake = aged(json!({}), &[("history.expire.min-snapshots-to-keep", "ten")]).await;
    assert_refused(lake.expire(Some(0)).await, ErrorKind::InvalidInput, "min-snapshots-to-keep is 'ten'");

    lake.set(&[("gc.enabled", "false")]).await;
    assert_refused(lake.expire(Some(0)).await, ErrorKind::Unsupported, "gc.enabled");
    assert_refused(lake.catalog.cleanup_scope(Some(&lake.name)).await, ErrorKind::Unsupported, "gc.enabled");
    let request = ExpireRequest { table: None, older_than: None, now: chrono::Utc::now(), dry_run: false };
    let (expired, scope) =
        (lake.catalog.expire(&request).await.unwrap(), lake.catalog.cleanup_scope(None).await.unwrap());
    assert!(expired.notes[0].contains("gc.enabled") && scope.notes == expired.notes && scope.folders.is_empty());
    assert_eq!(lake.metadata().await.snapshots().count(), 6);
}
