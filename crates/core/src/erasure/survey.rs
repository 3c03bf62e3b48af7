//! All that a table has ever stored, as far as its catalog still knows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::{
    DataFile, ExistingDelete, Field, FileEntry, Filter, InlinedRowKey, Lifetime, Payload, Schema, SnapshotId,
    StoredPartition, TableName, TableState,
};

/// What to survey.
#[derive(Clone, Copy)]
pub struct SurveyRequest<'a> {
    /// The table.
    pub table: &'a TableName,
    /// Called once for each [`PastTable`], to say which rows go. If none can, no file or inlined row is needed.
    pub filter: &'a dyn Filter,
    /// What to do where a server owns the history.
    pub history: Option<HistoryChoice>,
}

/// How an erasure treats history that a REST catalog's server owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HistoryChoice {
    /// Replace every snapshot by one without the rows.
    Rewrite,
    /// Expire every snapshot that holds one of the rows.
    Expire,
}

/// One consistent reading of a table's whole history.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The full name, spelt as the catalog has it.
    pub name: TableName,
    /// Each table that has had the name, the present or latest one first. Never empty.
    pub tables: Vec<PastTable>,
    /// The folders that hold their files, each ending in `/`.
    pub folders: Vec<String>,
    /// The oldest snapshot that has not expired, where the catalog dates rows.
    pub oldest: Option<SnapshotId>,
    /// For people: what the erasure cannot do on this table.
    pub warnings: Vec<String>,
    /// The catalog's own notes for its other calls.
    pub payload: Payload,
}

/// One table id, through all of its snapshots.
#[derive(Clone, Debug)]
pub struct PastTable {
    /// Its last schema, its layout and the selection, without files or inlined rows.
    pub state: Arc<TableState>,
    /// Every data file that any snapshot holds, once each. Those that statistics rule out are among them, since they
    /// may hold earlier versions of a matching row.
    pub files: Vec<Arc<PastFile>>,
    /// Every equality delete file that any snapshot holds.
    pub key_deletes: Vec<PastKeyDelete>,
    /// Every version of every row that is kept in the catalog, dead ones included.
    pub inlined: Vec<PastRows>,
}

/// A data file that some snapshot holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastFile {
    /// The file, to be read under the state's schema, with facts for the selection and with all of its constants. Its
    /// deletes are those of the newest snapshot, if it is live.
    pub file: Arc<DataFile>,
    /// The position deletes that only other snapshots apply to it.
    pub other_deletes: Vec<ExistingDelete>,
    /// Whether the newest snapshot holds it.
    pub is_live: bool,
    /// Whether the catalog has found that no row of it matches. It may then lack its facts and constants.
    pub is_ruled_out: bool,
    /// What a [`Swap`](crate::Swap) needs, where the catalog dates files and deletes. Elsewhere a row's versions are
    /// ordered by [`DataFile::version`], or by the version that the row stores.
    pub dated: Option<Arc<FileEntry>>,
    /// The columns that a copy must have for every snapshot to read it as before, dropped ones included. None if no
    /// copy would be faithful.
    pub columns: Option<Arc<Schema>>,
    /// The partition that the catalog records for it, which its copy keeps.
    pub partition: StoredPartition,
    /// Whether the lake wrote it, and so may remove it. An imported file is its user's.
    pub is_owned: bool,
}

impl PastFile {
    /// When it is seen, if it is dated.
    pub fn lifetime(&self) -> Option<Lifetime> {
        Some(self.dated.as_ref()?.past.as_ref()?.lifetime)
    }

    /// Every delete that any snapshot applies to it.
    pub fn all_deletes(&self) -> impl Iterator<Item = &ExistingDelete> {
        self.file.deletes.iter().chain(&self.other_deletes)
    }
}

/// An equality delete file. It holds the keys of deleted rows, and perhaps their other columns.
#[derive(Clone, Debug)]
pub struct PastKeyDelete {
    /// The file, described so that it can be read like a data file of the table.
    pub file: Arc<DataFile>,
    /// Its key columns.
    pub fields: Arc<[Field]>,
    /// The table's columns, in types that every snapshot with this file can read.
    pub columns: Arc<Schema>,
}

/// Versions of rows that are kept in the catalog.
#[derive(Clone, Debug)]
pub struct PastRows {
    /// One key per row of `batch`.
    pub keys: Vec<InlinedRowKey>,
    /// For each, the first snapshot that no longer sees it.
    pub ends: Vec<Option<SnapshotId>>,
    /// The columns that the selection needs, under the state's names and types.
    pub batch: RecordBatch,
}
