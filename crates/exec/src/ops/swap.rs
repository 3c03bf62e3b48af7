//! Writes the files of a [`Swap`](lakecull_core::Swap): copies that keep every snapshot's view, and the delete files that date their rows.

use std::sync::Arc;

use lakecull_core::partition::PartitionSpec;
use lakecull_core::{
    DataFile, DatedPositions, DeleteContent, Error, FileEntry, FilePast, Layout, NewDataFile, OldDelete, Positions,
    Result, Schema, SnapshotId, SortOrder, StoredFile, TableState, WrittenDelete, Zone,
};
use lakecull_storage::Uploads;

use crate::delete_file::encode_delete;
use crate::read::Reader;
use crate::rewrite::Splicer;
use crate::workers::compute;

/// Reads the entries of one table, and writes their replacements.
#[derive(Clone)]
pub(super) struct Swapper {
    /// The table without its files.
    table: TableState,
    reader: Reader,
    uploads: Uploads,
    pub(super) splicer: Splicer,
}

impl Swapper {
    pub(super) fn new(table: &TableState, zone: Zone, uploads: Uploads) -> Self {
        let mut table = TableState { files: Vec::new(), inlined: Vec::new(), ..table.clone() };
        table.selection.zone = zone;
        let reader = Reader::new(uploads.storage().clone(), Arc::new(table.clone()));
        let splicer = Splicer::new(uploads.clone(), zone);
        Self { table, reader, uploads, splicer }
    }

    pub(super) fn reader(&self) -> &Reader {
        &self.reader
    }

    /// A swapper that names and encodes its files as this layout says, within the same memory budget.
    pub(super) fn with_layout(&self, layout: Layout) -> Self {
        Self { table: TableState { layout, ..self.table.clone() }, ..self.clone() }
    }

    /// Every delete that any snapshot sees on a file: first those that last as long as it does, then the ended ones.
    pub(super) async fn deletes(&self, entry: &FileEntry) -> Result<Vec<OldDelete>> {
        if entry.past.as_ref().is_none_or(|past| past.ended_deletes.is_empty()) {
            return self.reader.deletes(&entry.file).await;
        }
        let file = DataFile { deletes: entry.all_deletes().cloned().collect(), ..DataFile::clone(&entry.file) };
        self.reader.deletes(&Arc::new(file)).await
    }

    /// The rows of a file that are deleted, each under the first snapshot that does not see it.
    pub(super) async fn deaths(&self, entry: &FileEntry) -> Result<DatedPositions> {
        deaths(entry, &self.deletes(entry).await?)
    }

    /// The table as the copies of these files see it: with their columns, and unpartitioned in their folder.
    ///
    /// The catalog gives a replacement the partition of its sources, whatever spec and time zone that came from.
    pub(super) fn destination(&self, sources: &[Arc<FileEntry>], target_file_size: u64) -> Result<TableState> {
        let first = sources.first().ok_or_else(|| Error::invalid("a swap needs a source"))?;
        // DuckDB's own compaction fails if one partition has files in two folders.
        let root = &self.table.layout.folder;
        let owned = sources.iter().filter(|source| source.past.as_ref().is_some_and(|past| past.is_owned));
        let folder = owned.filter_map(|source| source.file.stored.location.strip_prefix(root)).find_map(|path| {
            path.rfind('/').filter(|_| !path.contains("..")).map(|end| format!("{root}{}", &path[..=end]))
        });
        let layout = Layout {
            folder: folder.unwrap_or_else(|| root.clone()),
            partitioning: PartitionSpec::default(),
            target_file_size,
            sort_order: SortOrder::default(),
            ..self.table.layout.clone()
        };
        Ok(TableState { schema: columns_of(first)?, layout, ..self.table.clone() })
    }

    /// Writes a delete file for a data file, dated if these positions are. None if there is no position.
    pub(super) async fn write_deletes(
        &self,
        data: &StoredFile,
        deaths: DatedPositions,
    ) -> Result<Option<WrittenDelete>> {
        if deaths.groups().next().is_none() {
            return Ok(None);
        }
        let layout = &self.table.layout;
        let (encoding, data) = (layout.deletes.clone(), data.location.clone());
        let is_undated = deaths.groups().all(|(date, _)| date.is_none());
        let content = match is_undated {
            true => DeleteContent { new: deaths.all(), ..DeleteContent::default() },
            false => DeleteContent { carried: deaths, ..DeleteContent::default() },
        };
        let (stem, is_encrypted) = (format!("{}{}", layout.folder, layout.new_file_stem()), layout.is_encrypted);
        let encode = move || encode_delete(&encoding, &data, &content, None)?.into_file(&stem, is_encrypted);
        let (bytes, written) = compute(encode).await?;
        self.uploads.put(written.stored.location.clone(), bytes).await?;
        Ok(Some(written))
    }
}

pub(super) fn past_of(entry: &FileEntry) -> Result<&FilePast> {
    entry.past.as_ref().ok_or_else(|| Error::invalid(format!("{} has no past to swap", entry.file.stored.location)))
}

pub(super) fn columns_of(entry: &FileEntry) -> Result<Arc<Schema>> {
    past_of(entry)?.columns.clone().ok_or_else(|| {
        let location = &entry.file.stored.location;
        Error::unsupported(format!("{location} holds rows from before and after a change of the table's columns"))
    })
}

pub(super) fn all_rows(file: &DataFile) -> Positions {
    let mut all = Positions::new();
    all.insert_range(0..file.record_count);
    all
}

/// Joins what [`Swapper::deletes`] gave.
pub(super) fn deaths(entry: &FileEntry, deletes: &[OldDelete]) -> Result<DatedPositions> {
    let (lasting, ended) = deletes.split_at(entry.file.deletes.len().min(deletes.len()));
    if !ended.is_empty() {
        let union = |deletes: &[OldDelete]| deletes.iter().fold(Positions::new(), |all, one| all | one.positions.all());
        if !union(ended).is_subset(&union(lasting)) {
            let location = &entry.file.stored.location;
            return Err(Error::unsupported(format!(
                "rows of {location} were deleted and later came back, which no one delete file can say; expire the \
                 snapshots in which they are missing first"
            )));
        }
    }
    let mut dated = DatedPositions::default();
    for delete in deletes {
        for (date, positions) in delete.positions.groups() {
            // No snapshot sees a delete file before it begins, whatever dates it holds.
            dated.add(date.max(delete.entry.since), positions.clone());
        }
    }
    Ok(DatedPositions::merge([dated]))
}

/// The deaths that come before a file's end. Its end stands for the others.
pub(super) fn before(deaths: DatedPositions, end: Option<SnapshotId>) -> DatedPositions {
    if end.is_none() {
        return deaths;
    }
    let mut earlier = DatedPositions::default();
    for (date, positions) in deaths.groups().filter(|(date, _)| *date < end) {
        earlier.add(date, positions.clone());
    }
    earlier
}

/// Adds the deaths among the `copied` rows of a file to `into`, numbered as in a copy where those rows start at `first`.
pub(super) fn renumber(deaths: &DatedPositions, copied: &Positions, first: u64, into: &mut DatedPositions) {
    for (date, positions) in deaths.groups() {
        let dead = positions & copied;
        let renumbered = if dead.len() == copied.len() {
            let mut all = Positions::new();
            all.insert_range(first..first + copied.len());
            all
        } else if dead.len() > copied.len() / 64 {
            // Finding a rank counts through a whole block of the set, so many are found faster in one walk.
            let mut dead = dead.iter().peekable();
            copied.iter().zip(first..).filter_map(|(old, new)| dead.next_if_eq(&old).map(|_| new)).collect()
        } else {
            dead.iter().map(|position| first + copied.rank(position) - 1).collect()
        };
        into.add(date, renumbered);
    }
}

/// Gives each of some files its share of positions that count through all of them.
pub(super) fn deal_out(files: Vec<NewDataFile>, deaths: &DatedPositions) -> Vec<(NewDataFile, DatedPositions)> {
    let mut first = 0;
    let shares = files.into_iter().map(|file| {
        let (mut rows, mut own) = (Positions::new(), DatedPositions::default());
        rows.insert_range(first..first + file.record_count);
        for (date, positions) in deaths.groups() {
            let within = positions & &rows;
            own.add(date, if first == 0 { within } else { within.iter().map(|position| position - first).collect() });
        }
        first += file.record_count;
        (file, own)
    });
    shares.collect()
}
