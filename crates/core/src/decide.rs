use roaring::MultiOps;
use serde::{Deserialize, Serialize};

use crate::{Carry, DataFile, DatedPositions, DeleteId, Error, ExistingDelete, OnRetire, Positions, Result, WriteMode};

/// The rows of a data file for which the predicate is TRUE, deleted or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Matches {
    /// Every row.
    All,
    /// These rows.
    Some(Positions),
}

/// An existing delete with its positions read. For an equality delete, they are the rows that its keys hit.
#[derive(Clone, Debug)]
pub struct OldDelete {
    /// The catalog's entry.
    pub entry: ExistingDelete,
    /// Its positions in this data file.
    pub positions: DatedPositions,
}

/// What a new delete file holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeleteContent {
    /// Positions taken over from older deletes, each under its earliest date.
    pub carried: DatedPositions,
    /// The deletes that they come from.
    pub absorbs: Vec<DeleteId>,
    /// Positions that this commit deletes. None is in `carried`.
    pub new: Positions,
    /// Whether even a first delete file must date its positions. If the data file dates its rows and the delete file does
    /// not, DuckDB's change feed says that each row was deleted by the snapshot that added it.
    pub needs_dates: bool,
}

/// What becomes of one data file.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// No live row matches.
    Keep,
    /// No live row remains.
    Retire {
        /// The live rows that go with it.
        removed: Positions,
        /// The old positions, if they must move to a delete file first.
        fold: Option<DeleteContent>,
    },
    /// Some live rows match and some remain.
    Mask(DeleteContent),
    /// The same, under copy-on-write.
    Rewrite {
        /// The live rows that remain.
        keep: Positions,
        /// The live rows that match.
        removed: Positions,
    },
}

impl Decision {
    /// The live rows that the file loses, unless there are none.
    pub fn removed(&self) -> Option<&Positions> {
        match self {
            Self::Keep => None,
            Self::Retire { removed, .. } | Self::Rewrite { removed, .. } => Some(removed),
            Self::Mask(content) => Some(&content.new),
        }
    }
}

/// The live rows of a file, if the catalog alone gives the number and dropping the file would need nothing read.
pub fn count_without_reading(file: &DataFile) -> Option<u64> {
    match file.deletes.as_slice() {
        [] => Some(file.record_count),
        // Counts of several sources cannot be added up: they may overlap.
        [only] if only.on_retire != OnRetire::Folds => file.record_count.checked_sub(only.count?),
        _ => None,
    }
}

/// Decides what becomes of a file, from its matches and all of its existing deletes.
pub fn decide(file: &DataFile, matches: &Matches, old: Vec<OldDelete>, mode: WriteMode) -> Result<Decision> {
    let each: Vec<Positions> = old.iter().map(|delete| delete.positions.all()).collect();
    for (delete, positions) in old.iter().zip(&each) {
        let source = delete.entry.source.file().map_or("an inlined delete", |stored| &stored.location);
        within(file, positions, source)?;
    }
    let dead = each.iter().union();
    let mut new = match matches {
        Matches::All => every_position(file),
        Matches::Some(positions) => positions.clone(),
    };
    within(file, &new, "the scan")?;
    new -= &dead;
    if new.is_empty() {
        return Ok(Decision::Keep);
    }

    // Rows hidden by key never count towards emptying a file: the format does not tie those deletes to it.
    let by_position = || old.iter().zip(&each).filter(|(delete, _)| delete.entry.hides_positions());
    let gone = by_position().map(|(_, positions)| positions).union();
    let covered = match matches {
        Matches::All => file.record_count,
        Matches::Some(positions) => gone.union_len(positions),
    };
    if covered == file.record_count {
        let folds = old.iter().any(|delete| delete.entry.on_retire == OnRetire::Folds);
        let fold = folds.then(|| content(old, |entry| entry.on_retire != OnRetire::Stays, Positions::new()));
        return Ok(Decision::Retire { removed: new, fold });
    }

    if mode == WriteMode::CopyOnWrite {
        let keep = every_position(file) - dead - &new;
        return Ok(match keep.is_empty() {
            true => Decision::Retire { removed: new, fold: None },
            false => Decision::Rewrite { keep, removed: new },
        });
    }

    let overlapping = by_position().map(|(_, positions)| u128::from(positions.len())).sum::<u128>() > gone.len().into();
    let carried = |entry: &ExistingDelete| match entry.carry {
        Carry::Always => true,
        Carry::IfOverlapping => overlapping,
        Carry::Never => false,
    };
    Ok(Decision::Mask(DeleteContent { needs_dates: file.dates_rows, ..content(old, carried, new) }))
}

impl ExistingDelete {
    fn hides_positions(&self) -> bool {
        !matches!(self.source, crate::DeleteSource::Equality { .. })
    }
}

fn every_position(file: &DataFile) -> Positions {
    let mut all = Positions::new();
    all.insert_range(0..file.record_count);
    all
}

fn content(old: Vec<OldDelete>, carried: impl Fn(&ExistingDelete) -> bool, new: Positions) -> DeleteContent {
    let (absorbs, sources): (Vec<DeleteId>, Vec<DatedPositions>) = old
        .into_iter()
        .filter(|delete| carried(&delete.entry))
        .map(|delete| (delete.entry.id, delete.positions))
        .unzip();
    DeleteContent { carried: DatedPositions::merge(sources), absorbs, new, needs_dates: false }
}

fn within(file: &DataFile, positions: &Positions, source: &str) -> Result<()> {
    match positions.max() {
        Some(last) if last >= file.record_count => Err(Error::corrupt(format!(
            "{source} names position {last}, but the catalog gives {} only {} rows; repair the table before deleting \
             from that file",
            file.stored.location, file.record_count
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
