//! What lakecull keeps in a snapshot's `commit_extra_info`.

mod erasing;

use std::collections::BTreeMap;
use std::ops::Range;

use lakecull_core::{ChangeSet, CommitRecord, Error, OnceKey, Operation, Result, SnapshotId};
use lakecull_sql::Dialect;
use serde::{Deserialize, Serialize};

pub(super) use self::erasing::erased_key_mark;
use crate::ids::{Ids, file_number};

/// Readers ignore a record of another version, so a new field must be optional and leave this number alone.
const VERSION: u32 = 1;

/// A [`CommitRecord`] and what the commit touched, as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    lakecull: u32,
    tag: String,
    table: i64,
    operation: String,
    deleted: u64,
    inserted: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    updated: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    condition: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    clock: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    undoes: Vec<i64>,
    /// One [`search_mark`] for each of `keys` and `undoes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marks: Vec<String>,
    /// The other tables that an erasure changed, which once had the name of `table`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    namesakes: Vec<i64>,
    /// The ids under which an erasure has scheduled the originals of imported files.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    originals: String,
    /// The originals that an erasure was told to keep, so that later ones search them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) kept: Vec<String>,
    /// None if it was too long to store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) touched: Option<Touched>,
}

/// The files and inlined rows that a commit changed. Ids are in the text form of [`Ids`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Touched {
    pub(super) files: String,
    pub(super) added: String,
    /// Row ids, by store and by the snapshot that wrote them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) inlined: BTreeMap<String, BTreeMap<i64, String>>,
}

impl Record {
    pub(crate) fn new(table: i64, changes: &ChangeSet, added: Range<i64>) -> Result<Self> {
        let files = changes.files.iter().map(|change| file_number(&change.file().id)).collect::<Result<Ids>>()?;
        let mut rows: BTreeMap<(&str, i64), Vec<i64>> = BTreeMap::new();
        for key in &changes.inlined {
            rows.entry((&key.store, key.since.get())).or_default().push(key.row.0);
        }
        let mut inlined: BTreeMap<String, BTreeMap<i64, String>> = BTreeMap::new();
        for ((store, since), rows) in rows {
            inlined.entry(store.to_owned()).or_default().insert(since, Ids::from_iter(rows).to_text());
        }
        let record = &changes.record;
        let (mut keys, mut undoes) = (Vec::new(), Vec::new());
        for key in &record.once {
            match key {
                OnceKey::Caller(key) => keys.push(key.clone()),
                OnceKey::Undo(snapshot) => undoes.push(snapshot.get()),
            }
        }
        Ok(Self {
            lakecull: VERSION,
            tag: record.tag.to_string(),
            table,
            operation: record.operation.name().to_owned(),
            deleted: record.rows_deleted,
            inserted: record.rows_inserted,
            updated: Some(record.rows_updated).filter(|rows| *rows > 0),
            condition: record.condition.clone(),
            clock: record.clock_text(),
            request: record.request.clone(),
            keys,
            undoes,
            marks: record.once.iter().map(|key| search_mark(table, key)).collect(),
            namesakes: Vec::new(),
            originals: String::new(),
            kept: Vec::new(),
            touched: Some(Touched { files: files.to_text(), added: Ids::from_iter(added).to_text(), inlined }),
        })
    }

    /// The text for a snapshot that changes no rows, and needs only to be recognised.
    pub(crate) fn tag_only(tag: uuid::Uuid) -> String {
        format!(r#"{{"lakecull":{VERSION},"tag":"{tag}"}}"#)
    }

    /// Leaves out what was touched if the column cannot hold it. An undo then finds that in the catalog's own rows.
    pub(crate) fn into_text(mut self, dialect: Dialect) -> Result<String> {
        let limit = if dialect == Dialect::MySql { usize::from(u16::MAX) } else { 16 << 20 };
        loop {
            let text = serde_json::to_string(&self).map_err(|error| Error::invalid(error.to_string()))?;
            let text = escape_wide(&text);
            if text.len() <= limit {
                return Ok(text);
            }
            if !self.kept.is_empty() {
                self.kept.truncate(self.kept.len() / 2);
            } else if self.touched.take().is_none() {
                return Err(Error::invalid(format!("the idempotency key is too long: {dialect} stores {limit} bytes")));
            }
        }
    }

    /// None for another writer's text, another table's record, or a later version's.
    pub(super) fn parse(text: &str, table: i64) -> Option<Self> {
        Self::parse_any(text).filter(|record| record.table == table || record.namesakes.contains(&table))
    }

    /// Like [`parse`](Self::parse), whichever table it is about.
    pub(crate) fn parse_any(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|record: &Self| record.lakecull == VERSION)
    }

    pub(super) fn to_commit_record(&self, author: &Option<String>, message: &Option<String>) -> Option<CommitRecord> {
        let undoes = self.undoes.iter().map(|snapshot| OnceKey::Undo(SnapshotId::new(*snapshot)));
        Some(CommitRecord {
            tag: self.tag.parse().ok()?,
            operation: Operation::from_name(&self.operation)?,
            author: author.clone(),
            message: message.clone(),
            condition: self.condition.clone(),
            clock: self.clock.as_deref().and_then(CommitRecord::parse_clock),
            request: self.request.clone(),
            once: self.keys.iter().cloned().map(OnceKey::Caller).chain(undoes).collect(),
            rows_deleted: self.deleted,
            rows_inserted: self.inserted,
            rows_updated: self.updated.unwrap_or(0),
        })
    }
}

/// A plain word by which LIKE finds the few records that may carry a key, whatever the key and the collation.
pub(super) fn search_mark(table: i64, key: &OnceKey) -> String {
    match key {
        OnceKey::Caller(key) => format!("key-{table}-{:08x}", crc32fast::hash(key.as_bytes())),
        OnceKey::Undo(snapshot) => format!("undo-{table}-{snapshot}."),
    }
}

/// Spells four-byte characters as JSON escapes, which a utf8mb3 database can store.
fn escape_wide(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for letter in json.chars() {
        match letter.encode_utf16(&mut [0; 2]) {
            [high, low] => escaped.push_str(&format!("\\u{high:04x}\\u{low:04x}")),
            _ => escaped.push(letter),
        }
    }
    escaped
}
