//! Equality deletes, as predicates on the rows of a data file.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use lakecull_core::partition::Transform;
use lakecull_core::predicate::{BoundPredicate, KeyColumn, KeySetBuilder};
use lakecull_core::{ColumnLookup, DataFile, Field, FieldId, Result, Schema, StoredFile, Type};
use parquet::schema::types::TypePtr;

use crate::parquet_file::columns::{Batches, TableFile};
use crate::parquet_file::{FileBytes, ParquetFile};

/// The keys of one equality delete file.
#[derive(Debug)]
pub(crate) struct EqualityKeys {
    /// The table's schema, with any key column that it has lost.
    pub(crate) schema: Arc<Schema>,
    /// TRUE for the rows that are deleted.
    pub(crate) predicate: BoundPredicate,
}

impl EqualityKeys {
    /// Reads the keys with the schema, zone and name mapping of `like`, a data file that they apply to.
    pub(crate) fn read(stored: &StoredFile, bytes: Bytes, fields: &[Field], like: &TableFile) -> Result<Self> {
        let parquet = Arc::new(ParquetFile::from_bytes(&stored.location, stored.key.as_ref(), bytes)?);
        let mut schema = Schema::clone(&like.schema);
        for key in fields.iter().filter(|key| like.schema.field(key.id).is_err()) {
            restore(&mut schema.fields, parquet.metadata.file_metadata().schema().get_fields(), key);
        }
        let lookup = match &like.entry.lookup {
            ColumnLookup::IdsElsePosition => ColumnLookup::IdsElseNames(Arc::new([])),
            ColumnLookup::Names(names) | ColumnLookup::IdsElseNames(names) => {
                ColumnLookup::IdsElseNames(Arc::clone(names))
            }
        };
        let entry = DataFile { lookup, constants: Vec::new(), deletes: Vec::new(), ..DataFile::clone(&like.entry) };
        let file = TableFile { parquet, entry: Arc::new(entry), schema: Arc::new(schema), zone: like.zone };

        let (mut parts, mut columns) = (Vec::new(), Vec::new());
        for key in fields {
            let column = file.column(key.id)?;
            // Read as its default, a missing key column would delete rows that the writer never named.
            if column.leaf().is_none() {
                return Err(file.parquet.damaged(format_args!("it lacks its key column \"{}\"", key.name)));
            }
            parts.push(KeyColumn {
                field: key.id,
                ty: file.schema.field(key.id)?.ty.clone(),
                transform: Transform::Identity,
            });
            columns.push(Arc::new(column));
        }
        if parts.is_empty() {
            return Err(file.parquet.damaged("it is an equality delete without key columns"));
        }
        let mut keys = KeySetBuilder::new(parts, file.zone)?;
        let source = FileBytes::direct(&file.parquet);
        for (index, group) in file.parquet.groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
            let mut batches =
                Batches::new(&source, index, columns.clone(), &BooleanBuffer::new_set(group.rows), file.zone)?;
            while let Some((_, arrays)) = batches.next_batch()? {
                keys.push(&arrays)?;
            }
        }
        Ok(Self { schema: file.schema, predicate: BoundPredicate::keys(Arc::new(keys.finish()?)) })
    }
}

/// Puts a key that the table has dropped back among `fields`, under the structs that hold it in the delete file.
fn restore(fields: &mut Vec<Field>, columns: &[TypePtr], key: &Field) {
    fn id(node: &TypePtr) -> Option<FieldId> {
        node.get_basic_info().has_id().then(|| FieldId(node.get_basic_info().id()))
    }
    fn holds(node: &TypePtr, key: FieldId) -> bool {
        node.is_group() && node.get_fields().iter().any(|member| id(member) == Some(key) || holds(member, key))
    }
    let Some((parent, id)) = columns.iter().find(|node| holds(node, key.id)).and_then(|node| Some((node, id(node)?)))
    else {
        return fields.push(key.clone());
    };
    if !fields.iter().any(|field| field.id == id) {
        fields.push(Field::new(id, parent.name(), Type::Struct(Vec::new())));
    }
    match fields.iter_mut().find(|field| field.id == id) {
        Some(Field { ty: Type::Struct(members), .. }) => restore(members, parent.get_fields(), key),
        _ => fields.push(key.clone()),
    }
}
