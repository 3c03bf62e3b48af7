//! Equality delete files, which hold the keys of deleted rows and sometimes their other columns too.
//!
//! A key goes if it is that of an erased row, or matches the condition. But it stays while a row that is not erased has
//! it: there it still hides that row, and tells nothing that the row does not.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::{KeyDeleteEdit, KeyDeleteFate, PastKeyDelete, PastTable};
use lakecull_core::partition::Transform;
use lakecull_core::predicate::{BoundPredicate, Columns, KeyColumn, KeySetBuilder, Verdict};
use lakecull_core::{DataFile, DataFileId, Field, FieldId, Lineage, Positions, Result, Schema, Type};

use super::Run;
use super::listed::copy;
use super::search::TableHits;
use crate::ops::removal::FILES_IN_FLIGHT;
use crate::ops::swap::{Swapper, all_rows};
use crate::parquet_file::{FooterDetail, ParquetFile};
use crate::read::{Reader, Rows};
use crate::rewrite::Part;

/// An equality delete file that has to do with the erased rows.
struct KeyHits<'t> {
    source: &'t PastKeyDelete,
    /// The rows that go.
    dropped: Positions,
    /// Whether a row whose key stays has other columns, which may be an erased row's.
    has_extra_values: bool,
    erased_rows: Vec<(DataFileId, Positions)>,
}

impl KeyHits<'_> {
    fn must_change(&self) -> bool {
        self.has_extra_values || !self.dropped.is_empty()
    }
}

/// How many of the table's equality delete files hold a key that matches, and that no row has.
pub(super) async fn count_with_matches(run: Run<'_>, table: &PastTable) -> Result<u64> {
    let found = search(&run.context.engine.reader(&table.state), table, &TableHits::default()).await?;
    Ok(found.iter().filter(|hits| hits.must_change()).count() as u64)
}

async fn search<'t>(reader: &Reader, table: &'t PastTable, hits: &TableHits) -> Result<Vec<KeyHits<'t>>> {
    let mut by_key: HashMap<Vec<FieldId>, Vec<&PastKeyDelete>> = HashMap::new();
    for delete in &table.key_deletes {
        by_key.entry(delete.fields.iter().map(|field| field.id).collect()).or_default().push(delete);
    }
    let mut found = Vec::new();
    for (fields, deletes) in by_key {
        found.extend(Keyed { reader, table, hits, fields }.search(deletes).await?);
    }
    Ok(found)
}

/// Writes the files that stand in for those that must change.
pub(super) async fn edit(run: Run<'_>, table: &PastTable, hits: &TableHits) -> Result<Vec<KeyDeleteEdit>> {
    let (context, mut edits) = (run.context, Vec::new());
    let swapper = Swapper::new(&table.state, context.clock.zone, context.uploads.clone());
    for hits in search(&context.engine.reader(&table.state), table, hits).await? {
        let PastKeyDelete { file, fields, columns } = hits.source;
        let keep = all_rows(file) - &hits.dropped;
        let fate = if !hits.must_change() {
            KeyDeleteFate::Stays
        } else if keep.is_empty() {
            KeyDeleteFate::Dropped
        } else {
            let columns = Arc::new(Schema { fields: only(&columns.fields, fields) });
            let part = Part { file: Arc::clone(file), keep, aside: Positions::new() };
            let file = copy(&swapper, &table.state, part, Arc::clone(&columns), Lineage::Fresh, None).await?;
            KeyDeleteFate::Copied { file, columns }
        };
        edits.push(KeyDeleteEdit { id: file.id.clone(), erased_rows: hits.erased_rows, fate });
    }
    Ok(edits)
}

/// The search among the files that have one set of key columns.
struct Keyed<'a, 't> {
    reader: &'a Reader,
    table: &'t PastTable,
    hits: &'a TableHits,
    fields: Vec<FieldId>,
}

/// The keys of some rows of one file, in batches.
type FileKeys = Vec<Columns>;

impl<'t> Keyed<'_, 't> {
    async fn search(&self, deletes: Vec<&'t PastKeyDelete>) -> Result<Vec<KeyHits<'t>>> {
        let erased: Vec<_> = self.hits.files.iter().map(|(index, at)| (&self.table.files[*index].file, at)).collect();
        let erased_keys = self.keys_of(erased.clone()).await?;
        let is_suspect = self.any_of(&erased_keys)?.or(self.table.state.selection.predicate.clone());
        let suspects = self.matching(deletes.iter().map(|delete| &delete.file).collect(), &is_suspect).await?;
        let suspects: Vec<_> = deletes.into_iter().zip(suspects).filter(|(_, at)| !at.is_empty()).collect();
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let suspect_keys = self.keys_of(suspects.iter().map(|(delete, at)| (&delete.file, at)).collect()).await?;

        let data: Vec<_> = self.table.files.iter().map(|past| &past.file).collect();
        let mut others = self.matching(data.clone(), &self.any_of(&suspect_keys)?).await?;
        self.hits.files.iter().for_each(|(index, erased)| others[*index] -= erased);
        let is_still_used = self.any_of(&self.keys_of(data.into_iter().zip(&others).collect()).await?)?;

        let mut found = Vec::new();
        for ((source, positions), keys) in suspects.iter().zip(&suspect_keys) {
            let staying = select(keys, positions, &is_still_used)?;
            let in_this_file = self.any_of(std::slice::from_ref(keys))?;
            let mut erased_rows = Vec::new();
            for ((file, positions), keys) in erased.iter().zip(&erased_keys) {
                let hidden = select(keys, positions, &in_this_file)?;
                erased_rows.extend((!hidden.is_empty()).then(|| (file.id.clone(), hidden)));
            }
            let leaves = |parquet: ParquetFile| Ok(parquet.metadata.file_metadata().schema_descr().num_columns());
            let has_extra_values = !staying.is_empty()
                && ParquetFile::open(self.reader.storage(), &source.file.stored, FooterDetail::ForReading, leaves)
                    .await?
                    > self.fields.len();
            found.push(KeyHits { source, dropped: positions - staying, has_extra_values, erased_rows });
        }
        Ok(found)
    }

    /// For each file, the rows for which the predicate is TRUE, deleted or not.
    async fn matching(&self, files: Vec<&Arc<DataFile>>, predicate: &BoundPredicate) -> Result<Vec<Positions>> {
        let scans: Vec<_> = files.into_iter().map(|file| self.matching_in(file, predicate)).collect();
        stream::iter(scans).buffered(FILES_IN_FLIGHT).try_collect().await
    }

    async fn matching_in(&self, file: &Arc<DataFile>, predicate: &BoundPredicate) -> Result<Positions> {
        Ok(match predicate.verdict(&file.facts) {
            Verdict::Skip => Positions::new(),
            Verdict::All => all_rows(file),
            Verdict::Scan(rest) => self.reader.matches(file, rest, None).await?.positions,
        })
    }

    async fn keys_of(&self, rows: Vec<(&Arc<DataFile>, &Positions)>) -> Result<Vec<FileKeys>> {
        let reads: Vec<_> = rows.into_iter().map(|(file, positions)| self.keys_in(file, positions)).collect();
        stream::iter(reads).buffered(FILES_IN_FLIGHT).try_collect().await
    }

    async fn keys_in(&self, file: &Arc<DataFile>, positions: &Positions) -> Result<FileKeys> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        let schema = &self.table.state.schema;
        let mut columns = self.fields.iter().map(|id| Ok(schema.path(*id)?[0].id)).collect::<Result<Vec<_>>>()?;
        columns.sort_unstable();
        columns.dedup();
        let batches = self.reader.read(Arc::clone(file), Rows::At(positions.clone()), &columns, false);
        batches.map(|rows| Columns::from_batch(schema, &rows?.batch, &self.fields)).try_collect().await
    }

    /// TRUE for a row that has one of these keys.
    fn any_of(&self, keys: &[FileKeys]) -> Result<BoundPredicate> {
        let state = &self.table.state;
        let column = |id: &FieldId| {
            Ok(KeyColumn { field: *id, ty: state.schema.field(*id)?.ty.clone(), transform: Transform::Identity })
        };
        let columns = self.fields.iter().map(column).collect::<Result<Vec<_>>>()?;
        let mut set = KeySetBuilder::new(columns.clone(), state.selection.zone)?;
        for batch in keys.iter().flatten() {
            set.push(&columns.iter().map(|key| batch.get_as(key.field, &key.ty)).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(BoundPredicate::keys(Arc::new(set.finish()?)))
    }
}

/// Those of the `positions`, whose keys these are, for which the predicate is TRUE.
fn select(keys: &FileKeys, positions: &Positions, predicate: &BoundPredicate) -> Result<Positions> {
    let (mut positions, mut selected) = (positions.iter(), Positions::new());
    for batch in keys {
        let matches = predicate.evaluate(batch)?;
        selected.extend(matches.iter().zip(&mut positions).filter(|(is_match, _)| *is_match).map(|(_, at)| at));
    }
    Ok(selected)
}

/// The key fields, under the structs that hold them.
fn only(fields: &[Field], keys: &[Field]) -> Vec<Field> {
    let keep = |field: &Field| match &field.ty {
        _ if keys.iter().any(|key| key.id == field.id) => Some(field.clone()),
        Type::Struct(children) => {
            let children = Some(only(children, keys)).filter(|children| !children.is_empty())?;
            Some(Field { ty: Type::Struct(children), ..field.clone() })
        }
        _ => None,
    };
    fields.iter().filter_map(keep).collect()
}
