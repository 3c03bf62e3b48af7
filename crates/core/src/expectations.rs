//! The conflict rules.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::predicate::{Columns, Verdict};
use crate::{
    ChangeSet, Conflict, ConflictReason, DataFile, DataFileId, DeleteSource, Effect, ExistingDelete, FileChange,
    InlinedRowKey, Isolation, OnceKey, Operation, Result, TableState,
};

/// How much of a table a change depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadSet {
    /// The files and inlined rows that it changes.
    TouchedFiles,
    /// Also the absence of other rows that its predicate might match.
    Matching,
    /// Every row, since the change was worked out from them. Its base must then hold every live file.
    WholeTable,
}

impl From<Isolation> for ReadSet {
    fn from(isolation: Isolation) -> Self {
        match isolation {
            Isolation::Snapshot => Self::TouchedFiles,
            Isolation::Serializable => Self::Matching,
        }
    }
}

/// What must still be true of a table for a change to be committed.
#[derive(Clone, Debug)]
pub struct Expectations {
    /// The state that the change was planned from.
    pub base: Arc<TableState>,
    /// The kind of change, where a table can ask for stricter isolation of some kinds.
    pub operation: Option<Operation>,
    /// The data files that it masks, drops or rewrites, or whose rows it [relies on](Self::relying_on), as they were loaded.
    pub files: Vec<Arc<DataFile>>,
    /// Those among `files` whose rows it relies on, or has copied to files that will count as newer than any delete.
    pub copied: HashSet<DataFileId>,
    /// The inlined rows that it ends or relies on.
    pub inlined: Vec<InlinedRowKey>,
    /// What else it depends on.
    pub read_set: ReadSet,
    /// Whether the change adds files, which must follow the current partition spec.
    pub adds_rows: bool,
    /// Keys that no earlier commit on the table may carry.
    pub once: Vec<OnceKey>,
}

impl Expectations {
    /// Expects nothing but the same table and schema.
    pub fn new(base: Arc<TableState>) -> Self {
        Self {
            base,
            operation: None,
            files: Vec::new(),
            copied: HashSet::new(),
            inlined: Vec::new(),
            read_set: ReadSet::TouchedFiles,
            adds_rows: false,
            once: Vec::new(),
        }
    }

    /// What these changes, planned from `base`, depend on.
    pub fn of(base: Arc<TableState>, changes: &ChangeSet, read_set: ReadSet) -> Self {
        let rewrites = changes.files.iter().filter(|change| matches!(change, FileChange::Rewrite { .. }));
        let rewrites = rewrites.filter(|_| changes.effect == Effect::ChangesRows);
        Self {
            base,
            operation: Some(changes.record.operation),
            files: changes.files.iter().map(|change| Arc::clone(change.file())).collect(),
            copied: rewrites.map(|change| change.file().id.clone()).collect(),
            inlined: changes.inlined.clone(),
            read_set,
            adds_rows: !changes.added.is_empty(),
            once: changes.record.once.clone(),
        }
    }

    /// Also expects no delete of any kind on rows whose values went into the change, whether or not it removes them.
    #[must_use]
    pub fn relying_on(mut self, files: &[Arc<DataFile>], inlined: &[InlinedRowKey]) -> Self {
        let touched: HashSet<DataFileId> = self.files.iter().map(|file| file.id.clone()).collect();
        self.files.extend(files.iter().filter(|file| !touched.contains(&file.id)).cloned());
        self.copied.extend(files.iter().map(|file| file.id.clone()));
        let ended: HashSet<InlinedRowKey> = self.inlined.iter().cloned().collect();
        self.inlined.extend(inlined.iter().filter(|key| !ended.contains(key)).cloned());
        self
    }

    /// Whether [`verify`](Self::verify) must be shown files and inlined rows beyond the touched ones.
    pub fn sees_added_rows(&self) -> bool {
        self.read_set != ReadSet::TouchedFiles
    }

    /// The conflict rules, all of them.
    ///
    /// `current` is what the table's name leads to now, read inside the commit's transaction; none if that is
    /// nothing. If its schema is unchanged it must hold every touched file and inlined row that is still live. When
    /// [`sees_added_rows`](Self::sees_added_rows), it must be a whole load with the base's selection.
    pub fn verify(&self, current: Option<&TableState>) -> Result<Option<Conflict>> {
        let Some(current) = current.filter(|current| current.id == self.base.id) else {
            return Ok(Some(self.conflict(ConflictReason::TableReplaced, None)));
        };
        if current.schema != self.base.schema {
            return Ok(Some(self.conflict(ConflictReason::SchemaChanged, None)));
        }
        if self.adds_rows && current.layout.partitioning != self.base.layout.partitioning {
            return Ok(Some(self.conflict(ConflictReason::PartitioningChanged, None)));
        }
        match self.changed_file(current).or_else(|| self.changed_inlined_row(current)) {
            None if self.sees_added_rows() => self.added_rows(current),
            found => Ok(found),
        }
    }

    /// A conflict on this table, for a reason that only the catalog can see.
    pub fn conflict(&self, reason: ConflictReason, file: Option<&DataFile>) -> Conflict {
        let file = file.map(|file| (file.id.clone(), file.stored.location.clone()));
        Conflict { table: self.base.name.clone(), reason, file, winner: None }
    }

    fn changed_file(&self, current: &TableState) -> Option<Conflict> {
        let live: HashMap<&DataFileId, &Arc<DataFile>> = current.files.iter().map(|file| (&file.id, file)).collect();
        let watched = if self.read_set == ReadSet::WholeTable { &self.base.files } else { &self.files };
        watched.iter().find_map(|file| {
            let reason = match live.get(&file.id) {
                None => ConflictReason::FileGone,
                Some(now) if !self.same_deletes(file, now) => ConflictReason::DeletesChanged,
                Some(_) => return None,
            };
            Some(self.conflict(reason, Some(file)))
        })
    }

    fn same_deletes(&self, before: &DataFile, now: &DataFile) -> bool {
        // An equality delete commutes with masking or dropping the file. It does not reach a copy, though, which is
        // newer than the delete; and it changes what a reader of the whole table would have seen.
        let any_matters = self.read_set == ReadSet::WholeTable || self.copied.contains(&before.id);
        let matters = |delete: &&ExistingDelete| any_matters || !matches!(delete.source, DeleteSource::Equality { .. });
        let same = |old: &ExistingDelete, new: &ExistingDelete| old.id == new.id && old.source == new.source;
        let (before, now) = (before.deletes.iter().filter(matters), now.deletes.iter().filter(matters));
        before.clone().count() == now.clone().count() && before.clone().all(|old| now.clone().any(|new| same(old, new)))
    }

    fn changed_inlined_row(&self, current: &TableState) -> Option<Conflict> {
        let live = inlined_keys(current);
        let all_live = self.inlined.iter().all(|key| live.contains(key))
            && (self.read_set != ReadSet::WholeTable || inlined_keys(&self.base).is_subset(&live));
        (!all_live).then(|| self.conflict(ConflictReason::InlinedRowChanged, None))
    }

    fn added_rows(&self, current: &TableState) -> Result<Option<Conflict>> {
        let predicate = &self.base.selection.predicate;
        // DuckDB's merge of small files back-dates its output, so "added" goes by what the base held, not by when a file began.
        let known: HashSet<&DataFileId> = self.base.files.iter().map(|file| &file.id).collect();
        let might_match = |file: &DataFile| !matches!(predicate.verdict(&file.facts), Verdict::Skip);
        if let Some(file) = current.files.iter().find(|file| !known.contains(&file.id) && might_match(file)) {
            return Ok(Some(self.conflict(ConflictReason::RowsAdded, Some(file))));
        }
        let known = inlined_keys(&self.base);
        for rows in &current.inlined {
            let matches =
                predicate.evaluate(&Columns::from_batch(&current.schema, &rows.batch, predicate.columns())?)?;
            if rows.keys.iter().zip(&matches).any(|(key, matches)| matches && !known.contains(key)) {
                return Ok(Some(self.conflict(ConflictReason::RowsAdded, None)));
            }
        }
        Ok(None)
    }
}

fn inlined_keys(state: &TableState) -> HashSet<&InlinedRowKey> {
    state.inlined.iter().flat_map(|rows| &rows.keys).collect()
}
