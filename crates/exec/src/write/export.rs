//! Rows as a Parquet file that belongs to no table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use lakecull_core::{Codec, Field, ParquetFlavor, Result, Type};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{SchemaDescriptor, Type as Node};

use super::check::{check, to_stored};
use super::encoding_failed;
use super::schema::{lay_out_all, leaves};
use crate::parquet_file::compression;

const ROW_GROUP_ROWS: usize = 122_880;
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Encodes batches as one Parquet file, with the types that data files have. It holds one row group in memory.
pub struct ParquetExport {
    fields: Vec<Field>,
    stored: SchemaRef,
    writer: ArrowWriter<Vec<u8>>,
}

impl ParquetExport {
    /// Fails if a column has a type that Parquet cannot hold.
    pub fn new(fields: &[Field]) -> Result<Self> {
        let fields: Vec<Field> = fields.iter().map(|field| Field { nullable: true, ..field.clone() }).collect();
        let (stored, nodes) = lay_out_all(&fields, ParquetFlavor::DuckDb)?;
        let stored = Arc::new(ArrowSchema::new(stored));
        let root = Node::group_type_builder("schema").with_fields(nodes).build().map_err(encoding_failed)?;
        let properties = WriterProperties::builder()
            .set_compression(compression(Codec::Snappy))
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(SchemaDescriptor::new(Arc::new(root)))
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&stored), options);
        Ok(Self { fields, stored, writer: writer.map_err(encoding_failed)? })
    }

    /// Adds rows, and returns the bytes that are ready.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut columns = Vec::new();
        for ((field, stored), column) in self.fields.iter().zip(self.stored.fields()).zip(batch.columns()) {
            // Only these types have values that a file cannot hold exactly.
            if leaves(field).iter().any(|leaf| matches!(leaf.ty, Type::Interval | Type::Timestamp(_))) {
                check(field, column)?;
            }
            columns.push(to_stored(column, stored)?);
        }
        self.writer.write(&RecordBatch::try_new(Arc::clone(&self.stored), columns)?).map_err(encoding_failed)?;
        if self.writer.memory_size() > ROW_GROUP_BYTES {
            self.writer.flush().map_err(encoding_failed)?;
        }
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    /// The rest of the file.
    pub fn finish(self) -> Result<Vec<u8>> {
        self.writer.into_inner().map_err(encoding_failed)
    }
}
