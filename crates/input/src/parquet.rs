//! Parquet files as input.

use std::fs::File;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema as ArrowSchema, TimeUnit};
use lakecull_core::{Error, Field, Result, Schema, Type};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node, TypePtr};

use super::parquet_pages::WholeFile;
use super::source::Sink;
use super::target::{JOB_BYTES, JOB_ROWS, Target};
use super::{infer, typed};

pub(crate) fn read(file: File, name: &str, target: &Arc<Target>, sink: &mut Sink<'_>) -> Result<()> {
    let failed = |error| damaged(name, error);
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(failed)?;
    let metadata = for_arrow(&footer).map_err(failed)?;
    let names: Vec<&str> = metadata.schema().fields().iter().map(|field| field.name().as_str()).collect();
    let positions = target.bind(&names).map_err(|error| error.context(name))?;
    let wants_nanos = |position| {
        let mut fields = target.fields.iter().zip(&positions);
        fields.any(|(field, found)| *found == Some(position) && is_in_nanos(&field.ty))
    };
    let metadata = with_int96_in_micros(metadata, |position| !wants_nanos(position)).map_err(failed)?;
    let wanted = ProjectionMask::roots(metadata.parquet_schema(), positions.iter().flatten().copied());
    let batch_rows = footer.row_groups().iter().map(|group| batch_rows(group, &wanted)).min().unwrap_or(JOB_ROWS);
    let levels = parquet_to_arrow_field_levels(metadata.parquet_schema(), wanted, Some(metadata.schema().fields()));
    let pages = WholeFile { file: Arc::new(file), footer: Arc::clone(metadata.metadata()) };
    let reader = ParquetRecordBatchReader::try_new_with_row_groups(&levels.map_err(failed)?, &pages, batch_rows, None);
    let mut rows_before = 0;
    for batch in reader.map_err(failed)? {
        let batch: RecordBatch = batch.map_err(|error| failed(error.into()))?;
        typed::jobs(target, name, &batch, &mut rows_before).into_iter().try_for_each(&mut *sink)?;
    }
    if i64::try_from(rows_before) != Ok(footer.file_metadata().num_rows()) {
        return Err(failed(ParquetError::General("its footer counts other rows than it holds".to_owned())));
    }
    Ok(())
}

/// The columns of a table that would hold the file.
pub(crate) fn schema(file: &File, name: &str) -> Result<Schema> {
    let failed = |error| damaged(name, error);
    let footer = ParquetMetaDataReader::new().parse_and_finish(file).map_err(failed)?;
    let metadata = for_arrow(&footer).and_then(|metadata| with_int96_in_micros(metadata, |_| true)).map_err(failed)?;
    let mut schema = infer::from_arrow(metadata.schema()).map_err(|error| error.context(name))?;
    let mut leaves = footer.file_metadata().schema_descr().columns().iter();
    schema.fields.iter_mut().for_each(|field| refine(field, &mut leaves));
    Ok(schema)
}

/// Restores what Parquet says of a leaf and Arrow's types do not.
fn refine<'a>(field: &mut Field, leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>) {
    if field.ty.is_nested() {
        return infer::children_mut(&mut field.ty).into_iter().for_each(|child| refine(child, leaves));
    }
    match leaves.next().map(|leaf| (leaf.converted_type(), leaf.logical_type_ref())) {
        Some((ConvertedType::INTERVAL, _)) => field.ty = Type::Interval,
        Some((ConvertedType::JSON, _)) => field.ty = Type::Json,
        Some((_, Some(LogicalType::Uuid))) => field.ty = Type::Uuid,
        _ => {}
    }
}

fn damaged(name: &str, error: ParquetError) -> Error {
    Error::invalid(format!("{name} is not a whole Parquet file: {error}")).with_source(error)
}

fn batch_rows(group: &RowGroupMetaData, wanted: &ProjectionMask) -> usize {
    let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| wanted.leaf_included(*leaf));
    let bytes =
        chunks.map(|(_, chunk)| chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size()));
    let row_bytes = bytes.fold(0, i64::saturating_add) / group.num_rows().max(1);
    (JOB_BYTES / usize::try_from(row_bytes).unwrap_or(0).max(1)).clamp(1, JOB_ROWS)
}

/// The Arrow reader drops the months of an INTERVAL, so it is shown plain 12-byte values instead.
fn for_arrow(footer: &ParquetMetaData) -> Result<ArrowReaderMetadata, ParquetError> {
    let old = footer.file_metadata();
    let schema = SchemaDescriptor::new(without_intervals(&old.schema_descr().root_schema_ptr())?);
    let hints = old.key_value_metadata().cloned();
    let file = FileMetaData::new(old.version(), old.num_rows(), None, hints, Arc::new(schema), None);
    let footer = ParquetMetaData::new(file, footer.row_groups().to_vec());
    ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())
}

fn without_intervals(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    Ok(match node.as_ref() {
        Node::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(without_intervals).collect::<Result<_, _>>()?;
            Arc::new(Node::GroupType { basic_info: basic_info.clone(), fields })
        }
        Node::PrimitiveType { physical_type, type_length, .. } if info.converted_type() == ConvertedType::INTERVAL => {
            let plain = Node::primitive_type_builder(info.name(), *physical_type).with_length(*type_length);
            Arc::new(plain.with_repetition(info.repetition()).build()?)
        }
        Node::PrimitiveType { .. } => Arc::clone(node),
    })
}

/// Spark's INT96 timestamps would be read as nanoseconds, which wrap round for a date such as 9999-12-31.
fn with_int96_in_micros(
    metadata: ArrowReaderMetadata,
    applies: impl Fn(usize) -> bool,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let nodes = metadata.parquet_schema().root_schema().get_fields();
    let is_int96 = |node: &TypePtr| node.is_primitive() && node.get_physical_type() == Physical::INT96;
    if !nodes.iter().any(is_int96) {
        return Ok(metadata);
    }
    let fields = metadata.schema().fields().iter().zip(nodes).enumerate().map(|(position, (field, node))| match field
        .data_type()
    {
        DataType::Timestamp(_, zone) if is_int96(node) && applies(position) => {
            field.as_ref().clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => field.as_ref().clone(),
    });
    let schema = Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>()));
    ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), ArrowReaderOptions::new().with_schema(schema))
}

fn is_in_nanos(ty: &Type) -> bool {
    matches!(ty, Type::Timestamp(TimeUnit::Nanosecond) | Type::TimestampTz(TimeUnit::Nanosecond))
}
