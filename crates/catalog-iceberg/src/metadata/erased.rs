//! The metadata that follows an erasure, as a new file or as a request to a server.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::Utc;
use lakecull_core::{Error, Result};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::successor::{Object, Successor};
use super::{MAIN, Metadata, Snapshot, Summary, not_metadata};

const ERASED_FROM: &str = "lakecull.erased-from";
const ERASED_AT: &str = "lakecull.erased-at-ms";
const ERASURE_TAG: &str = "lakecull.erasure-tag";
const ERASED_IMPORTS: &str = "lakecull.erased-imports";
const ERASED_ORIGINALS: &str = "lakecull.erased-originals";
const STATISTICS: [&str; 2] = ["statistics", "partition-statistics"];

/// What the latest erasure left in the table's properties. Every later commit carries it on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ErasureMark {
    /// The metadata file that it replaced, from which the old files are found.
    pub(crate) from: String,
    /// It rises with every erasure, so a metadata file with a lower time, or with none, is from before this one.
    pub(crate) at_ms: i64,
    /// Lets a writer whose reply was lost recognise its own commit.
    pub(crate) tag: String,
    /// Whether the originals of imported files were to go.
    pub(crate) removes_imported: bool,
    /// The imported files that the table has let go of, and that were still stored.
    pub(crate) originals: Vec<String>,
}

/// What an erasure changes in the metadata. It also drops all statistics files.
pub(crate) struct NewHistory {
    pub(crate) revised: HashMap<i64, RevisedSnapshot>,
    pub(crate) removed: HashSet<i64>,
    /// New heads by the name of their branch, in sequence order.
    pub(crate) fences: Vec<(String, Snapshot)>,
    pub(crate) mark: ErasureMark,
}

/// The new parts of a snapshot that keeps its id, time and sequence number.
#[derive(Debug)]
pub(crate) struct RevisedSnapshot {
    pub(crate) manifest_list: Option<String>,
    pub(crate) summary: Summary,
}

impl NewHistory {
    /// A snapshot that the table has afterwards.
    pub(crate) fn witness(&self, table: &Metadata) -> i64 {
        self.fences.first().map(|(_, fence)| fence.id).or(table.head).unwrap_or_default()
    }
}

impl ErasureMark {
    /// The mark of an erasure that replaces this metadata.
    pub(crate) fn following(table: &Metadata, tag: Uuid, removes_imported: bool) -> Self {
        let after_last = table.erasure_mark().map_or(0, |last| last.at_ms.saturating_add(1));
        let at_ms = Utc::now().timestamp_millis().max(table.last_updated_ms).max(after_last);
        Self { from: table.location.clone(), at_ms, tag: tag.to_string(), removes_imported, originals: Vec::new() }
    }

    fn properties(&self) -> BTreeMap<&'static str, String> {
        let imports = if self.removes_imported { "remove" } else { "keep" };
        BTreeMap::from([
            (ERASED_FROM, self.from.clone()),
            (ERASED_AT, self.at_ms.to_string()),
            (ERASURE_TAG, self.tag.clone()),
            (ERASED_IMPORTS, imports.to_owned()),
            (ERASED_ORIGINALS, json!(self.originals).to_string()),
        ])
    }
}

impl Metadata {
    pub(crate) fn erasure_mark(&self) -> Option<ErasureMark> {
        Some(ErasureMark {
            from: self.property(ERASED_FROM)?.to_owned(),
            at_ms: self.property(ERASED_AT)?.parse().ok()?,
            tag: self.property(ERASURE_TAG).unwrap_or_default().to_owned(),
            removes_imported: self.property(ERASED_IMPORTS) == Some("remove"),
            originals: self
                .property(ERASED_ORIGINALS)
                .and_then(|list| serde_json::from_str(list).ok())
                .unwrap_or_default(),
        })
    }

    /// Whether this file was written before the erasure that left the mark.
    pub(crate) fn predates(&self, mark: &ErasureMark) -> bool {
        self.erasure_mark().is_none_or(|own| own.at_ms < mark.at_ms)
    }

    /// Each reference with its snapshot, and whether it is a tag. The main branch comes first.
    pub(crate) fn references(&self) -> Vec<(&str, i64, bool)> {
        let others = self.refs.iter().filter(|(name, _)| *name != MAIN).filter_map(|(name, reference)| {
            let is_tag = reference.get("type")?.as_str()?.eq_ignore_ascii_case("tag");
            Some((name.as_str(), reference.get("snapshot-id")?.as_i64()?, is_tag))
        });
        self.head.map(|head| (MAIN, head, false)).into_iter().chain(others).collect()
    }

    /// The earlier metadata files that this one logs.
    pub(crate) fn logged_files(&self) -> impl Iterator<Item = &str> {
        self.log.iter().map(|logged| logged.location.as_str())
    }

    /// The table and partition statistics files.
    pub(crate) fn statistics_files(&self) -> Result<Vec<String>> {
        let document = Object::parse(&self.text)?;
        let mut files = Vec::new();
        for key in STATISTICS {
            files.extend(
                items(&document, key)?.iter().filter_map(|item| Some(item["statistics-path"].as_str()?.into())),
            );
        }
        Ok(files)
    }

    /// The file with the new history. It logs no earlier file, so that nothing keeps those alive.
    pub(crate) fn successor_erased(&self, history: &NewHistory) -> Result<Successor> {
        let mut next = Object::parse(&self.text)?;
        let (mut snapshots, mut log) = (self.kept_snapshots(&next, history)?, items(&next, "snapshot-log")?);
        // A log with a gap would give the wrong snapshot for a time within the gap.
        let is_removed = |item: &Json| item["snapshot-id"].as_i64().is_some_and(|id| history.removed.contains(&id));
        log.drain(..log.iter().rposition(is_removed).map_or(0, |last| last + 1));

        let mut refs = Object::parse(next.get("refs").as_bytes())?;
        let (mut sequence_number, mut next_row_id) = (self.last_sequence_number, self.next_row_id);
        for (branch, fence) in &history.fences {
            snapshots.push(json!(fence));
            refs.set(branch, &self.reference_at(branch, fence.id))?;
            sequence_number = fence.sequence_number.unwrap_or(sequence_number);
            next_row_id = next_row_id.saturating_add(fence.added_rows.unwrap_or(0));
            if branch == MAIN {
                next.set("current-snapshot-id", &fence.id)?;
                log.push(json!({ "snapshot-id": fence.id, "timestamp-ms": fence.timestamp_ms }));
            }
        }
        if self.version >= 2 {
            next.set("last-sequence-number", &sequence_number)?;
        }
        if self.version >= 3 {
            next.set("next-row-id", &next_row_id)?;
        }
        let mut properties = Object::parse(next.get("properties").as_bytes())?;
        history.mark.properties().iter().try_for_each(|(key, value)| properties.set(key, value))?;
        next.set("properties", &properties.0)?;
        next.set("refs", &refs.0)?;
        next.set("snapshots", &snapshots)?;
        next.set("snapshot-log", &log)?;
        next.set("last-updated-ms", &history.mark.at_ms)?;
        for key in STATISTICS.into_iter().chain(["metadata-log"]) {
            next.set(key, &json!([]))?;
        }
        self.store_as_next(&next)
    }

    /// The updates with which a REST catalog arrives at the new history, in one commit.
    pub(crate) fn updates_to_erase(&self, history: &NewHistory) -> Result<Vec<Json>> {
        let (document, references) = (Object::parse(&self.text)?, self.references());
        let set_ref = |name: &str, id| {
            let mut update = self.reference_at(name, id);
            update.extend([("action".into(), json!("set-snapshot-ref")), ("ref-name".into(), json!(name))]);
            Json::Object(update)
        };
        let remove = |id: &i64| json!({ "action": "remove-snapshots", "snapshot-ids": [id] });

        let mut updates = vec![json!({ "action": "set-properties", "updates": history.mark.properties() })];
        for key in STATISTICS {
            let remove = |item: Json| json!({ "action": format!("remove-{key}"), "snapshot-id": item["snapshot-id"] });
            updates.extend(items(&document, key)?.into_iter().map(remove));
        }
        if !history.revised.is_empty() {
            // The protocol cannot change a snapshot, but it can remove one and add another with the same id.
            updates.extend(self.snapshots.keys().map(remove));
            let snapshots = self.as_new_snapshots(self.kept_snapshots(&document, history)?)?;
            updates.extend(
                snapshots.into_iter().map(|snapshot| json!({ "action": "add-snapshot", "snapshot": snapshot })),
            );
            let is_fenced = |name: &str| history.fences.iter().any(|(branch, _)| branch == name);
            updates.extend(
                references.iter().filter(|(name, ..)| !is_fenced(name)).map(|(name, id, _)| set_ref(name, *id)),
            );
        }
        for (branch, fence) in &history.fences {
            updates.extend([json!({ "action": "add-snapshot", "snapshot": fence }), set_ref(branch, fence.id)]);
        }
        updates.extend(history.removed.iter().map(remove));
        Ok(updates)
    }

    fn kept_snapshots(&self, document: &Object, history: &NewHistory) -> Result<Vec<Json>> {
        let mut kept = Vec::with_capacity(self.snapshots.len());
        for mut snapshot in items(document, "snapshots")? {
            let id = snapshot["snapshot-id"].as_i64().ok_or_else(|| not_metadata("a snapshot has no id"))?;
            if let Some(RevisedSnapshot { manifest_list, summary }) = history.revised.get(&id) {
                if let Some(list) = manifest_list {
                    snapshot["manifest-list"] = json!(list);
                }
                // A summary is optional in version 1, but one that is there must have an operation.
                if !summary.is_empty() {
                    snapshot["summary"] = json!(summary);
                }
            }
            kept.extend((!history.removed.contains(&id)).then_some(snapshot));
        }
        Ok(kept)
    }

    /// Old snapshots in a form and order that pass a server's checks on new ones.
    fn as_new_snapshots(&self, mut snapshots: Vec<Json>) -> Result<Vec<Json>> {
        let number = |snapshot: &Json| snapshot["sequence-number"].as_i64().unwrap_or(0);
        snapshots.sort_by_key(|snapshot| (number(snapshot), snapshot["timestamp-ms"].as_i64()));
        if self.version >= 2 && snapshots.windows(2).any(|pair| number(&pair[0]) == number(&pair[1])) {
            return Err(Error::unsupported(
                "the table has snapshots from format version 1, which a REST catalog cannot be given again; expire \
                 them first, or use `Change::history(HistoryChoice::Expire)`",
            ));
        }
        // A server demands a rising sequence number of every snapshot but one without a parent, and counts on from that.
        if let Some(oldest) = snapshots.first_mut().and_then(Json::as_object_mut) {
            oldest.remove("parent-snapshot-id");
        }
        // It also demands unused row ids. Readers take the real ones from the manifest list.
        for snapshot in snapshots.iter_mut().filter(|_| self.version >= 3) {
            (snapshot["first-row-id"], snapshot["added-rows"]) = (json!(self.next_row_id), json!(0));
        }
        Ok(snapshots)
    }

    /// A reference's entry once it is at this snapshot, with the retention settings that it has now.
    fn reference_at(&self, name: &str, snapshot: i64) -> serde_json::Map<String, Json> {
        let mut reference = self.refs.get(name).cloned().unwrap_or_default();
        reference.insert("snapshot-id".to_owned(), snapshot.into());
        reference.entry("type").or_insert_with(|| "branch".into());
        reference
    }
}

fn items(document: &Object, key: &str) -> Result<Vec<Json>> {
    Ok(serde_json::from_str::<Option<_>>(document.get(key)).map_err(not_metadata)?.unwrap_or_default())
}
