//! What an operation asks of its input. `lakecull-input` implements these traits for files and Arrow batches.

use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use async_trait::async_trait;
use futures::stream::BoxStream;
use lakecull_core::predicate::{Clock, KeySet, Predicate};
use lakecull_core::{Field, FieldId, Result, Schema, TableName, Zone};

/// A SHA-256 digest.
pub type Fingerprint = [u8; 32];

/// New rows for a table.
#[async_trait]
pub trait RowSource: Debug + Send + Sync {
    /// Tells this input from any other, in every release. The rows can still be read afterwards.
    async fn fingerprint(&mut self) -> Result<Fingerprint>;

    /// The rows, with all of the table's columns in its own types. A conversion that would lose anything is an error.
    fn rows(self: Box<Self>, request: RowRequest) -> BoxStream<'static, Result<RecordBatch>>;
}

/// What new rows are read for.
#[derive(Clone, Debug)]
pub struct RowRequest {
    /// The table's columns.
    pub schema: Arc<Schema>,
    /// For times without an offset, and for defaults such as `now()`.
    pub clock: Clock,
    /// Columns that say which stored rows are replaced. The input must have them, whatever its options.
    pub key_columns: Vec<FieldId>,
    /// Columns that decide a row's partition.
    pub partition_columns: Vec<FieldId>,
    /// Whether the rows replace stored ones, so that a missing column or an empty part would lose data.
    pub replaces_rows: bool,
    /// Whether the caller accepts input, or a part of it, without rows.
    pub allow_empty: bool,
    /// Where reading leaves its remarks.
    pub notes: Notes,
}

/// The rows of a merge. Each is an event, which updates, deletes or inserts the row with its key.
#[async_trait]
pub trait EventSource: Debug + Send + Sync {
    /// Tells this input from any other, in every release. The events can still be read afterwards.
    async fn fingerprint(&mut self) -> Result<Fingerprint>;

    /// The events, in the input's order. One without an order value, or with a blank key that may not match, is an error.
    async fn events(self: Box<Self>, request: EventRequest) -> Result<EventStream>;
}

/// How a merge matches events to stored rows, and what they do there.
#[derive(Clone, Debug)]
pub struct MergeRules {
    /// The key's columns.
    pub on: Vec<String>,
    /// TRUE for the events that delete. Like `order_by`, it reads the input, and may name columns that the table lacks.
    pub delete_when: Option<Predicate>,
    /// The column in which a later event has the greater value.
    pub order_by: Option<String>,
}

/// What events are read for.
#[derive(Clone, Debug)]
pub struct EventRequest {
    /// The table.
    pub table: TableName,
    /// Its columns.
    pub schema: Arc<Schema>,
    /// For times without an offset, and for `now()`.
    pub clock: Clock,
    /// The columns that [`MergeRules::on`] names.
    pub key_columns: Vec<FieldId>,
    /// Whether a key may be blank.
    pub match_nulls: bool,
    /// The rules.
    pub rules: MergeRules,
    /// Where reading leaves its remarks.
    pub notes: Notes,
}

/// Gives a column's default for so many rows.
pub type DefaultValues = fn(&Field, Clock, usize) -> Result<ArrayRef>;

/// The events of an input.
pub struct EventStream {
    /// The events.
    pub batches: BoxStream<'static, Result<EventBatch>>,
    /// The order column: one of the table's fields, or else a field with an id that the table does not use.
    pub order: Option<Field>,
    /// For the columns that an inserted row lacks.
    pub defaults: DefaultValues,
}

/// Some events.
#[derive(Debug)]
pub struct EventBatch {
    /// Each of the table's columns, in its own type.
    pub columns: Vec<ArrayRef>,
    /// For each of them, the events that have it. A NULL that was given differs from a column that was left out.
    pub given: Vec<BooleanBuffer>,
    /// The events that delete.
    pub deletes: BooleanBuffer,
    /// The values of the order column.
    pub order: Option<ArrayRef>,
}

/// A list of keys.
#[async_trait]
pub trait KeySource: Debug + Send + Sync {
    /// Tells this list, and the columns that it is for, from any other. The keys can still be read afterwards.
    async fn fingerprint(&mut self) -> Result<Fingerprint>;

    /// The keys, in the types of the table's columns. A key with a blank part is counted and left out.
    async fn keys(self: Box<Self>, schema: Arc<Schema>, zone: Zone, notes: Notes) -> Result<ReadKeys>;
}

/// The keys of an input.
#[derive(Debug)]
pub struct ReadKeys {
    /// The distinct keys.
    pub set: KeySet,
    /// Keys that are not blank, repeats included.
    pub read: u64,
    /// Keys with a blank part.
    pub blank: u64,
}

/// Remarks on an input that change no result, for the operation's report. Clones share the notes.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    list: Arc<Mutex<NoteList>>,
    used_zone: Arc<AtomicBool>,
}

#[derive(Debug, Default)]
struct NoteList {
    shown: Vec<String>,
    /// The hash of each topic, so that a note that is not shown costs little.
    topics: HashSet<u64>,
    hasher: RandomState,
}

impl Notes {
    /// A long list of files must not bury the report. Further notes are only counted.
    const MOST_SHOWN: usize = 20;

    /// Adds a note, unless the same one is there.
    pub fn add(&self, text: String) {
        self.add_once(&text, || text.clone());
    }

    /// Adds a note, unless there is one on this topic.
    pub fn add_once(&self, topic: &str, text: impl FnOnce() -> String) {
        let mut list = self.list();
        let topic = list.hasher.hash_one(topic);
        if list.topics.insert(topic) && list.shown.len() < Self::MOST_SHOWN {
            list.shown.push(text());
        }
    }

    /// Records that a value would have been another in another time zone.
    pub fn note_zone(&self) {
        // Most calls only read the flag, so the cores do not contend for it.
        if !self.used_zone() {
            self.used_zone.store(true, Ordering::Relaxed);
        }
    }

    /// Whether a value would have been another in another time zone.
    pub fn used_zone(&self) -> bool {
        self.used_zone.load(Ordering::Relaxed)
    }

    /// Removes the notes so far and returns them, each a sentence.
    pub fn take(&self) -> Vec<String> {
        let NoteList { mut shown, topics, .. } = std::mem::take(&mut *self.list());
        let hidden = topics.len() - shown.len();
        if hidden > 0 {
            shown.push(format!("{hidden} more warnings about the input are not shown"));
        }
        shown
    }

    fn list(&self) -> MutexGuard<'_, NoteList> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_past_the_twentieth_are_counted_once_each() {
        let notes = Notes::default();
        (0..25).chain(0..25).for_each(|file| notes.add(format!("file {file}")));
        let taken = notes.take();
        assert_eq!(taken[19..], ["file 19", "5 more warnings about the input are not shown"]);
    }
}
