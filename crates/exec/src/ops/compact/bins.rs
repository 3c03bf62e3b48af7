//! Which files are compacted together, and which of those are committed together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lakecull_core::{
    DataFile, DeleteSource, FileEntry, FileFormat, Layout, Lineage, Schema, StoredPartition, TableState,
};
use serde::{Deserialize, Serialize};

use crate::write::WriterConfig;

/// A group is committed once it has this many bytes or files. Each commit costs a load of the table's files, so the
/// limits grow with the job, to keep the number of commits bounded.
const GROUP_BYTES: u64 = 1 << 30;
/// One group must keep all of a cluster busy.
const CLUSTER_GROUP_BYTES: u64 = 256 << 30;
const MOST_GROUPS_BY_BYTES: u64 = 256;
const GROUP_FILES: usize = 1_000;
const MOST_GROUPS_BY_FILES: usize = 8;

/// A file that is split off a larger one has at least this many row groups.
const PARTS_OF_A_FILE: u64 = 8;

/// A live file that may be compacted.
pub(super) struct Candidate {
    pub(super) entry: Arc<FileEntry>,
    /// Whether its deletes alone are a reason to rewrite it.
    pub(super) is_purged: bool,
    /// Set if an earlier bin with this file was lost to a conflict.
    pub(super) most_in_bin: Option<usize>,
}

/// Files of one partition and with the same columns, whose live rows fit in one file. A file that is too large is alone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::ops) struct Bin {
    /// Oldest first.
    pub(super) sources: Vec<Arc<FileEntry>>,
    /// Whether other writers have spoilt an earlier try at it.
    pub(super) is_contested: bool,
    live_bytes: u64,
    has_purge: bool,
    most_files: Option<usize>,
}

impl Bin {
    pub(super) fn rows(&self) -> u64 {
        self.sources.iter().map(|source| source.file.record_count).fold(0, u64::saturating_add)
    }

    /// Whether rewriting it would gain anything.
    pub(super) fn is_worthwhile(&self) -> bool {
        self.sources.len() > 1 || (self.has_purge && self.sources.iter().any(|one| !one.file.deletes.is_empty()))
    }

    /// The size at which its copy is closed. Rows that were expected to fit get some slack, to spare them a tiny second file.
    pub(super) fn file_size(&self, target: u64) -> u64 {
        if self.live_bytes <= target { target.saturating_add(target / 4) } else { target - target / PARTS_OF_A_FILE }
    }

    /// The most rows in a row group of its copy. A file ends only with a row group, so a bin that is split needs small ones.
    pub(super) fn row_group_rows(&self, layout: &Layout) -> usize {
        if self.live_bytes <= layout.target_file_size {
            return layout.row_group_rows;
        }
        let bytes = self.sources.iter().map(|source| source.file.stored.size).fold(0, u64::saturating_add);
        let rows = layout.target_file_size / PARTS_OF_A_FILE / bytes.div_ceil(self.rows().max(1)).max(1);
        usize::try_from(rows).unwrap_or(usize::MAX).min(layout.row_group_rows).max(1)
    }

    fn has_room(&self, candidate: &Candidate, target: u64, most_files: usize) -> bool {
        let most_files = [self.most_files, candidate.most_in_bin].into_iter().flatten().fold(most_files, usize::min);
        self.sources.len() < most_files && self.live_bytes.saturating_add(live_bytes(&candidate.entry.file)) <= target
    }

    fn push(&mut self, Candidate { entry, is_purged, most_in_bin }: Candidate) {
        self.live_bytes = self.live_bytes.saturating_add(live_bytes(&entry.file));
        self.has_purge |= is_purged;
        self.is_contested |= most_in_bin.is_some();
        self.most_files = self.most_files.into_iter().chain(most_in_bin).min();
        self.sources.push(entry);
    }
}

/// What there is to do in a table.
pub(super) struct Packed {
    /// Those that are worth compacting.
    pub(super) bins: Vec<Bin>,
    /// For people: why some files that would be compacted are left alone.
    pub(super) obstacles: Vec<String>,
    /// Whether no candidate at all could be copied.
    pub(super) is_blocked: bool,
}

/// With `for_commits`, no bin has more files than one commit should.
pub(super) fn pack(table: &TableState, mut candidates: Vec<Candidate>, for_commits: bool) -> Packed {
    let target = table.layout.target_file_size;
    let is_small = |file: &DataFile| live_bytes(file) < target - target / 4;
    candidates.retain(|candidate| candidate.is_purged || is_small(&candidate.entry.file));
    // Files of about one age hold related rows, so merging them in that order keeps statistics selective.
    candidates.sort_by_key(|candidate| candidate.entry.file.version);
    let most_files = if for_commits { files_per_group(candidates.len()) } else { usize::MAX };

    let mut obstacles = Obstacles { table, by_columns: HashMap::new(), files: BTreeMap::new() };
    let mut bins: Vec<Bin> = Vec::new();
    let mut open: HashMap<(StoredPartition, Option<*const Schema>), usize> = HashMap::new();
    for candidate in candidates {
        let entry = &candidate.entry;
        if obstacles.stand_before(&candidate) {
            continue;
        }
        let kind = (entry.partition.clone(), columns(entry).map(Arc::as_ptr));
        let can_merge = is_small(&entry.file) && obstacles.allow_merging(entry);
        let with_room =
            open.get(&kind).filter(|index| can_merge && bins[**index].has_room(&candidate, target, most_files));
        let index = with_room.copied().unwrap_or_else(|| {
            bins.push(Bin::default());
            bins.len() - 1
        });
        if can_merge {
            open.insert(kind, index);
        }
        bins[index].push(candidate);
    }
    let is_blocked = bins.is_empty();
    bins.retain(Bin::is_worthwhile);
    Packed { bins, obstacles: obstacles.into_reasons(), is_blocked }
}

/// Deals bins into commits.
pub(super) fn into_groups(bins: Vec<Bin>, on_cluster: bool) -> Vec<Vec<Bin>> {
    let group_bytes = if on_cluster { CLUSTER_GROUP_BYTES } else { GROUP_BYTES };
    let size = |bin: &Bin| bin.sources.iter().map(|source| source.file.stored.size).fold(0, u64::saturating_add);
    let most_bytes = (bins.iter().map(size).fold(0, u64::saturating_add) / MOST_GROUPS_BY_BYTES).max(group_bytes);
    let most_files = files_per_group(bins.iter().map(|bin| bin.sources.len()).sum());
    let mut groups: Vec<Vec<Bin>> = Vec::new();
    let (mut bytes, mut files) = (0_u64, 0);
    for bin in bins {
        let (its_bytes, its_files) = (size(&bin), bin.sources.len());
        match groups.last_mut().filter(|_| bytes < most_bytes && files < most_files) {
            Some(group) => group.push(bin),
            None => {
                (bytes, files) = (0, 0);
                groups.push(vec![bin]);
            }
        }
        (bytes, files) = (bytes.saturating_add(its_bytes), files + its_files);
    }
    groups
}

fn files_per_group(files: usize) -> usize {
    files.div_ceil(MOST_GROUPS_BY_FILES).max(GROUP_FILES)
}

/// About how many bytes a file's live rows take, by the catalog's counts.
fn live_bytes(file: &DataFile) -> u64 {
    bytes_without(file, file.deletes.iter().filter_map(|delete| delete.count).fold(0, u64::saturating_add))
}

/// About how many bytes a file's rows take, less so many of them.
pub(super) fn bytes_without(file: &DataFile, dead_rows: u64) -> u64 {
    let pages = file.stored.size.saturating_sub(file.stored.footer_size.map_or(0, u64::from));
    let live = u128::from(pages) * u128::from(file.record_count.saturating_sub(dead_rows));
    u64::try_from(live / u128::from(file.record_count.max(1))).unwrap_or(u64::MAX)
}

fn columns(entry: &FileEntry) -> Option<&Arc<Schema>> {
    entry.past.as_ref()?.columns.as_ref()
}

/// Finds the files that cannot be copied, and counts them by reason.
struct Obstacles<'a> {
    table: &'a TableState,
    /// Why files with these columns cannot be written.
    by_columns: HashMap<Option<*const Schema>, Option<String>>,
    files: BTreeMap<String, u64>,
}

impl Obstacles<'_> {
    fn stand_before(&mut self, candidate: &Candidate) -> bool {
        let Some(reason) = self.reason(&candidate.entry) else { return false };
        self.note(reason, candidate.is_purged);
        true
    }

    fn allow_merging(&mut self, entry: &FileEntry) -> bool {
        let is_order_known = entry.past.as_ref().is_none_or(|past| past.sort_order.is_some());
        if !is_order_known {
            let reason = "the table is sorted by an expression, and lakecull merges in the order of columns only";
            self.note(reason.to_owned(), false);
        }
        is_order_known
    }

    /// A file that would only have been merged counts half, since one alone is no loss.
    fn note(&mut self, reason: String, is_purged: bool) {
        *self.files.entry(reason).or_default() += if is_purged { 2 } else { 1 };
    }

    fn reason(&mut self, entry: &FileEntry) -> Option<String> {
        if let FileFormat::Other(format) = &entry.file.format {
            return Some(format!("files are {format}, and only Parquet can be read"));
        }
        for delete in entry.all_deletes() {
            if let DeleteSource::Unreadable { format, .. } = &delete.source {
                return Some(format!("delete files are {format}, and only Parquet and Puffin can be read"));
            }
        }
        if entry.past.is_some() && columns(entry).is_none() {
            return Some("files hold rows from before and after a change of the table's columns".to_owned());
        }
        let unwritable = || {
            let schema = Arc::clone(columns(entry).unwrap_or(&self.table.schema));
            let table = TableState { schema, files: Vec::new(), ..self.table.clone() };
            WriterConfig::new(&table, Lineage::Fresh).err().map(|error| error.to_string())
        };
        self.by_columns.entry(columns(entry).map(Arc::as_ptr)).or_insert_with(unwritable).clone()
    }

    fn into_reasons(self) -> Vec<String> {
        self.files.into_iter().filter(|(_, weight)| *weight > 1).map(|(reason, _)| reason).collect()
    }
}
