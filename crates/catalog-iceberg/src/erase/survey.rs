//! Describes a table's past to the engine, and refuses a table that cannot be erased from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lakecull_core::erasure::{HistoryChoice, PastFile, PastKeyDelete, PastTable, Survey, SurveyRequest};
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{
    DataFile, DataFileId, Error, ExistingDelete, Field, Payload, Result, Schema, Selection, StoredPartition, TableName,
    TableState,
};
use lakecull_storage::Storage;

use super::is_within;
use super::past::{File, Held, Past, Targets};
use crate::IcebergCatalog;
use crate::load::{self, Describer, Fetched};
use crate::maintenance::check_removable;
use crate::manifest::{Partition, Status};
use crate::metadata::Metadata;

/// What the catalog's other calls need of a survey.
pub(super) struct SurveyNotes {
    pub(super) past: Past,
    pub(super) describer: Arc<Describer>,
    pub(super) choice: HistoryChoice,
    /// For each position delete, the data files that it may name. Both are indexes into [`Past::files`].
    pub(super) targets: HashMap<usize, Vec<usize>>,
}

pub(super) async fn take(catalog: &IcebergCatalog, request: SurveyRequest<'_>) -> Result<Survey> {
    let (name, metadata) = catalog.find(request.table).await?;
    let storage = &catalog.storage;
    catalog.check_maintainable(&name, &metadata).await?;
    check_removable(&name, &metadata)?;
    let choice = choose(&name, request.history, catalog.registry.owns_history())?;

    let schema = Arc::new(metadata.every_column());
    let selection = request.filter.select(&schema)?;
    refuse_reused_names(&metadata, &schema, &selection)?;
    let state = load::outline(name.clone(), &metadata, schema, selection)?;
    let describer = Arc::new(Describer::new(&metadata, &state)?);
    let (mut past, mut newest) = (Past::unread(Arc::clone(&metadata)), HashMap::new());
    if !state.selection.predicate.is_never() {
        past = Past::read(storage, Arc::clone(&metadata), &describer).await?;
        newest = newest_deletes(storage, &metadata, &state).await?;
    }
    let (targets, columns) = (position_targets(&past), readable_columns(&past));
    let (files, key_deletes) = (past_files(&past, &columns, &targets, &newest), key_deletes(&past, &columns));
    let deletes = files.iter().flat_map(|file| file.all_deletes()).filter_map(|delete| delete.source.file());
    let data = files.iter().map(|file| &file.file).chain(key_deletes.iter().map(|keys| &keys.file));
    let stored = data.map(|file| &file.stored).chain(deletes);
    metadata.vended.apply_to_files(storage, stored.map(|file| file.location.as_str()))?;

    let mut warnings = Vec::new();
    if metadata.version < 3 && has_updates(&metadata) {
        warnings.push(format!(
            "{name} has format version {}, without row ids: an earlier version of an updated row is erased only if it \
             matches too",
            metadata.version
        ));
    }
    if past.has_rival_row_ids {
        warnings.push("some rows have different ids on different branches; a replaced file keeps those of main".into());
    }
    Ok(Survey {
        name,
        tables: vec![PastTable { state: Arc::new(state), files, key_deletes, inlined: Vec::new() }],
        folders: metadata.folders(),
        oldest: None,
        warnings,
        payload: Payload::new(SurveyNotes { past, describer, choice, targets }),
    })
}

fn choose(name: &TableName, given: Option<HistoryChoice>, has_server: bool) -> Result<HistoryChoice> {
    match given {
        Some(choice) => Ok(choice),
        None if !has_server => Ok(HistoryChoice::Rewrite),
        None => Err(Error::invalid(format!(
            "a REST catalog owns the history of {name}, so choose what becomes of it. \
             `Change::history(HistoryChoice::Rewrite)` sends every snapshot again without the rows, which Iceberg's \
             reference server accepts; others may refuse that, or lose time travel by timestamp. \
             `Change::history(HistoryChoice::Expire)` removes the snapshots that hold the rows"
        ))),
    }
}

/// After a column was dropped or renamed and another took its name, a condition on the name would miss the older rows.
fn refuse_reused_names(table: &Metadata, every_column: &Schema, selection: &Selection) -> Result<()> {
    let tested = selection.predicate.columns();
    let name_of = |path: &[&Field]| path.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".");
    for id in tested {
        let path = every_column.path(*id)?;
        if let Some(other) = table.ever_called(&path).find(|other| !tested.contains(other)) {
            let (name, other) = (name_of(&path), name_of(&every_column.path(other)?));
            return Err(Error::invalid(format!(
                "another column was once called \"{name}\", and older files may hold the rows in it; it is now called \
                 \"{other}\", so test both, as in coalesce({name}, {other})"
            )));
        }
    }
    Ok(())
}

/// Whether any commit has both removed and added rows, or may be half of such a change.
fn has_updates(table: &Metadata) -> bool {
    let is_harmless = |operation: &String| operation == "append" || operation == "replace";
    !table.snapshots().all(|snapshot| snapshot.summary().get("operation").is_some_and(is_harmless))
}

/// The deletes of each data file of the main branch's head.
async fn newest_deletes(
    storage: &Storage,
    metadata: &Arc<Metadata>,
    state: &TableState,
) -> Result<HashMap<DataFileId, Vec<ExistingDelete>>> {
    let selection = Selection { predicate: BoundPredicate::always(), output: Vec::new(), zone: state.selection.zone };
    let outline = TableState { selection, ..state.clone() };
    let head = load::fill(storage, Arc::clone(metadata), outline, &Fetched::new()).await?;
    Ok(head.files.iter().map(|file| (file.id.clone(), file.deletes.clone())).collect())
}

/// A file that several data files share may name any of its partition that is not newer than itself.
fn position_targets(past: &Past) -> HashMap<usize, Vec<usize>> {
    let mut numbers = vec![(i64::MAX, i64::MIN); past.files.len()];
    for entry in past.manifests.iter().flat_map(|manifest| &manifest.entries) {
        let (oldest, newest) = &mut numbers[entry.file];
        (*oldest, *newest) = (entry.sequence_number.min(*oldest), entry.sequence_number.max(*newest));
    }
    let is_held_data = |index: &usize| matches!(past.files[*index].held, Some(Held::Data { .. }));
    let mut by_partition: HashMap<&Partition, Vec<usize>> = HashMap::new();
    for index in (0..past.files.len()).filter(is_held_data) {
        by_partition.entry(&past.files[index].partition).or_default().push(index);
    }
    let mut all = HashMap::new();
    for (index, file) in past.files.iter().enumerate() {
        let Some(Held::Positions { targets, .. }) = &file.held else { continue };
        let named = match targets {
            Targets::File(path) => past.by_id.get(path.as_str()).copied().filter(is_held_data).into_iter().collect(),
            Targets::Paths { lower, upper } => {
                let may_name = |data: &usize| {
                    let path = past.files[*data].id.as_bytes();
                    numbers[*data].0 <= numbers[index].1
                        && lower.as_deref().is_none_or(|lower| lower <= path)
                        && upper.as_deref().is_none_or(|upper| path <= upper)
                };
                by_partition.get(&file.partition).into_iter().flatten().copied().filter(may_name).collect()
            }
        };
        all.insert(index, named);
    }
    all
}

fn past_files(
    past: &Past,
    columns: &[Arc<Schema>],
    targets: &HashMap<usize, Vec<usize>>,
    newest: &HashMap<DataFileId, Vec<ExistingDelete>>,
) -> Vec<Arc<PastFile>> {
    let mut deletes_of: HashMap<usize, BTreeSet<usize>> = HashMap::new();
    for (delete, data) in targets.iter().flat_map(|(delete, named)| named.iter().map(move |data| (*delete, *data))) {
        deletes_of.entry(data).or_default().insert(delete);
    }
    let folders = past.metadata.folders();
    let mut files = Vec::new();
    for ((index, file), columns) in past.files.iter().enumerate().zip(columns) {
        let Some(Held::Data { file: data, may_match }) = &file.held else { continue };
        let deletes = newest.get(&data.id).cloned().unwrap_or_default();
        let ever = deletes_of.get(&index).into_iter().flatten();
        let ever = ever.filter_map(|delete| match &past.files[*delete].held {
            Some(Held::Positions { delete, .. }) => Some(delete.clone()),
            _ => None,
        });
        files.push(Arc::new(PastFile {
            other_deletes: ever.filter(|delete| deletes.iter().all(|seen| seen.id != delete.id)).collect(),
            is_live: newest.contains_key(&data.id),
            is_ruled_out: !may_match || data.record_count == 0,
            dated: None,
            columns: Some(Arc::clone(columns)),
            partition: StoredPartition { spec: Some(file.partition.spec_id.into()), values: Vec::new() },
            is_owned: is_within(&folders, &file.id),
            file: Arc::new(DataFile { deletes, ..data.clone() }),
        }));
    }
    files
}

/// For each file, the table's columns in types that every snapshot which holds it can read.
fn readable_columns(past: &Past) -> Vec<Arc<Schema>> {
    let mut by_manifest = vec![BTreeSet::new(); past.manifests.len()];
    for snapshot in past.metadata.snapshots() {
        for (index, _) in past.list(snapshot.id) {
            by_manifest[index].insert(snapshot.schema_id.unwrap_or(past.metadata.schema_id));
        }
    }
    let mut by_file = vec![BTreeSet::new(); past.files.len()];
    for (manifest, schema_ids) in past.manifests.iter().zip(by_manifest) {
        for entry in manifest.entries.iter().filter(|entry| entry.status != Status::Deleted) {
            by_file[entry.file].extend(&schema_ids);
        }
    }
    let (readable, mut known) =
        (|ids: &BTreeSet<i32>| Arc::new(past.metadata.columns_readable_under(ids)), HashMap::new());
    by_file.into_iter().map(|ids| Arc::clone(known.entry(ids).or_insert_with_key(readable))).collect()
}

fn key_deletes(past: &Past, columns: &[Arc<Schema>]) -> Vec<PastKeyDelete> {
    let describe = |(file, columns): (&File, &Arc<Schema>)| {
        let Some(Held::Keys { file, fields }) = &file.held else { return None };
        Some(PastKeyDelete { file: Arc::clone(file), fields: Arc::clone(fields), columns: Arc::clone(columns) })
    };
    past.files.iter().zip(columns).filter_map(describe).collect()
}
