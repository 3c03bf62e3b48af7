//! Which deletes apply to a data file, and what a new delete does with each.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::Arc;

use lakecull_core::{
    Carry, ColumnFacts, DeleteId, DeleteSource, Error, ExistingDelete, Field, FieldId, OnRetire, Result,
};

use super::facts::{Column, never_equal};
use super::{EntryAddress, stored};
use crate::manifest::{Content, DELETED_PATH, Entry, ManifestFile, Partition, read_entries};
use crate::metadata::Metadata;

/// DuckDB records a position file's path bounds under the id of `_file`.
const DUCKDB_DELETED_PATH: FieldId = FieldId(2_147_483_646);

/// A live entry of a delete manifest.
pub(super) struct Delete {
    pub(super) address: EntryAddress,
    pub(super) sequence_number: i64,
    file_sequence_number: Option<i64>,
    pub(super) content: Content,
    partition: Partition,
    reach: Reach,
    described: ExistingDelete,
}

/// Which data files a delete can touch, within its partition.
enum Reach {
    File(String),
    Paths { lower: Option<Vec<u8>>, upper: Option<Vec<u8>> },
    Keys(Vec<(Column, ColumnFacts)>),
}

pub(super) fn read(table: &Metadata, at: usize, manifest: &ManifestFile, bytes: &[u8]) -> Result<Vec<Delete>> {
    let mut deletes = Vec::new();
    read_entries(bytes, manifest, table.spec(manifest.spec_id)?, |entry| {
        if entry.is_live {
            deletes.push(Delete::new(table, at, entry)?);
        }
        Ok(())
    })?;
    Ok(deletes)
}

/// The one data file that a position file or deletion vector is known to serve.
pub(crate) fn scope_of<'a>(entry: &Entry<'a>) -> Result<Option<&'a str>> {
    if entry.content == Content::Equality || entry.referenced_file.is_some() {
        return Ok(entry.referenced_file.filter(|_| entry.content != Content::Equality));
    }
    for field in [DELETED_PATH, DUCKDB_DELETED_PATH] {
        let bounds = entry.metrics(field)?;
        if let Some(path) = bounds.lower.filter(|_| bounds.lower == bounds.upper) {
            return Ok(str::from_utf8(path).ok());
        }
    }
    Ok(None)
}

pub(crate) fn describe_delete(table: &Metadata, entry: Entry<'_>) -> Result<ExistingDelete> {
    Ok(Delete::new(table, 0, entry)?.described)
}

impl Delete {
    fn new(table: &Metadata, manifest: usize, entry: Entry<'_>) -> Result<Self> {
        let (file, scope) = (stored(&entry)?, scope_of(&entry)?);
        let keys = key_fields(table, &entry)?;
        let reach = match (entry.content, scope) {
            (Content::Equality, _) => {
                Reach::Keys(keys.iter().map(|key| key_facts(table, key, &entry)).collect::<Result<_>>()?)
            }
            (_, Some(path)) => Reach::File(path.to_owned()),
            (Content::Vector, None) => {
                return Err(Error::corrupt(format!("a deletion vector in {} names no data file", entry.path)));
            }
            (_, None) => {
                let bounds = entry.metrics(DELETED_PATH)?;
                Reach::Paths { lower: bounds.lower.map(Into::into), upper: bounds.upper.map(Into::into) }
            }
        };
        let source = match entry.content {
            Content::Vector => DeleteSource::Vector { file, blob: entry.blob.clone() },
            _ if !entry.is_parquet() => DeleteSource::Unreadable { file, format: entry.format.to_uppercase().into() },
            Content::Equality => DeleteSource::Equality { file, fields: keys.into() },
            _ => DeleteSource::Positions { file, shared: scope.is_none() },
        };
        // A deletion vector hides every position file from readers, so it must hold them all, shared or not.
        let is_carried = entry.content != Content::Equality && (scope.is_some() || table.version >= 3);
        let described = ExistingDelete {
            id: DeleteId::Name(entry.id()),
            source,
            since: None,
            // A position file may list a row twice.
            count: (entry.content == Content::Vector).then_some(entry.record_count),
            carry: if is_carried { Carry::Always } else { Carry::Never },
            on_retire: if scope.is_some() { OnRetire::Ends } else { OnRetire::Stays },
        };
        let (address, sequence_number) = (EntryAddress { manifest, ordinal: entry.ordinal }, entry.sequence_number);
        let Entry { file_sequence_number, content, partition, .. } = entry;
        Ok(Self { address, sequence_number, file_sequence_number, content, partition, reach, described })
    }

    /// Whether it was committed before the file was written, and so cannot name it.
    ///
    /// The copies of a compaction are dated early, so the sequence numbers alone would have it apply to them.
    fn predates(&self, file: &Entry<'_>) -> bool {
        let numbers = self.file_sequence_number.zip(file.file_sequence_number);
        // Others may add a file to a table a second time.
        numbers.is_some_and(|(delete, data)| delete < data) && file.is_ours()
    }

    /// `known` keeps the facts of the data file's key columns from one delete to the next.
    fn applies_to(&self, file: &Entry<'_>, known: &mut HashMap<FieldId, ColumnFacts>) -> Result<bool> {
        let path = file.path.as_bytes();
        Ok(match &self.reach {
            _ if self.sequence_number < file.sequence_number => false,
            Reach::File(_) => true,
            Reach::Paths { .. } if self.predates(file) => false,
            Reach::Paths { lower, upper } => {
                lower.as_deref().is_none_or(|lower| lower <= path) && upper.as_deref().is_none_or(|upper| path <= upper)
            }
            Reach::Keys(_) if self.sequence_number == file.sequence_number => false,
            Reach::Keys(keys) => {
                for (column, deleted) in keys {
                    let held = match known.entry(column.id) {
                        Occupied(facts) => facts.into_mut(),
                        Vacant(slot) => slot.insert(column.facts(file.metrics(column.id)?, file.record_count)),
                    };
                    if never_equal(held, deleted, &column.ty) {
                        return Ok(false);
                    }
                }
                true
            }
        })
    }
}

/// A key column still counts after it has been dropped from the schema.
pub(crate) fn key_fields(table: &Metadata, entry: &Entry<'_>) -> Result<Vec<Field>> {
    if entry.content != Content::Equality {
        return Ok(Vec::new());
    }
    let fields: Option<Vec<Field>> = entry.equality_ids.iter().map(|id| table.field(*id).cloned()).collect();
    fields.filter(|fields| !fields.is_empty()).ok_or_else(|| {
        Error::corrupt(format!(
            "the equality delete file {} has key columns that no schema of the table has",
            entry.path
        ))
    })
}

fn key_facts(table: &Metadata, key: &Field, entry: &Entry<'_>) -> Result<(Column, ColumnFacts)> {
    let is_top_level = table.schema(table.schema_id)?.fields.iter().any(|field| field.id == key.id);
    let column = Column { id: key.id, ty: key.ty.clone(), is_top_level };
    let facts = column.facts(entry.metrics(key.id)?, entry.record_count);
    Ok((column, facts))
}

/// The deletes of a snapshot, by what they can apply to.
pub(super) struct DeleteIndex {
    table: Arc<Metadata>,
    /// Paths match as exact text.
    by_file: HashMap<String, Vec<Delete>>,
    by_partition: HashMap<Partition, Vec<Delete>>,
    everywhere: Vec<Delete>,
}

/// The deletes of one data file.
pub(super) struct FileDeletes {
    /// Those that readers apply.
    pub(super) visible: Vec<ExistingDelete>,
    /// See [`FileNotes::own_deletes`](super::FileNotes::own_deletes).
    pub(super) own: Vec<(Option<DeleteId>, EntryAddress)>,
}

impl DeleteIndex {
    pub(super) fn new(table: Arc<Metadata>) -> Self {
        Self { table, by_file: HashMap::new(), by_partition: HashMap::new(), everywhere: Vec::new() }
    }

    pub(super) fn insert(&mut self, delete: Delete) {
        let is_unpartitioned = || self.table.spec(delete.partition.spec_id).is_ok_and(|spec| spec.is_unpartitioned());
        match &delete.reach {
            Reach::File(path) => self.by_file.entry(path.clone()).or_default().push(delete),
            Reach::Keys(_) if is_unpartitioned() => self.everywhere.push(delete),
            _ => self.by_partition.entry(delete.partition.clone()).or_default().push(delete),
        }
    }

    /// Every delete that applies to a file, those that a deletion vector hides included.
    pub(super) fn applying(&self, file: &Entry<'_>) -> Result<Vec<&Delete>> {
        let nearby = [self.by_file.get(file.path), self.by_partition.get(&file.partition), Some(&self.everywhere)];
        let (mut applying, mut known) = (Vec::new(), HashMap::new());
        for delete in nearby.into_iter().flatten().flatten() {
            if delete.applies_to(file, &mut known)? {
                applying.push(delete);
            }
        }
        Ok(applying)
    }

    pub(super) fn applying_to(&self, file: &Entry<'_>) -> Result<FileDeletes> {
        let applying = self.applying(file)?;
        let vectors = applying.iter().filter(|delete| delete.content == Content::Vector).count();
        if vectors > 1 {
            return Err(Error::corrupt(format!(
                "{} has {vectors} deletion vectors, and may have only one; roll the table back to before the second",
                file.path
            )));
        }
        let is_visible = |delete: &Delete| vectors == 0 || delete.content != Content::Positions;
        let own = applying.iter().filter(|delete| matches!(delete.reach, Reach::File(_)));
        let own = own.map(|delete| (is_visible(delete).then(|| delete.described.id.clone()), delete.address)).collect();
        let visible = applying.into_iter().filter(|delete| is_visible(delete)).map(|delete| delete.described.clone());
        Ok(FileDeletes { visible: visible.collect(), own })
    }
}
