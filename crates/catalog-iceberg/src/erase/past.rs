//! Every manifest of every snapshot, and every file that those name, each held once.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{DataFile, ExistingDelete, Field, Result};
use lakecull_storage::Storage;

use crate::load::{Describer, describe_delete, key_fields, manifests_of, scope_of};
use crate::manifest::{Content, DELETED_PATH, FieldSummary, ManifestFile, Partition, Status, read_entries, summarize};
use crate::metadata::{Metadata, Snapshot};
use crate::{CONCURRENT_REQUESTS, blocking};

pub(super) struct Past {
    pub(super) metadata: Arc<Metadata>,
    /// A manifest that lists give different first row ids is here once for each.
    pub(super) manifests: Vec<Manifest>,
    /// Each snapshot's list, as indexes into `manifests`.
    pub(super) lists: BTreeMap<i64, Vec<usize>>,
    pub(super) files: Vec<File>,
    /// Indexes into `files`, by the id that the engine knows a data file or a delete by.
    pub(super) by_id: HashMap<Arc<str>, usize>,
    /// Whether two branches give one file's rows different ids, as when both were written to after an upgrade.
    pub(super) has_rival_row_ids: bool,
}

pub(super) struct Manifest {
    pub(super) listed: ManifestFile,
    pub(super) entries: Vec<Mention>,
    /// Set if the list's summary has a partition value that no entry has any more.
    pub(super) loose_summary: Option<LooseSummary>,
}

pub(super) struct LooseSummary {
    pub(super) exact: Vec<FieldSummary>,
    pub(super) may_match: bool,
}

/// One entry of a manifest.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    /// An index into [`Past::files`].
    pub(super) file: usize,
    pub(super) status: Status,
    pub(super) snapshot: i64,
    pub(super) sequence_number: i64,
    pub(super) has_bounds: bool,
    /// See [`Describer::may_match`].
    pub(super) may_match: bool,
    /// See [`Describer::shows_match`]. Not worked out for a live data file, whose rows can be read.
    pub(super) shows_match: bool,
}

/// A data file, a delete file, or one deletion vector.
pub(super) struct File {
    pub(super) id: Arc<str>,
    pub(super) content: Content,
    pub(super) partition: Partition,
    pub(super) record_count: u64,
    /// As a snapshot's summary counts it.
    pub(super) size: u64,
    /// None if only DELETED entries name it: its snapshots have expired, and it may be gone from storage.
    pub(super) held: Option<Held>,
}

pub(super) enum Held {
    Data {
        file: DataFile,
        may_match: bool,
    },
    /// A position file or a deletion vector.
    Positions {
        delete: ExistingDelete,
        targets: Targets,
    },
    /// An equality delete file, and its key columns.
    Keys {
        file: Arc<DataFile>,
        fields: Arc<[Field]>,
    },
}

/// The data files that a delete may name.
pub(super) enum Targets {
    File(String),
    Paths { lower: Option<Vec<u8>>, upper: Option<Vec<u8>> },
}

impl Past {
    /// A past without lists, for a condition that no row can meet.
    pub(super) fn unread(metadata: Arc<Metadata>) -> Self {
        let (manifests, lists, files, by_id) = Default::default();
        Self { metadata, manifests, lists, files, by_id, has_rival_row_ids: false }
    }

    pub(super) async fn read(storage: &Storage, metadata: Arc<Metadata>, describer: &Arc<Describer>) -> Result<Self> {
        let (listed, lists) = read_lists(storage, &metadata).await?;
        let table = Arc::clone(&metadata);
        let reads = stream::iter(listed).map(|listed| {
            let (table, describer) = (Arc::clone(&table), Arc::clone(describer));
            async move {
                let bytes = storage.read(&listed.path).await?;
                blocking(move || read_manifest(&table, &describer, listed, &bytes)).await
            }
        });
        let mut past = Self { lists, ..Self::unread(metadata) };
        let mut reads = reads.buffered(CONCURRENT_REQUESTS).boxed();
        while let Some((mut manifest, files)) = reads.try_next().await? {
            for (entry, file) in manifest.entries.iter_mut().zip(files) {
                entry.file = past.add(file);
            }
            past.manifests.push(manifest);
        }
        Ok(past)
    }

    /// The manifests of a snapshot, with their indexes.
    pub(super) fn list(&self, snapshot: i64) -> impl Iterator<Item = (usize, &Manifest)> {
        self.lists.get(&snapshot).into_iter().flatten().map(|index| (*index, &self.manifests[*index]))
    }

    pub(super) fn is_partitioned(&self, partition: &Partition) -> bool {
        !self.metadata.spec(partition.spec_id).is_ok_and(|spec| spec.is_unpartitioned())
    }

    fn add(&mut self, file: File) -> usize {
        let index = match self.by_id.entry(Arc::clone(&file.id)) {
            Occupied(known) => *known.get(),
            Vacant(slot) => {
                self.files.push(file);
                return *slot.insert(self.files.len() - 1);
            }
        };
        let known = &mut self.files[index];
        match (&mut known.held, file.held) {
            (None, held) => known.held = held,
            (Some(Held::Data { file: first, may_match }), Some(Held::Data { file: later, may_match: also })) => {
                *may_match |= also;
                self.has_rival_row_ids |= first.first_row_id.zip(later.first_row_id).is_some_and(|(a, b)| a != b);
                first.first_row_id = first.first_row_id.or(later.first_row_id);
            }
            _ => {}
        }
        index
    }
}

/// The distinct manifests, and each snapshot's indexes into them. Those of the main branch's head come first, so that
/// its description of a file is the one that counts.
async fn read_lists(storage: &Storage, table: &Metadata) -> Result<(Vec<ManifestFile>, BTreeMap<i64, Vec<usize>>)> {
    let mut snapshots: Vec<&Snapshot> = table.snapshots().collect();
    snapshots.sort_by_key(|snapshot| (Some(snapshot.id) != table.head, snapshot.sequence_number, snapshot.id));
    let ids: Vec<i64> = snapshots.iter().map(|snapshot| snapshot.id).collect();
    let reads: Vec<_> = snapshots.into_iter().map(|snapshot| manifests_of(storage, table, snapshot)).collect();
    let mut reads = stream::iter(reads).buffered(CONCURRENT_REQUESTS);
    let (mut distinct, mut indexes, mut lists) = (Vec::new(), HashMap::new(), BTreeMap::new());
    for id in ids {
        let index_of = |manifest: ManifestFile| {
            *indexes.entry((Arc::clone(&manifest.path), manifest.first_row_id)).or_insert_with(|| {
                distinct.push(manifest);
                distinct.len() - 1
            })
        };
        lists.insert(id, reads.try_next().await?.into_iter().flatten().map(index_of).collect());
    }
    Ok((distinct, lists))
}

/// The manifest, and the file of each of its entries, which do not point at their files yet.
fn read_manifest(
    table: &Metadata,
    describer: &Describer,
    listed: ManifestFile,
    bytes: &[u8],
) -> Result<(Manifest, Vec<File>)> {
    let spec = table.spec(listed.spec_id)?;
    let (mut entries, mut files) = (Vec::new(), Vec::new());
    read_entries(bytes, &listed, spec, |mut entry| {
        let may_match = describer.may_match(spec, &mut entry)?;
        let is_readable = entry.is_live && entry.content == Content::Data;
        entries.push(Mention {
            file: 0,
            status: Status::of(&entry),
            snapshot: entry.snapshot,
            sequence_number: entry.sequence_number,
            has_bounds: entry.has_bounds()?,
            may_match,
            shows_match: !is_readable && may_match && describer.shows_match(spec, &entry)?,
        });
        let mut file = File {
            id: entry.id(),
            content: entry.content,
            partition: entry.partition.clone(),
            record_count: entry.record_count,
            size: entry.counted_size(),
            held: None,
        };
        if is_readable {
            file.held = Some(Held::Data { file: describer.data_file(spec, entry)?, may_match });
        } else if entry.is_live && entry.content == Content::Equality {
            let fields = key_fields(table, &entry)?.into();
            file.held = Some(Held::Keys { file: Arc::new(describer.data_file(spec, entry)?), fields });
        } else if entry.is_live {
            let bounds = entry.metrics(DELETED_PATH)?;
            let targets = match scope_of(&entry)? {
                Some(path) => Targets::File(path.to_owned()),
                None => Targets::Paths { lower: bounds.lower.map(Into::into), upper: bounds.upper.map(Into::into) },
            };
            file.held = Some(Held::Positions { delete: describe_delete(table, entry)?, targets });
        }
        files.push(file);
        Ok(())
    })?;

    let bounds = |summary: &FieldSummary| (summary.lower.clone(), summary.upper.clone());
    let is_loose = |exact: &Vec<FieldSummary>| {
        listed.partitions.as_ref().is_some_and(|given| !given.iter().map(bounds).eq(exact.iter().map(bounds)))
    };
    let loose_summary = match summarize(spec, files.iter().map(|file| &file.partition)).filter(is_loose) {
        Some(exact) => Some(LooseSummary { exact, may_match: describer.summary_may_match(spec, &listed)? }),
        None => None,
    };
    Ok((Manifest { listed, entries, loose_summary }, files))
}
