//! The next metadata file, for a catalog that only keeps a pointer.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use bytes::Bytes;
use chrono::Utc;
use flate2::Compression;
use flate2::write::GzEncoder;
use lakecull_core::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{
    LoggedFile, MAIN, Metadata, Removal, Snapshot, is_metadata_file, not_metadata, to_json, to_raw_json, version_number,
};

/// A metadata file that is not stored yet.
pub(crate) struct Successor {
    pub(crate) location: String,
    pub(crate) content: Bytes,
    /// The earlier metadata files that the table wants removed once this one is current.
    pub(crate) outdated: Vec<String>,
}

/// A JSON object whose values stay text, so that what lakecull does not know survives exactly.
pub(super) struct Object(pub(super) BTreeMap<String, Box<RawValue>>);

impl Metadata {
    /// The file in which `snapshot` heads the branch.
    pub(crate) fn successor(&self, snapshot: &Snapshot) -> Result<Successor> {
        let mut next = Object::parse(&self.text)?;
        if let Some(sequence_number) = snapshot.sequence_number {
            next.set("last-sequence-number", &sequence_number)?;
        }
        if let Some((first, added)) = snapshot.first_row_id.zip(snapshot.added_rows) {
            next.set("next-row-id", &first.saturating_add(added))?;
        }
        let mut refs = Object::parse(next.get("refs").as_bytes())?;
        refs.set(&self.branch, &self.branch_at(snapshot.id))?;
        if self.branch == MAIN {
            next.set("current-snapshot-id", &snapshot.id)?;
            let logged = json!({ "snapshot-id": snapshot.id, "timestamp-ms": snapshot.timestamp_ms });
            next.push("snapshot-log", &logged, usize::MAX)?;
        } else if let Some(main) = self.refs.get(MAIN) {
            // Old metadata names the main branch's head only as its current snapshot.
            refs.set(MAIN, main)?;
        }
        next.set("refs", &refs.0)?;
        next.push("snapshots", snapshot, usize::MAX)?;
        let kept = self.log_limit();
        Ok(Successor { outdated: self.outdated_files(kept), ..self.follow_with(next, snapshot.timestamp_ms, kept)? })
    }

    /// The file that lacks these snapshots and references. The files that leave its log are left to a cleanup, which has
    /// a grace and looks for their other users.
    pub(crate) fn successor_without(&self, removal: &Removal) -> Result<Successor> {
        let mut next = Object::parse(&self.text)?;
        // The counters may have been corrected from snapshots that now go.
        if self.version >= 2 {
            next.set("last-sequence-number", &self.last_sequence_number)?;
        }
        if self.version >= 3 {
            next.set("next-row-id", &self.next_row_id)?;
        }
        if !removal.refs.is_empty() {
            let mut refs = Object::parse(next.get("refs").as_bytes())?;
            removal.refs.iter().for_each(|name| _ = refs.0.remove(name));
            next.set("refs", &refs.0)?;
        }
        let removed: HashSet<i64> = removal.snapshots.iter().copied().collect();
        let is_removed = |item: &RawValue| snapshot_of(item).is_some_and(|id| removed.contains(&id));
        for key in ["snapshots", "statistics", "partition-statistics"] {
            next.edit(key, |items| items.retain(|item| !is_removed(item)))?;
        }
        // A log with a gap would give the wrong snapshot for a time within the gap.
        next.edit("snapshot-log", |items| {
            let kept_from = items.iter().rposition(|item| is_removed(item)).map_or(0, |last| last + 1);
            items.drain(..kept_from);
        })?;
        // The earlier files all list snapshots that go, so none can be gone back to, and they may outweigh the data.
        let kept = if self.removes_old_metadata() && !removed.is_empty() { 1 } else { self.log_limit() };
        self.follow_with(next, Utc::now().timestamp_millis().max(self.last_updated_ms), kept)
    }

    fn log_limit(&self) -> usize {
        self.number("write.metadata.previous-versions-max", 100_usize).max(1)
    }

    /// Makes this file the last of `kept` in the next one's log, and names that.
    fn follow_with(&self, mut next: Object, timestamp_ms: i64, kept: usize) -> Result<Successor> {
        next.set("last-updated-ms", &timestamp_ms)?;
        next.push(
            "metadata-log",
            &json!({ "metadata-file": self.location, "timestamp-ms": self.last_updated_ms }),
            kept,
        )?;
        self.store_as_next(&next)
    }

    /// Encodes the next file, and names it.
    pub(super) fn store_as_next(&self, next: &Object) -> Result<Successor> {
        let mut content = to_json(&next.0)?;
        let compressed =
            self.property("write.metadata.compression-codec").is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
        if compressed {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            content = encoder.write_all(&content).and_then(|()| encoder.finish()).map_err(not_metadata)?;
        }
        let number = version_number(&self.location).map_or(0, |number| u64::from(number) + 1);
        let extension = if compressed { "gz.metadata.json" } else { "metadata.json" };
        let location = format!("{}{number:05}-{}.{extension}", self.metadata_folder(), Uuid::new_v4());
        Ok(Successor { location, content: content.into(), outdated: Vec::new() })
    }

    /// The files to remove when the log is cut to `kept` entries, of which this file is the last.
    fn outdated_files(&self, kept: usize) -> Vec<String> {
        if !self.removes_old_metadata() || !self.allows_removal() {
            return Vec::new();
        }
        let (dropped, staying) = self.log.split_at(self.log.len().saturating_sub(kept - 1));
        let staying: HashSet<&str> = staying.iter().map(|logged| &*logged.location).chain([&*self.location]).collect();
        let may_go = |logged: &&LoggedFile| is_metadata_file(&logged.location) && !staying.contains(&*logged.location);
        dropped.iter().filter(may_go).map(|logged| logged.location.clone()).collect()
    }
}

/// The snapshot that an item of one of the metadata's lists is about.
fn snapshot_of(item: &RawValue) -> Option<i64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Item {
        snapshot_id: i64,
    }
    serde_json::from_str::<Item>(item.get()).ok().map(|item| item.snapshot_id)
}

impl Object {
    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        Ok(Self(serde_json::from_slice::<Option<_>>(text).map_err(not_metadata)?.unwrap_or_default()))
    }

    pub(super) fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("null", |value| value.get())
    }

    pub(super) fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.0.insert(key.to_owned(), to_raw_json(value)?);
        Ok(())
    }

    /// Changes an array, if there is one.
    fn edit(&mut self, key: &str, change: impl FnOnce(&mut Vec<&RawValue>)) -> Result<()> {
        let items: Option<Vec<&RawValue>> = serde_json::from_str(self.get(key)).map_err(not_metadata)?;
        let Some(mut items) = items else { return Ok(()) };
        change(&mut items);
        let items = to_raw_json(&items)?;
        self.0.insert(key.to_owned(), items);
        Ok(())
    }

    /// Appends to an array, of which the last `kept` items remain.
    fn push(&mut self, key: &str, item: &impl Serialize, kept: usize) -> Result<()> {
        let item = to_raw_json(item)?;
        let items: Option<Vec<&RawValue>> = serde_json::from_str(self.get(key)).map_err(not_metadata)?;
        let mut items = items.unwrap_or_default();
        items.push(&item);
        let items = to_raw_json(&&items[items.len().saturating_sub(kept)..])?;
        self.0.insert(key.to_owned(), items);
        Ok(())
    }
}
