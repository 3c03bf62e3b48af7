//! The next metadata file, for a catalog that only keeps a pointer.

use std::collections::BTreeMap;
use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use lakecull_core::Result;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Metadata, Snapshot, not_metadata, to_json, to_raw_json};

/// A JSON object whose values stay text, so that what lakecull does not know survives exactly.
struct Object(BTreeMap<String, Box<RawValue>>);

impl Metadata {
    /// The location and content of the file in which `snapshot` heads the main branch.
    pub(crate) fn successor(&self, snapshot: &Snapshot) -> Result<(String, Bytes)> {
        let mut next = Object::parse(&self.text)?;
        next.set("current-snapshot-id", &snapshot.id)?;
        next.set("last-updated-ms", &snapshot.timestamp_ms)?;
        if let Some(sequence_number) = snapshot.sequence_number {
            next.set("last-sequence-number", &sequence_number)?;
        }
        if let Some((first, added)) = snapshot.first_row_id.zip(snapshot.added_rows) {
            next.set("next-row-id", &first.saturating_add(added))?;
        }
        let mut refs = Object::parse(next.get("refs").as_bytes())?;
        refs.set("main", &self.main_branch_at(snapshot.id))?;
        next.set("refs", &refs.0)?;
        next.push("snapshots", snapshot, usize::MAX)?;
        let logged = json!({ "snapshot-id": snapshot.id, "timestamp-ms": snapshot.timestamp_ms });
        next.push("snapshot-log", &logged, usize::MAX)?;
        let logged = json!({ "metadata-file": self.location, "timestamp-ms": self.last_updated_ms });
        next.push("metadata-log", &logged, self.number("write.metadata.previous-versions-max", 100_usize).max(1))?;

        let mut content = to_json(&next.0)?;
        let compressed =
            self.property("write.metadata.compression-codec").is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
        if compressed {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            content = encoder.write_all(&content).and_then(|()| encoder.finish()).map_err(not_metadata)?;
        }
        let file = self.location.rsplit('/').next().and_then(|file| file.split_once('-'));
        let number = file.and_then(|(number, _)| number.parse::<u32>().ok()).map_or(0, |number| u64::from(number) + 1);
        let extension = if compressed { "gz.metadata.json" } else { "metadata.json" };
        Ok((format!("{}{number:05}-{}.{extension}", self.metadata_folder(), Uuid::new_v4()), content.into()))
    }
}

impl Object {
    fn parse(text: &[u8]) -> Result<Self> {
        Ok(Self(serde_json::from_slice::<Option<_>>(text).map_err(not_metadata)?.unwrap_or_default()))
    }

    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("null", |value| value.get())
    }

    fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.0.insert(key.to_owned(), to_raw_json(value)?);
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
