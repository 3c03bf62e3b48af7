//! Replacing files in every snapshot that names them.
//!
//! A catalog that dates each file and delete can exchange files without the past noticing: the replacements take over the
//! lifetimes of their sources. Compaction, repair and erasure do this on a DuckLake.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::erasure::DeleteEdit;
use crate::{
    ConflictReason, DataFile, DeleteId, ExistingDelete, NewDataFile, Schema, SnapshotId, SortOrder, StoredFile,
    WrittenDelete,
};

/// Which of a table's data files to describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileScope {
    /// Those of the loaded state. One that has gone since may be left out.
    Loaded,
    /// Every file that has a [`FilePast`], ended ones included. A catalog without pasts gives the loaded ones.
    EverySnapshot,
}

/// A data file, with what maintenance must know to move its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileEntry {
    /// The file. If it has a past, its deletes are those that last as long as it does, and it has no facts.
    pub file: Arc<DataFile>,
    /// The partition that the catalog records for it.
    pub partition: StoredPartition,
    /// The snapshot that added it, which may have expired. Only where snapshots list their files.
    pub added_by: Option<SnapshotId>,
    /// None where snapshots list their files, so that a change never reaches back.
    pub past: Option<FilePast>,
}

/// A partition as a catalog spells it. Files can be merged if theirs are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StoredPartition {
    /// The spec that the file was written under.
    pub spec: Option<i64>,
    /// One per key of that spec; none for NULL.
    pub values: Vec<Option<String>>,
}

/// The snapshots that see a data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifetime {
    /// The first snapshot that sees it.
    pub begin: SnapshotId,
    /// The snapshot that added its newest row. If that is later than `begin`, the file dates each row.
    pub latest: SnapshotId,
    /// The first snapshot that no longer sees it.
    pub end: Option<SnapshotId>,
}

/// What a data file means to earlier snapshots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilePast {
    /// When it is seen.
    pub lifetime: Lifetime,
    /// The columns that a copy must have for every snapshot to read it as before, dropped ones included. Files that can
    /// share a copy have the same `Arc`. None if no copy would be faithful.
    pub columns: Option<Arc<Schema>>,
    /// The order that a merged copy must have. None if the table is sorted by something that cannot be computed.
    pub sort_order: Option<Arc<SortOrder>>,
    /// Delete files that ended before the data file did, because another took their place.
    pub ended_deletes: Vec<ExistingDelete>,
    /// Whether some snapshot sees two of its delete files at once.
    pub deletes_overlap: bool,
    /// Whether the lake wrote it, and so may remove it. An imported file is its user's.
    pub is_owned: bool,
}

impl FileEntry {
    /// Every delete that any snapshot sees on it.
    pub fn all_deletes(&self) -> impl Iterator<Item = &ExistingDelete> {
        self.file.deletes.iter().chain(self.past.iter().flat_map(|past| &past.ended_deletes))
    }

    /// Why a swap that was planned from this entry cannot be committed, given the file's entry under the claim.
    ///
    /// Expiry may have taken ended deletes, which no snapshot misses.
    pub fn conflict_with(&self, now: Option<&Self>) -> Option<ConflictReason> {
        let lifetime = |entry: &Self| entry.past.as_ref().map(|past| past.lifetime);
        let Some(now) = now.filter(|now| lifetime(now) == lifetime(self)) else {
            return Some(ConflictReason::FileGone);
        };
        let known: HashSet<&DeleteId> = self.all_deletes().map(|delete| &delete.id).collect();
        let is_same = now.file.deletes == self.file.deletes && now.all_deletes().all(|one| known.contains(&one.id));
        (!is_same).then_some(ConflictReason::DeletesChanged)
    }
}

/// An exchange of files that applies to every snapshot. What it takes out is scheduled for removal, if the lake owns it.
#[derive(Clone, Debug)]
pub enum Swap {
    /// Data files go, with all of their deletes, and others stand in for them.
    Files {
        /// The files that go. They have pasts, and share their partition and columns.
        sources: Vec<Arc<FileEntry>>,
        /// The files that come, in the same partition. Each stores its rows' ids.
        replacements: Vec<Replacement>,
    },
    /// A data file stays, and one delete file stands in for all of its deletes.
    Deletes {
        /// The data file.
        source: Arc<FileEntry>,
        /// It dates every position.
        with: WrittenDelete,
    },
}

/// A data file that a [`Swap`] puts in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replacement {
    /// The file.
    pub file: NewDataFile,
    /// When it is seen.
    pub lifetime: Lifetime,
    /// The rows that die before the file ends, each with its date.
    pub deletes: Option<WrittenDelete>,
    /// The deletes that it takes over from its one source, each in its old form and for the same snapshots.
    pub inherited: Vec<DeleteEdit>,
}

impl Swap {
    /// The data files that it was planned from.
    pub fn sources(&self) -> &[Arc<FileEntry>] {
        match self {
            Self::Files { sources, .. } => sources,
            Self::Deletes { source, .. } => std::slice::from_ref(source),
        }
    }

    /// The data and delete files that it registers.
    pub fn written(&self) -> Vec<&StoredFile> {
        match self {
            Self::Files { replacements, .. } => {
                let deletes = replacements.iter().filter_map(|new| Some(&new.deletes.as_ref()?.stored));
                let inherited = replacements.iter().flat_map(|new| &new.inherited).filter_map(DeleteEdit::written);
                replacements.iter().map(|new| &new.file.stored).chain(deletes).chain(inherited).collect()
            }
            Self::Deletes { with, .. } => vec![&with.stored],
        }
    }
}
