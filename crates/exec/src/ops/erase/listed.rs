//! Stand-ins for files that snapshots list, as Iceberg's do. Each delete keeps its own file, so that every snapshot can
//! go on listing the ones that it had.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::erasure::{DeleteEdit, FileEdit, NewDelete, PastFile, PastTable, close_gaps};
use lakecull_core::partition::PartitionSpec;
use lakecull_core::{
    DataFile, DataFileId, DatedPositions, DeleteEncoding, DeleteSource, Error, ExistingDelete, Layout, Lineage,
    NewDataFile, OldDelete, Positions, Result, Schema, SortOrder, StoredFile, TableState, Zone,
};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};

use super::Run;
use super::edit::{COPIES_AT_ONCE, copy_prefix};
use super::search::TableHits;
use super::shared_deletes::telling_of_expired_rows;
use super::stock::file_name;
use crate::ops::progress::Stage;
use crate::ops::swap::{Swapper, all_rows};
use crate::ops::work::{OnRows, Work, source_rows, without_predicate};
use crate::parquet_file::FooterDetail;
use crate::parquet_file::columns::{Column, TableFile};
use crate::read::Reader;
use crate::rewrite::{Origin, Part, Provenance, Splice};
use crate::write::{Appendix, WriterConfig};

/// Keeps its copies between attempts. Delete files are small, and are written again.
#[derive(Default)]
pub(super) struct ListedEditor {
    copies: HashMap<DataFileId, FileEdit>,
}

impl ListedEditor {
    pub(super) async fn edit(&mut self, run: Run<'_>, table: &PastTable, hits: &TableHits) -> Result<Vec<FileEdit>> {
        let listed = || table.files.iter().enumerate().filter(|(_, file)| file.dated.is_none());
        let telling = telling_of_expired_rows(run, table).await?;
        let losing = listed().filter(|(index, _)| hits.files.contains_key(index));
        // The delete files that go, because they name a data file that does or that did.
        let doomed = losing.flat_map(|(_, file)| position_deletes(file)).filter_map(location);
        let doomed: HashSet<&str> = doomed.chain(telling).collect();
        let is_doomed = |delete: &ExistingDelete| location(delete).is_some_and(|location| doomed.contains(location));
        let mut tasks = Vec::new();
        for (index, source) in listed() {
            let erased = hits.files.get(&index).cloned().unwrap_or_default();
            let changed = position_deletes(source).filter(|delete| !erased.is_empty() || is_doomed(delete));
            let changed_deletes: Vec<_> = changed.cloned().collect();
            if erased.is_empty() && changed_deletes.is_empty() {
                continue;
            }
            let is_same =
                |edit: &&FileEdit| edit.erased == erased && edit.source.file.first_row_id == source.file.first_row_id;
            let earlier_copy = self.copies.get(&source.file.id).filter(is_same).and_then(|edit| edit.copy.clone());
            tasks.push(ListedTask { source: Arc::clone(source), erased, changed_deletes, earlier_copy });
        }
        let on_rows = run.context.progress(Stage::Rewriting, source_rows::<ListedWork>(&tasks));
        let work = ListedWork { table: Arc::clone(&table.state), zone: run.context.clock.zone };
        let stand_ins = run.context.run_all(work, tasks.clone(), &on_rows).await?;
        let edit = |(ListedTask { source, erased, .. }, StandIns { copy, deletes, holds_copied_rows })| FileEdit {
            source,
            erased,
            copy,
            deletes,
            holds_copied_rows,
        };
        let edits: Vec<FileEdit> = tasks.into_iter().zip(stand_ins).map(edit).collect();
        self.copies.extend(edits.iter().map(|edit| (edit.source.file.id.clone(), edit.clone())));
        Ok(edits)
    }
}

/// Writes what stands in for each listed file and its deletes.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct ListedWork {
    #[serde(serialize_with = "without_predicate")]
    table: Arc<TableState>,
    zone: Zone,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::ops) struct ListedTask {
    source: Arc<PastFile>,
    erased: Positions,
    changed_deletes: Vec<ExistingDelete>,
    /// What an earlier attempt wrote for the same rows.
    earlier_copy: Option<NewDataFile>,
}

/// The new parts of a [`FileEdit`].
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct StandIns {
    copy: Option<NewDataFile>,
    deletes: Vec<DeleteEdit>,
    holds_copied_rows: bool,
}

#[async_trait]
impl Work for ListedWork {
    type Task = ListedTask;
    type Output = StandIns;
    type Worker = Swapper;
    const AT_ONCE: usize = COPIES_AT_ONCE;

    fn sources(task: &ListedTask) -> Vec<&DataFile> {
        vec![&task.source.file]
    }

    fn worker(&self, uploads: Uploads) -> Swapper {
        Swapper::new(&self.table, self.zone, uploads)
    }

    async fn run(&self, swapper: &Swapper, task: ListedTask, on_rows: OnRows<'_>) -> Result<StandIns> {
        let ListedTask { source, erased, changed_deletes, earlier_copy } = task;
        let (table, reader, file) = (&*self.table, swapper.reader(), &source.file);
        // Undo follows rows through the files that lakecull has rewritten, by what their footers record.
        let is_ours = file_name(&file.stored.location).starts_with(&table.layout.file_prefix);
        let mut origin = Origin::default();
        if is_ours && !erased.is_empty() {
            origin = Origin::read(reader.storage(), &file.stored).await?;
        }
        let holds_copied_rows = origin.provenance.is_some();
        let copy = match earlier_copy {
            Some(earlier) => Some(earlier),
            None if erased.is_empty() || erased.len() == file.record_count => None,
            None => {
                let lineage = if file.first_row_id.is_some() { table.layout.lineage } else { Lineage::Fresh };
                let (columns, keep) = (stored_columns(reader, &source).await?, all_rows(file) - &erased);
                let part = Part { file: Arc::clone(file), keep, aside: Positions::new() };
                origin.formerly.push(Provenance { source: file.stored.location.clone(), removed: erased.clone() });
                Some(copy(swapper, table, part, columns, lineage, Some(Arc::new(origin.encode()?))).await?)
            }
        };
        let with_changed = Arc::new(DataFile { deletes: changed_deletes, ..DataFile::clone(file) });
        let mut deletes = Vec::new();
        for old in reader.deletes(&with_changed).await? {
            let data = copy.as_ref().map_or(&file.stored, |copy| &copy.stored);
            deletes.push(edit_delete(swapper, &file.id, data, old, &erased).await?);
        }
        on_rows(file.record_count);
        Ok(StandIns { copy, deletes, holds_copied_rows })
    }
}

async fn edit_delete(
    swapper: &Swapper,
    source: &DataFileId,
    data: &StoredFile,
    old: OldDelete,
    erased: &Positions,
) -> Result<DeleteEdit> {
    let (layout, positions) = (&swapper.reader().table().layout, old.positions.all());
    let deletes = match (&old.entry.source, &layout.deletes) {
        (DeleteSource::Vector { .. }, _) => DeleteEncoding::Vector,
        (_, DeleteEncoding::Positions(codec)) => DeleteEncoding::Positions(*codec),
        _ => DeleteEncoding::Positions(layout.codec),
    };
    let swapper = swapper.with_layout(Layout { deletes, file_prefix: copy_prefix(layout, source), ..layout.clone() });
    let new = swapper.write_deletes(data, DatedPositions::new(None, close_gaps(&positions, erased))).await?;
    Ok(DeleteEdit { old: old.entry, dropped: positions & erased, new: new.map(NewDelete::File) })
}

fn position_deletes(file: &PastFile) -> impl Iterator<Item = &ExistingDelete> {
    file.all_deletes().filter(|delete| !matches!(delete.source, DeleteSource::Equality { .. }))
}

fn location(delete: &ExistingDelete) -> Option<&str> {
    delete.source.file().map(|file| file.location.as_str())
}

/// The columns of a file, less those that it never had: they go on reading as their default.
async fn stored_columns(reader: &Reader, past: &PastFile) -> Result<Arc<Schema>> {
    let columns = past.columns.as_ref().ok_or_else(|| {
        Error::unsupported(format!("no copy of {} would read the same in every snapshot", past.file.stored.location))
    })?;
    let stored = |file: TableFile| {
        let mut fields = Vec::new();
        for field in &file.schema.fields {
            let is_partition_value = file.entry.constants.iter().any(|constant| constant.field == field.id);
            if is_partition_value || !matches!(file.column(field.id)?, Column::Constant(..)) {
                fields.push(field.clone());
            }
        }
        Ok(Arc::new(Schema { fields }))
    };
    let zone = reader.table().selection.zone;
    TableFile::open(reader.storage(), &past.file, columns, zone, FooterDetail::ForReading, stored).await
}

/// One file with some rows of another, in their order. It lies beside its source, unless that is outside the table's folder.
pub(super) async fn copy(
    swapper: &Swapper,
    table: &TableState,
    part: Part,
    columns: Arc<Schema>,
    lineage: Lineage,
    appendix: Option<Arc<dyn Appendix>>,
) -> Result<NewDataFile> {
    let (root, source) = (&table.layout.folder, Arc::clone(&part.file));
    let inside = source.stored.location.strip_prefix(root).filter(|path| !path.contains(".."));
    let layout = Layout {
        folder: format!("{root}{}", inside.and_then(|path| Some(&path[..=path.rfind('/')?])).unwrap_or_default()),
        file_prefix: copy_prefix(&table.layout, &source.id),
        partitioning: PartitionSpec::default(),
        sort_order: SortOrder::default(),
        target_file_size: u64::MAX,
        ..table.layout.clone()
    };
    let config = Arc::new(WriterConfig::new(&TableState { schema: columns, layout, ..table.clone() }, lineage)?);
    let splice =
        Splice { parts: vec![part], config, partition: Some(Vec::new()), scrubs: true, appendix, tracks_rows: false };
    let files = <[NewDataFile; 1]>::try_from(swapper.splicer.run(splice, &|_| {}).await?.kept);
    let [file] =
        files.map_err(|_| Error::unsupported(format!("{} does not fit one new file", source.stored.location)))?;
    Ok(NewDataFile { sort_order: source.sort_order, ..file })
}
