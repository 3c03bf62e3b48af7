//! Comparing a table with its files.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{
    Carry, DataFile, Error, ErrorKind, Matches, OldDelete, Positions, Result, StoredFile, TableName, TableState,
    WriteMode, decide,
};

use super::Engine;
use super::engine::every_row;
use crate::read::Reader;

const FILES_IN_FLIGHT: usize = 32;

/// Something wrong with a table, or beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing.
    pub kind: FindingKind,
    /// The file concerned.
    pub location: String,
    /// What is wrong with it, for people.
    pub detail: String,
}

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// A live data or delete file is not in storage.
    MissingFile,
    /// A file's length is not the recorded one.
    WrongSize,
    /// A data file's number of rows is not the recorded one.
    WrongCount,
    /// A file cannot be decoded, or contradicts the catalog in another way.
    CorruptFile,
    /// A data file has more than one live delete file.
    SeveralDeleteFiles,
    /// A position is both inlined and in a delete file.
    PositionDeletedTwice,
    /// No snapshot names the file. This is no damage: a writer may be about to commit it.
    UnreferencedFile,
}

impl FindingKind {
    /// Whether some reader may fail, or return wrong rows, because of it.
    pub fn is_damage(self) -> bool {
        self != Self::UnreferencedFile
    }

    /// Whether a repair mends it on a DuckLake.
    pub fn is_repairable(self) -> bool {
        matches!(self, Self::SeveralDeleteFiles | Self::PositionDeletedTwice)
    }

    /// A stable name for scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::MissingFile => "missing_file",
            Self::WrongSize => "wrong_size",
            Self::WrongCount => "wrong_count",
            Self::CorruptFile => "corrupt_file",
            Self::SeveralDeleteFiles => "several_delete_files",
            Self::PositionDeletedTwice => "position_deleted_twice",
            Self::UnreferencedFile => "unreferenced_file",
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.kind.name().replace('_', " "), self.location, self.detail)
    }
}

fn finding(kind: FindingKind, location: &str, detail: impl Into<String>) -> Finding {
    Finding { kind, location: location.to_owned(), detail: detail.into() }
}

impl Engine {
    /// Compares the newest snapshot of a table with its files, and changes nothing.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn check(&self, table: &TableName) -> Result<Vec<Finding>> {
        let state = self.load(table, None, &every_row).await?;
        let unreferenced = self.unreferenced_files(&state).await?;
        let reader = self.reader(&state);
        let checks: Vec<_> = state.files.iter().map(|file| self.check_file(&reader, file)).collect();
        let per_file: Vec<Vec<Finding>> = stream::iter(checks).buffered(FILES_IN_FLIGHT).try_collect().await?;

        let mut findings = Vec::new();
        if per_file.iter().any(|found| !found.is_empty()) {
            // Maintenance may have replaced and removed a file since the load, which is no damage.
            let later = self.load(table, None, &every_row).await?;
            let later: HashMap<_, _> = later.files.iter().map(|file| (&file.id, &file.deletes)).collect();
            let unchanged = |file: &DataFile| later.get(&file.id).is_some_and(|deletes| **deletes == file.deletes);
            findings.extend(
                state.files.iter().zip(per_file).filter(|(file, _)| unchanged(file)).flat_map(|(_, found)| found),
            );
        }
        findings.extend(unreferenced);
        Ok(findings)
    }

    async fn unreferenced_files(&self, table: &TableState) -> Result<Vec<Finding>> {
        if lakecull_storage::is_self_managed(&table.layout.folder) {
            tracing::warn!("unreferenced files were not looked for: S3 Tables lists none, and removes them itself");
            return Ok(Vec::new());
        }
        // Storage is listed before the catalog is read, so that a file committed in between counts as known.
        let mut stored = self.storage.list(&table.layout.folder).await?;
        let known = self.catalog.inventory(table).await?.known;
        stored.retain(|(location, _)| !known.contains(location));
        if !stored.is_empty() {
            // The catalog may know the rest by another spelling.
            let known: HashSet<String> =
                self.storage.resolve_locations(known.into_iter().collect()).await?.into_iter().collect();
            let resolved = self.storage.resolve_locations(stored.iter().map(|file| file.0.clone()).collect()).await?;
            let unknown = stored.into_iter().zip(resolved).filter(|(_, resolved)| !known.contains(resolved));
            stored = unknown.map(|(file, _)| file).collect();
        }
        let describe = |(location, size): (String, u64)| {
            finding(FindingKind::UnreferencedFile, &location, format!("{size} bytes that no snapshot names"))
        };
        Ok(stored.into_iter().map(describe).collect())
    }

    async fn check_file(&self, reader: &Reader, file: &Arc<DataFile>) -> Result<Vec<Finding>> {
        let location = &file.stored.location;
        let mut findings = Vec::new();
        match self.check_size(&file.stored).await? {
            Some(found) => findings.push(found),
            None => match reader.physical_rows(file).await {
                Ok(rows) if rows == file.record_count => {}
                Ok(rows) => {
                    let detail = format!("it has {rows} rows, but the catalog says {}", file.record_count);
                    findings.push(finding(FindingKind::WrongCount, location, detail));
                }
                Err(error) => findings.push(unreadable(location, error)?),
            },
        }

        let about_data = findings.len();
        for stored in file.deletes.iter().filter_map(|delete| delete.source.file()) {
            findings.extend(self.check_size(stored).await?);
        }
        if findings.len() == about_data {
            match reader.deletes(file).await {
                Ok(deletes) => findings.extend(check_deletes(file, deletes)?),
                Err(error) => findings.push(unreadable(location, error)?),
            }
        }
        Ok(findings)
    }

    async fn check_size(&self, file: &StoredFile) -> Result<Option<Finding>> {
        match self.storage.size(&file.location).await {
            Ok(size) if size == file.size => Ok(None),
            Ok(size) => {
                let detail = format!("it has {size} bytes, but the catalog says {}", file.size);
                Ok(Some(finding(FindingKind::WrongSize, &file.location, detail)))
            }
            Err(error) => unreadable(&file.location, error).map(Some),
        }
    }
}

fn check_deletes(file: &DataFile, deletes: Vec<OldDelete>) -> Result<Vec<Finding>> {
    // Only a DuckLake dates its deletes, and only there can they be merged in every snapshot.
    let remedy = match deletes.iter().any(|delete| delete.entry.since.is_some()) {
        true => "DuckDB may return deleted rows until `lakecull repair` has merged them",
        false => "other engines may fail until `lakecull compact` has applied them",
    };
    let location = &file.stored.location;
    let carried = |carry: Carry| deletes.iter().filter(move |delete| delete.entry.carry == carry);
    let positions = |carry: Carry| carried(carry).fold(Positions::new(), |all, delete| all | delete.positions.all());

    let mut findings = Vec::new();
    let delete_files = carried(Carry::Always).count();
    if delete_files > 1 {
        let detail = format!("it has {delete_files} live delete files; {remedy}");
        findings.push(finding(FindingKind::SeveralDeleteFiles, location, detail));
    }
    let twice = positions(Carry::Always).intersection_len(&positions(Carry::IfOverlapping));
    if twice > 0 {
        let detail = format!("{twice} of its positions are both inlined and in a delete file; {remedy}");
        findings.push(finding(FindingKind::PositionDeletedTwice, location, detail));
    }
    // A delete that matches nothing validates the old positions just as a real one would.
    if let Err(error) = decide(file, &Matches::Some(Positions::new()), deletes, WriteMode::MergeOnRead) {
        findings.push(unreadable(location, error)?);
    }
    Ok(findings)
}

/// A finding, if the fault lies with the file; an outage or a refusal says nothing about the table.
fn unreadable(location: &str, error: Error) -> Result<Finding> {
    match error.kind() {
        ErrorKind::NotFound => {
            Ok(finding(FindingKind::MissingFile, location, "the table needs it, and it is not there"))
        }
        ErrorKind::Corrupt => Ok(finding(FindingKind::CorruptFile, location, error.to_string())),
        _ => Err(error),
    }
}
