//! What all files of one write have in common.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use lakecull_core::partition::{PartitionField, Transform};
use lakecull_core::predicate::Columns;
use lakecull_core::{
    Field, FieldId, Layout, Lineage, NewDataFile, ParquetFlavor, Result, Schema, StoredFile, TableState, Type, Value,
    Zone,
};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory};
use parquet::basic::Encoding;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor, Type as Node};

use super::encoding_failed;
use super::flat::{self, FlatWriter};
use super::schema::lay_out_all;
use crate::parquet_file::columns::lineage_fields;
use crate::parquet_file::compression;

/// A column with more distinct values than fit here gains little from a dictionary, and encodes much faster without.
const DICTIONARY_BYTES: usize = 128 << 10;

/// The schema and the settings of new data files.
pub(crate) struct WriterConfig {
    pub(crate) table: Arc<Schema>,
    pub(crate) layout: Layout,
    pub(crate) lineage: Lineage,
    /// The table's columns, then the lineage columns.
    pub(crate) fields: Vec<Field>,
    /// The same, as the Parquet encoder must see them.
    pub(super) stored: SchemaRef,
    /// The same, as the footer describes them.
    pub(crate) parquet: SchemaDescriptor,
    pub(super) properties: WriterPropertiesBuilder,
    encoders: ArrowRowGroupWriterFactory,
}

impl WriterConfig {
    /// Fails if a column has a type that Parquet cannot hold.
    pub(crate) fn new(table: &TableState, lineage: Lineage) -> Result<Self> {
        let layout = table.layout.clone();
        let lineage_fields = lineage_fields(lineage, layout.flavor);
        let mut properties = WriterProperties::builder()
            .set_created_by(concat!("lakecull version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_compression(compression(layout.codec))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            // The catalog's exact bounds are taken from the encoder's.
            .set_statistics_truncate_length(None);
        if let Some(row_id) = lineage_fields.first() {
            let column = ColumnPath::new(vec![row_id.name.clone()]);
            properties = properties.set_column_dictionary_enabled(column.clone(), false);
            // Ids mostly count upwards, so their differences take next to no space. Older Spark cannot read them.
            if layout.flavor == ParquetFlavor::DuckDb {
                properties = properties.set_column_encoding(column, Encoding::DELTA_BINARY_PACKED);
            }
        }

        let fields = [table.schema.fields.clone(), lineage_fields].concat();
        let (stored, nodes) = lay_out_all(&fields, layout.flavor)?;
        let stored = Arc::new(ArrowSchema::new(stored));
        let root_name = match layout.flavor {
            ParquetFlavor::DuckDb => "duckdb_schema",
            ParquetFlavor::Iceberg => "table",
        };
        let root = Arc::new(Node::group_type_builder(root_name).with_fields(nodes).build().map_err(encoding_failed)?);
        let model = SerializedFileWriter::new(Vec::new(), Arc::clone(&root), Arc::new(properties.clone().build()));
        let encoders = ArrowRowGroupWriterFactory::new(&model.map_err(encoding_failed)?, Arc::clone(&stored));
        let (table, parquet) = (Arc::clone(&table.schema), SchemaDescriptor::new(root));
        Ok(Self { table, layout, lineage, fields, stored, parquet, properties, encoders })
    }

    /// One encoder per leaf.
    pub(super) fn leaf_writers(&self) -> Result<Vec<ArrowColumnWriter>> {
        // The row group's index matters only to encryption.
        self.encoders.create_column_writers(0).map_err(encoding_failed)
    }

    /// The quicker encoder of one of the `fields`, if it has one.
    pub(super) fn flat_writer(&self, index: usize, first_leaf: usize) -> Option<Box<dyn FlatWriter>> {
        let Field { id, ty, .. } = &self.fields[index];
        let holds_differences = *id == FieldId::ROW_ID && self.layout.flavor == ParquetFlavor::DuckDb;
        if holds_differences || matches!(ty, Type::Opaque(_)) {
            return None;
        }
        flat::writer(self.stored.field(index).data_type(), self.parquet.column(first_leaf), self.layout.codec)
    }

    /// The fields that partition keys are computed from. A void key needs none, and its column may have been dropped.
    pub(crate) fn partition_sources(&self) -> Vec<FieldId> {
        let keys = self.layout.partitioning.fields.iter().filter(|key| key.transform != Transform::Void);
        keys.map(|key| key.source).collect()
    }

    /// The type of a partition key's values.
    pub(super) fn partition_type(&self, key: &PartitionField) -> Result<Type> {
        match key.transform {
            // Its values are all NULL, so any type serves.
            Transform::Void => Ok(Type::Int32),
            _ => key.transform.result_type(&self.table.field(key.source)?.ty),
        }
    }

    /// The values of each partition key, from those of the [`partition_sources`](Self::partition_sources).
    pub(crate) fn partition_keys(&self, sources: &Columns, zone: Zone) -> Result<Vec<ArrayRef>> {
        let keys = self.layout.partitioning.fields.iter().map(|key| {
            if key.transform == Transform::Void {
                return Ok(arrow::array::new_null_array(&self.partition_type(key)?.to_arrow()?, sources.rows()));
            }
            let values = key.transform.apply(sources.get(key.source)?, &self.table.field(key.source)?.ty, zone);
            values.map_err(|error| error.context(format!("partition key \"{}\"", key.name)))
        });
        keys.collect()
    }

    /// A file without a location or statistics, which is all that a dry run reports.
    pub(crate) fn unwritten_file(&self, partition: Vec<Value>, record_count: u64) -> NewDataFile {
        let stored = StoredFile::plain(String::new(), 0);
        NewDataFile { stored, record_count, partition, columns: Vec::new(), lineage: self.lineage, sort_order: None }
    }
}
