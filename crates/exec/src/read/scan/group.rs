//! Evaluating a predicate on one row group, a column at a time where that decodes less.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet, Structure};
use lakecull_core::{Error, Facts, FieldId, Result};

use super::pages::{ColumnTest, is_all_dictionary};
use super::{Found, KeyTally, may_be_a_rows_fault};
use crate::bitmap::{insert_mask, mask_of_ranges, scatter};
use crate::parquet_file::FileBytes;
use crate::parquet_file::columns::{Batches, Column, TableFile};

/// A file, and the predicate's columns in it.
pub(super) struct ScannedFile {
    pub(super) file: TableFile,
    columns: Vec<(FieldId, Arc<Column>)>,
    counted: Option<Arc<KeySet>>,
}

impl ScannedFile {
    pub(super) fn new(file: TableFile, predicate: &BoundPredicate, counted: Option<Arc<KeySet>>) -> Result<Self> {
        let columns = predicate.columns().iter().map(|id| Ok((*id, Arc::new(file.column(*id)?))));
        Ok(Self { columns: columns.collect::<Result<_>>()?, file, counted })
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = (FieldId, &Column)> {
        self.columns.iter().map(|(id, column)| (*id, &**column))
    }

    pub(super) fn column(&self, id: FieldId) -> Result<&Arc<Column>> {
        let found = self.columns.iter().find(|(known, _)| *known == id).map(|(_, column)| column);
        found.ok_or_else(|| Error::invalid(format!("field {} is not among the predicate's", id.0)))
    }
}

/// Rows of one row group that its statistics leave undecided.
#[derive(Clone)]
pub(super) struct GroupSearch {
    pub(super) scope: Arc<ScannedFile>,
    pub(super) index: usize,
    /// What the statistics leave of the predicate.
    pub(super) predicate: BoundPredicate,
    pub(super) facts: Facts,
    /// In order, counted from the group's first row.
    pub(super) undecided: Vec<Range<usize>>,
}

impl GroupSearch {
    pub(super) fn new(scope: &Arc<ScannedFile>, index: usize, predicate: BoundPredicate, facts: Facts) -> Self {
        let all = 0..scope.file.parquet.groups[index].rows;
        Self { scope: Arc::clone(scope), index, predicate, facts, undecided: vec![all] }
    }

    pub(super) fn rows(&self) -> usize {
        self.undecided.iter().map(Range::len).sum()
    }

    /// The bytes that [`run`](Self::run) may read.
    pub(super) fn chunk_ranges(&self) -> Result<Vec<Range<u64>>> {
        let of = |id: &FieldId| self.scope.column(*id)?.ranges(&self.scope.file.parquet, self.index);
        Ok(self.predicate.columns().iter().map(of).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The same search as `count` searches of consecutive rows.
    pub(super) fn split(self, count: usize) -> Vec<Self> {
        if count == 1 {
            return vec![self];
        }
        let step = self.scope.file.parquet.groups[self.index].rows.div_ceil(count);
        let part = |part: usize| {
            let clip = |range: &Range<usize>| range.start.max(part * step)..range.end.min((part + 1) * step);
            let undecided = self.undecided.iter().map(clip).filter(|range| !range.is_empty()).collect();
            Self { undecided, ..self.clone() }
        };
        (0..count).map(part).collect()
    }

    /// Decodes and tests the undecided rows.
    pub(super) fn run(&self, source: &Arc<FileBytes>, found: &mut Found) -> Result<()> {
        let group = source.file.groups[self.index];
        let wanted = mask_of_ranges(&self.undecided, group.rows);
        let counted_in_passing = self.keys_to_count();
        let matches = if let Some(keys) = counted_in_passing {
            let mut numbers = Vec::new();
            let count = |columns: &Columns, rows: &BooleanBuffer| keys.numbers(columns, rows, &mut numbers);
            let matches = self.by_row(source, &self.predicate, &wanted, count)?;
            insert_mask(&mut found.keys.rows, group.first, &matches);
            found.keys.add_numbers(numbers);
            matches
        } else if column_uses(&self.predicate) <= 2 * self.predicate.columns().len() {
            match self.by_part(source, &self.predicate, wanted.clone()) {
                // A part alone also tests dictionary entries that no wanted row has, and rows that a later part decides.
                Err(error) if may_be_a_rows_fault(&self.predicate, &error) => {
                    self.by_row(source, &self.predicate, &wanted, |_, _| Ok(()))?
                }
                matches => matches?,
            }
        } else {
            // Each part decodes its columns anew, so parts that share columns are better evaluated together.
            self.by_row(source, &self.predicate, &wanted, |_, _| Ok(()))?
        };
        if counted_in_passing.is_none() {
            self.count_keys_of(source, &matches, &mut found.keys)?;
        }
        insert_mask(&mut found.positions, group.first, &matches);
        Ok(())
    }

    /// Tallies the keys of the matches while their bytes are at hand, so that the file need not be fetched again.
    fn count_keys_of(&self, source: &Arc<FileBytes>, matches: &BooleanBuffer, tally: &mut KeyTally) -> Result<()> {
        let Some(keys) = self.scope.counted.as_deref() else { return Ok(()) };
        let (file, ids) = (&self.scope.file, keys.fields());
        let is_at_hand = ids.iter().all(|id| self.predicate.columns().contains(id));
        // A tally is of no use if one of its rows turns out to be deleted already.
        if !is_at_hand || !matches.has_true() || !file.entry.deletes.is_empty() {
            return Ok(());
        }
        let columns = ids.iter().map(|id| self.scope.column(*id).cloned()).collect::<Result<_>>()?;
        let mut batches = Batches::new(source, self.index, columns, matches, file.zone)?;
        // A few keys that match many rows have all been seen long before the last of those.
        while tally.numbers.len() < keys.len() as u64 {
            let Some((rows, arrays)) = batches.next_batch()? else { break };
            let (columns, mut numbers) = (Columns::new(rows, ids.iter().copied().zip(arrays).collect()), Vec::new());
            keys.numbers(&columns, &BooleanBuffer::new_set(rows), &mut numbers)?;
            tally.add_numbers(numbers);
        }
        insert_mask(&mut tally.rows, source.file.groups[self.index].first, matches);
        Ok(())
    }

    /// The key set to tally, if that is free: the predicate reads only the key columns, and no dictionary would test
    /// them faster.
    fn keys_to_count(&self) -> Option<&KeySet> {
        let keys = self.scope.counted.as_deref()?;
        let tested = self.predicate.columns();
        let has_dictionary = |id: &FieldId| {
            let leaf = self.scope.column(*id).ok().and_then(|column| column.leaf());
            leaf.is_some_and(|leaf| is_all_dictionary(self.scope.file.parquet.chunk(self.index, leaf.index)))
        };
        let is_only_keys =
            tested.len() == keys.columns().len() && keys.columns().iter().all(|key| tested.contains(&key.field));
        (is_only_keys && !matches!(tested, [only] if has_dictionary(only))).then_some(keys)
    }

    /// Those of the wanted rows for which `predicate` is TRUE. Each part sees only rows that are still undecided.
    fn by_part(
        &self,
        source: &Arc<FileBytes>,
        predicate: &BoundPredicate,
        wanted: BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        if !wanted.has_true() {
            return Ok(wanted);
        }
        match predicate.structure() {
            Structure::All(parts) => {
                self.cheapest_first(parts).into_iter().try_fold(wanted, |left, part| self.by_part(source, part, left))
            }
            Structure::Any(parts) => {
                let mut left = wanted.clone();
                for part in self.cheapest_first(parts) {
                    left = &left ^ &self.by_part(source, part, left.clone())?;
                }
                Ok(&wanted ^ &left)
            }
            Structure::Column(id) => {
                let zone = self.scope.file.zone;
                let test = self.scope.column(id)?.leaf().map(|leaf| ColumnTest { leaf, id, predicate, zone });
                match test.map(|test| test.run(source, self.index, &wanted)).transpose()?.flatten() {
                    Some(matches) => Ok(matches),
                    None => self.by_row(source, predicate, &wanted, |_, _| Ok(())),
                }
            }
            Structure::Rows => self.by_row(source, predicate, &wanted, |_, _| Ok(())),
        }
    }

    /// Tests of one column come first, smallest column first. The rest keep their order, with opaque tests last.
    fn cheapest_first<'a>(&self, parts: &'a [BoundPredicate]) -> Vec<&'a BoundPredicate> {
        let size = |leaf| self.scope.file.parquet.chunk(self.index, leaf).uncompressed_size();
        let mut parts: Vec<&BoundPredicate> = parts.iter().collect();
        parts.sort_by_key(|part| match part.structure() {
            // Computing a value costs more than decoding it, and can fail in rows that a plain test rules out.
            Structure::Column(_) if part.can_fail() => Some(i64::MAX - 1),
            Structure::Column(id) => self.scope.column(id).ok().and_then(|column| column.leaves().map(size).max()),
            _ => Some(i64::MAX),
        });
        parts
    }

    /// Evaluates a predicate on decoded batches of the wanted rows. `see` is shown each batch with its matches.
    fn by_row(
        &self,
        source: &Arc<FileBytes>,
        predicate: &BoundPredicate,
        wanted: &BooleanBuffer,
        mut see: impl FnMut(&Columns, &BooleanBuffer) -> Result<()>,
    ) -> Result<BooleanBuffer> {
        let ids = predicate.columns();
        let columns = ids.iter().map(|id| self.scope.column(*id).cloned()).collect::<Result<_>>()?;
        let mut batches = Batches::new(source, self.index, columns, wanted, self.scope.file.zone)?;
        let mut matches = BooleanBufferBuilder::new(wanted.len());
        while let Some((rows, arrays)) = batches.next_batch()? {
            let columns = Columns::new(rows, ids.iter().copied().zip(arrays).collect());
            let passed = predicate.evaluate(&columns)?;
            see(&columns, &passed)?;
            matches.append_buffer(&passed);
        }
        Ok(scatter(&matches.finish(), wanted))
    }
}

fn column_uses(predicate: &BoundPredicate) -> usize {
    match predicate.structure() {
        Structure::All(parts) | Structure::Any(parts) => parts.iter().map(column_uses).sum(),
        Structure::Column(_) | Structure::Rows => predicate.columns().len(),
    }
}
