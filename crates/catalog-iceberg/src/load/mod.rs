//! From a snapshot's manifests to the files that a predicate cannot rule out, and their deletes.

mod dangling;
mod deletes;
mod describer;
mod facts;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::partition::Transform;
use lakecull_core::predicate::{BoundPredicate, Verdict};
use lakecull_core::{
    ColumnLookup, ConstantColumn, DataFile, DataFileId, DeleteId, Error, Facts, FileEntry, FileFormat, ModeSetting,
    Payload, Result, RowId, Schema, Selection, SnapshotId, StoredFile, StoredPartition, TableName, TableState, Type,
    Value, WriteMode, WriteModes,
};
use lakecull_storage::Storage;

pub(crate) use self::dangling::dangling_deletes;
use self::deletes::{DeleteIndex, FileDeletes};
pub(crate) use self::deletes::{describe_delete, key_fields, scope_of};
pub(crate) use self::describer::Describer;
use self::facts::Column;
use crate::manifest::{Counts, Entry, ManifestFile, Partition, read_entries, read_list};
use crate::metadata::{Metadata, Snapshot, Spec};
use crate::{CONCURRENT_REQUESTS, blocking};

/// What a commit needs to know about the load that it rests on.
pub(crate) struct TableNotes {
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) manifests: Arc<[ManifestFile]>,
    pub(crate) fetched: Fetched,
}

/// The bytes of the manifests that a commit may have to read again, by path.
pub(crate) type Fetched = HashMap<Arc<str>, Bytes>;

/// What a commit needs to know about a data file.
pub(crate) struct FileNotes {
    pub(crate) address: EntryAddress,
    pub(crate) partition: Partition,
    pub(crate) added_by: i64,
    /// The deletes that serve this file alone. One without an id is hidden by a deletion vector.
    pub(crate) own_deletes: Vec<(Option<DeleteId>, EntryAddress)>,
}

/// Where an entry is: the index of its manifest in the list, and its own in the manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct EntryAddress {
    pub(crate) manifest: usize,
    pub(crate) ordinal: usize,
}

/// The notes that a load left on a table or file.
pub(crate) fn notes<T: 'static>(payload: &Payload) -> Result<&T> {
    payload.get().ok_or_else(|| Error::invalid("the table was not loaded from an Iceberg catalog"))
}

/// The state of a table at one of its snapshots, with no files in it yet.
pub(crate) fn outline(
    name: TableName,
    metadata: &Metadata,
    schema: Arc<Schema>,
    selection: Selection,
) -> Result<TableState> {
    Ok(TableState {
        name,
        id: metadata.id(),
        snapshot: metadata.head.map(SnapshotId::new),
        next_snapshot: None,
        dated_through: None,
        keeps_history: metadata.keeps_history,
        schema,
        selection,
        files: Vec::new(),
        files_skipped: 0,
        row_count: None,
        inlined: Vec::new(),
        layout: metadata.layout()?,
        payload: Payload::default(),
    })
}

/// Fills in an [`outline`].
#[tracing::instrument(level = "debug", skip_all, fields(table = %state.name))]
pub(crate) async fn fill(
    storage: &Storage,
    metadata: Arc<Metadata>,
    mut state: TableState,
    known: &Fetched,
) -> Result<TableState> {
    let manifests: Arc<[ManifestFile]> = match state.snapshot.and_then(|id| metadata.snapshot(id.get())) {
        Some(snapshot) => manifests_of(storage, &metadata, snapshot).await?.into(),
        None => Arc::default(),
    };
    let selector = Arc::new(FileSelector::new(&metadata, &state)?);
    let (data, deletes) = selector.choose(&manifests)?;

    let mut fetched = Fetched::new();
    let mut index = DeleteIndex::new(Arc::clone(&metadata));
    let table = Arc::clone(&metadata);
    let read = move |at, manifest: &ManifestFile, bytes: &Bytes| {
        Ok((deletes::read(&table, at, manifest, bytes)?, bytes.clone()))
    };
    for (at, (found, bytes)) in
        deletes.iter().zip(each_manifest(storage, &manifests, deletes.clone(), known, read).await?)
    {
        found.into_iter().for_each(|delete| index.insert(delete));
        fetched.insert(Arc::clone(&manifests[*at].path), bytes);
    }
    let read = move |at, manifest: &ManifestFile, bytes: &Bytes| {
        let files = selector.files(at, manifest, bytes, &index)?;
        Ok((!files.is_empty()).then(|| (files, Arc::clone(&manifest.path), bytes.clone())))
    };
    for (files, path, bytes) in each_manifest(storage, &manifests, data, known, read).await?.into_iter().flatten() {
        state.files.extend(files);
        fetched.insert(path, bytes);
    }
    refuse_duplicates(&state.files)?;
    let delete_files = state.files.iter().flat_map(|file| &file.deletes).filter_map(|delete| delete.source.file());
    let files = state.files.iter().map(|file| &file.stored).chain(delete_files);
    metadata.vended.apply_to_files(storage, files.map(|file| file.location.as_str()))?;

    let live = Counts::live(manifests.iter().filter(|manifest| !manifest.holds_deletes))?;
    state.files_skipped = live.files.saturating_sub(state.files.len() as u64);
    // Delete files may overlap, or outlive their data files, so their counts cannot be subtracted.
    let has_deletes = manifests.iter().any(|manifest| manifest.holds_deletes && manifest.has_live_files());
    state.row_count = (!has_deletes).then_some(live.rows);
    let [delete, update, merge] = [WriteMode::CopyOnWrite; 3].map(ModeSetting::from);
    state.layout.modes = Some(match can_all_be_masked(&metadata, &state.files)? {
        true => metadata.write_modes(has_deletes),
        false => WriteModes { delete, update, merge },
    });
    state.payload = Payload::new(TableNotes { metadata, manifests, fetched });
    Ok(state)
}

/// A delete file is listed with its data file's partition values, and their type is lost once a former partition column
/// has been dropped and its schemas have expired. A copy needs only the current spec.
fn can_all_be_masked(metadata: &Metadata, files: &[Arc<DataFile>]) -> Result<bool> {
    for file in files {
        let spec = metadata.spec(notes::<FileNotes>(&file.payload)?.partition.spec_id)?;
        if spec.fields.iter().any(|field| field.ty.is_none()) && spec.id != metadata.current_spec()?.id {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The loaded files, each with its partition.
pub(crate) fn file_entries(table: &TableState) -> Result<Vec<FileEntry>> {
    let entry = |file: &Arc<DataFile>| {
        let Partition { spec_id, values } = &notes::<FileNotes>(&file.payload)?.partition;
        let spec = Some(i64::from(*spec_id));
        let values = if spec == table.layout.partitioning.id {
            table.layout.partition_texts(&table.schema, values)?
        } else {
            // The columns of an older spec may have gone, and its values only have to be told apart.
            values.iter().map(|value| (!value.is_null()).then(|| format!("{value:?}"))).collect()
        };
        let added_by = Some(SnapshotId::new(notes::<FileNotes>(&file.payload)?.added_by));
        Ok(FileEntry { file: Arc::clone(file), partition: StoredPartition { spec, values }, added_by, past: None })
    };
    table.files.iter().map(entry).collect()
}

/// The manifest list of one of a table's snapshots.
pub(crate) async fn manifests_of(
    storage: &Storage,
    table: &Metadata,
    snapshot: &Snapshot,
) -> Result<Vec<ManifestFile>> {
    let location = snapshot.manifest_list.clone().ok_or_else(|| {
        Error::unsupported(format!(
            "snapshot {} has no manifest list; commit to the table once with Spark",
            snapshot.id
        ))
    })?;
    table.vended.apply_to_files(storage, [location.as_str()])?;
    let bytes = storage.read(&location).await?;
    let read = move || read_list(&bytes).map_err(|error| error.context(format!("in the manifest list {location}")));
    let manifests = blocking(read).await?;
    table.vended.apply_to_files(storage, manifests.iter().map(|manifest| &*manifest.path))?;
    Ok(manifests)
}

/// Fetches the chosen manifests, many at once, and gives each to `work` off the async threads. The order is kept.
pub(crate) async fn each_manifest<T: Send + 'static>(
    storage: &Storage,
    manifests: &Arc<[ManifestFile]>,
    chosen: Vec<usize>,
    known: &Fetched,
    work: impl Fn(usize, &ManifestFile, &Bytes) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let work = Arc::new(work);
    let tasks = stream::iter(chosen).map(|index| {
        let (manifests, work) = (Arc::clone(manifests), Arc::clone(&work));
        async move {
            let path = &manifests[index].path;
            let bytes = match known.get(path) {
                Some(bytes) => bytes.clone(),
                None => storage.read(path).await?,
            };
            blocking(move || work(index, &manifests[index], &bytes)).await
        }
    });
    tasks.buffered(CONCURRENT_REQUESTS).try_collect().await
}

fn refuse_duplicates(files: &[Arc<DataFile>]) -> Result<()> {
    let mut seen = HashSet::with_capacity(files.len());
    match files.iter().find(|file| !seen.insert(&file.id)) {
        Some(file) => Err(Error::corrupt(format!(
            "the table lists {} twice, so its rows cannot be told apart; remove the duplicate entry",
            file.stored.location
        ))),
        None => Ok(()),
    }
}

/// Picks the manifests and data files that the predicate cannot rule out.
struct FileSelector {
    metadata: Arc<Metadata>,
    schema: Arc<Schema>,
    predicate: BoundPredicate,
    columns: Vec<Column>,
    lookup: ColumnLookup,
    has_registered_files: bool,
}

impl FileSelector {
    fn new(metadata: &Arc<Metadata>, state: &TableState) -> Result<Self> {
        let predicate = state.selection.predicate.clone();
        let columns = predicate.columns().iter().map(|id| Column::new(&state.schema, *id)).collect::<Result<_>>()?;
        let (schema, lookup) = (Arc::clone(&state.schema), metadata.lookup()?);
        let has_registered_files = metadata.has_registered_files();
        Ok(Self { metadata: Arc::clone(metadata), schema, predicate, columns, lookup, has_registered_files })
    }

    fn rules_out(&self, facts: &Facts) -> bool {
        self.predicate.is_never() || matches!(self.predicate.verdict(facts), Verdict::Skip)
    }

    /// The indexes of the data manifests that may hold a match, and of the delete manifests that may apply to those.
    fn choose(&self, manifests: &[ManifestFile]) -> Result<(Vec<usize>, Vec<usize>)> {
        let live = || manifests.iter().enumerate().filter(|(_, manifest)| manifest.has_live_files());
        let (mut data, mut deletes, mut specs) = (Vec::new(), Vec::new(), HashSet::new());
        for (index, manifest) in live().filter(|(_, manifest)| !manifest.holds_deletes) {
            if self.may_match(manifest)? {
                data.push(index);
                specs.insert(manifest.spec_id);
            }
        }
        for (index, manifest) in live().filter(|(_, manifest)| manifest.holds_deletes && !data.is_empty()) {
            // DuckDB lists a delete under the current spec, even if its data file has an older one. And a registered
            // file may hold matching rows in a partition that rules them out.
            let is_comparable = !self.has_registered_files && specs.iter().all(|spec| *spec == manifest.spec_id);
            if !is_comparable || self.may_match(manifest)? {
                deletes.push(index);
            }
        }
        Ok((data, deletes))
    }

    fn may_match(&self, manifest: &ManifestFile) -> Result<bool> {
        Ok(!self.rules_out(&facts::of_manifest(&self.columns, &self.metadata, manifest)?))
    }

    fn files(
        &self,
        at: usize,
        manifest: &ManifestFile,
        bytes: &[u8],
        deletes: &DeleteIndex,
    ) -> Result<Vec<Arc<DataFile>>> {
        let spec = self.metadata.spec(manifest.spec_id)?;
        let mut files = Vec::new();
        read_entries(bytes, manifest, spec, |mut entry| {
            if entry.is_live && entry.record_count > 0 {
                if self.has_registered_files {
                    entry.note_if_registered();
                }
                let facts = facts::of_file(&self.columns, spec, &entry)?;
                if !self.rules_out(&facts) {
                    let facts = facts::fit_for_deleting(facts, &self.columns, &entry)?;
                    files.push(Arc::new(self.file(at, spec, entry, facts, deletes)?));
                }
            }
            Ok(())
        })?;
        Ok(files)
    }

    /// Version 1 has no sequence numbers, so there the time of a file's commit puts it in order, below any later number.
    fn version_of(&self, entry: &Entry<'_>) -> i64 {
        if entry.sequence_number > 0 || self.metadata.version >= 3 {
            return entry.sequence_number;
        }
        let committed = self.metadata.snapshot(entry.snapshot).map_or(0, |snapshot| snapshot.timestamp_ms);
        i64::MIN.saturating_add(committed)
    }

    fn file(
        &self,
        manifest: usize,
        spec: &Spec,
        entry: Entry<'_>,
        facts: Facts,
        index: &DeleteIndex,
    ) -> Result<DataFile> {
        let FileDeletes { visible: deletes, own: own_deletes } = index.applying_to(&entry)?;
        let constants = spec.fields.iter().zip(&entry.partition.values).filter_map(|(field, value)| {
            let column = self.schema.field(field.source).ok().filter(|_| field.transform == Transform::Identity)?;
            let value = before_promotion(value, field.ty.as_ref()?, &column.ty);
            Some(ConstantColumn { field: field.source, value, overrides_file: false })
        });
        Ok(DataFile {
            id: DataFileId::Name(entry.path.into()),
            stored: stored(&entry)?,
            format: if entry.is_parquet() {
                FileFormat::Parquet
            } else {
                FileFormat::Other(entry.format.to_uppercase().into())
            },
            record_count: entry.record_count,
            first_row_id: entry.first_row_id.map(RowId),
            version: Some(self.version_of(&entry)),
            has_later_rows: false,
            dates_rows: false,
            sort_order: entry.sort_order,
            lookup: self.lookup.clone(),
            constants: constants.collect(),
            facts,
            deletes,
            payload: Payload::new(FileNotes {
                address: EntryAddress { manifest, ordinal: entry.ordinal },
                partition: entry.partition,
                added_by: entry.snapshot,
                own_deletes,
            }),
        })
    }
}

/// A partition value, which is read in its column's `newest` type, in the type that the column had at an older snapshot.
fn before_promotion(value: &Value, newest: &Type, older: &Type) -> Value {
    const MICROS_PER_DAY: i128 = 86_400_000_000;
    match (value, newest, older) {
        (Value::Integer(ticks), Type::Timestamp(unit), Type::Date) => {
            let ticks_per_day = if *unit == TimeUnit::Nanosecond { MICROS_PER_DAY * 1000 } else { MICROS_PER_DAY };
            Value::Integer(ticks.div_euclid(ticks_per_day))
        }
        // Every other promotion leaves a value as it is.
        _ => value.clone(),
    }
}

fn stored(entry: &Entry<'_>) -> Result<StoredFile> {
    if entry.is_encrypted {
        return Err(Error::unsupported(format!(
            "{} is encrypted (it has key_metadata), and lakecull holds no keys",
            entry.path
        )));
    }
    Ok(StoredFile::plain(entry.path.to_owned(), entry.size))
}
