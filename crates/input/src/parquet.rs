//! Parquet files as input.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema as ArrowSchema, TimeUnit};
use lakecull_core::{Error, Field, Result, Schema, Type};
use lakecull_exec::{BatchReader, decode_footer, in_turn};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node, TypePtr};

use crate::input_file::InputFile;
use crate::part::Part;
use crate::schema::{self, check_foreign_type};
use crate::task::Sink;
use crate::typed;

/// A usual row group has fewer batches, so a thread can decode one whole while another's is taken.
const BATCHES_AHEAD: usize = 16;

/// Returns whether the file has rows.
pub(crate) fn read(file: InputFile, part: &Arc<Part>, sink: &mut Sink<'_>) -> Result<bool> {
    let failed = |error| damaged(&part.name, error);
    let footer = read_footer(&file).map_err(failed)?;
    let metadata = for_arrow(&footer).map_err(failed)?;
    let given = with_foreign_types(metadata.schema(), footer.file_metadata());
    let names: Vec<&str> = given.fields().iter().map(|field| field.name().as_str()).collect();
    let matches = part.bind(&names).map_err(|error| error.context(&part.name))?;
    let mut wants_nanos = vec![false; names.len()];
    for found in &matches {
        let field = &part.target.fields[found.field];
        check_foreign_type(given.field(found.position), field)
            .map_err(|error| error.context(format!("{}, column \"{}\"", part.name, field.name)))?;
        wants_nanos[found.position] = is_in_nanos(&field.ty);
    }
    let metadata = with_int96_in_micros(metadata, |position| !wants_nanos[position]).map_err(failed)?;
    let wanted = ProjectionMask::roots(metadata.parquet_schema(), matches.iter().map(|found| found.position));
    let hints = Some(metadata.schema().fields());
    let levels = parquet_to_arrow_field_levels(metadata.parquet_schema(), wanted.clone(), hints).map_err(failed)?;
    let (file, mut rows) = (Arc::new(file), 0);
    let open = |group| {
        let reader =
            BatchReader::of_file(Arc::clone(&file), Arc::clone(metadata.metadata()), group, levels.clone(), &wanted);
        Ok(reader.map_err(failed)?.map(|batch| batch.map_err(|error| failed(error.into()))))
    };
    let take = |batch| typed::tasks(part, &batch, &mut rows).into_iter().try_for_each(&mut *sink);
    in_turn::read(footer.num_row_groups(), BATCHES_AHEAD, open, take)?;
    // Early versions of parquet-rs left the file's count at 0, and counted only each row group.
    let counted = match footer.file_metadata().num_rows() {
        0 => footer.row_groups().iter().map(|group| group.num_rows()).fold(0, i64::saturating_add),
        counted => counted,
    };
    if i64::try_from(rows) != Ok(counted) {
        return Err(failed(ParquetError::General("its footer counts other rows than it holds".to_owned())));
    }
    Ok(rows > 0)
}

/// The columns of a table that would hold the file.
pub(crate) fn schema(file: &InputFile, name: &str) -> Result<Schema> {
    let failed = |error| damaged(name, error);
    let footer = read_footer(file).map_err(failed)?;
    let metadata = for_arrow(&footer).and_then(|metadata| with_int96_in_micros(metadata, |_| true)).map_err(failed)?;
    let given = with_foreign_types(metadata.schema(), footer.file_metadata());
    let mut schema = schema::from_arrow(&given).map_err(|error| error.context(name))?;
    let mut leaves = footer.file_metadata().schema_descr().columns().iter();
    let is_from_arrow = key_value(footer.file_metadata(), ARROW_SCHEMA_META_KEY).is_some();
    schema.fields.iter_mut().for_each(|field| refine(field, &mut leaves, is_from_arrow));
    Ok(schema)
}

fn read_footer(file: &InputFile) -> Result<ParquetMetaData, ParquetError> {
    ParquetMetaDataReader::new().parse_and_finish(file).or_else(|error| {
        let Some(end) = Length::len(file).checked_sub(8) else { return Err(error) };
        let [a, b, c, d, b'P', b'A', b'R', b'1'] = file.get_bytes(end, 8)?[..] else { return Err(error) };
        let length = u32::from_le_bytes([a, b, c, d]);
        let Some(start) = end.checked_sub(u64::from(length)) else { return Err(error) };
        decode_footer(&file.get_bytes(start, length as usize)?, None)
    })
}

/// Restores what Parquet says of a leaf and Arrow's types do not.
fn refine<'a>(field: &mut Field, leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>, is_from_arrow: bool) {
    if field.ty.is_nested() {
        for child in schema::children_mut(&mut field.ty) {
            refine(child, leaves, is_from_arrow);
        }
        return;
    }
    match leaves.next().map(|leaf| (leaf.converted_type(), leaf.logical_type_ref())) {
        Some((ConvertedType::INTERVAL, _)) => field.ty = Type::Interval,
        Some((ConvertedType::JSON, _)) => field.ty = Type::Json,
        Some((ConvertedType::ENUM, _)) => field.ty = Type::Varchar,
        Some((_, Some(LogicalType::Uuid))) => field.ty = Type::Uuid,
        // Arrow's times have no zone, but some of its writers mark them as UTC all the same.
        Some((_, Some(LogicalType::Time(time)))) if time.is_adjusted_to_u_t_c && !is_from_arrow => {
            field.ty = Type::TimeTz;
        }
        _ => {}
    }
}

/// Marks as extension types the columns that Arrow's reader would pass off as plain bytes or structs.
fn with_foreign_types(schema: &ArrowSchema, footer: &FileMetaData) -> ArrowSchema {
    // GeoParquet lists its geometry columns in the footer, and need not give them a logical type.
    let geo: serde_json::Value = key_value(footer, "geo").and_then(|json| json.parse().ok()).unwrap_or_default();
    let fields = schema.fields().iter().zip(footer.schema_descr().root_schema().get_fields()).map(|(field, node)| {
        let is_geo = geo["columns"].get(field.name()).is_some();
        match foreign_type(node).or(is_geo.then_some("GEOMETRY")) {
            Some(name) => {
                let extension = [("ARROW:extension:name".to_owned(), name.to_owned())];
                Arc::new(field.as_ref().clone().with_metadata(extension.into()))
            }
            None => Arc::clone(field),
        }
    });
    ArrowSchema::new(fields.collect::<Vec<_>>())
}

fn foreign_type(node: &Node) -> Option<&'static str> {
    let info = node.get_basic_info();
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Geometry { .. }), _) => Some("GEOMETRY"),
        (Some(LogicalType::Geography { .. }), _) => Some("GEOGRAPHY"),
        (Some(LogicalType::Variant { .. }), _) => Some("VARIANT"),
        (Some(LogicalType::Bson), _) | (_, ConvertedType::BSON) => Some("BSON"),
        (Some(LogicalType::_Unknown { .. }), _) => Some("a newer Parquet type's"),
        _ if node.is_group() => node.get_fields().iter().find_map(|child| foreign_type(child)),
        _ => None,
    }
}

fn key_value<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref()
}

fn damaged(name: &str, error: ParquetError) -> Error {
    Error::invalid(format!("{name} is not a whole Parquet file: {error}")).with_source(error)
}

/// The Arrow reader drops the months of an INTERVAL, so it is shown plain 12-byte values instead.
fn for_arrow(footer: &ParquetMetaData) -> Result<ArrowReaderMetadata, ParquetError> {
    let old = footer.file_metadata();
    let schema = SchemaDescriptor::new(without_intervals(&old.schema_descr().root_schema_ptr())?);
    let hints = old.key_value_metadata().cloned();
    let file = FileMetaData::new(old.version(), old.num_rows(), None, hints, Arc::new(schema), None);
    let footer = ParquetMetaData::new(
        file,
        footer.row_groups().iter().map(without_false_dictionaries).collect::<Result<_, _>>()?,
    );
    ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())
}

/// Some writers record 0 as the offset of a dictionary, and the reader would take the file's magic for a page.
fn without_false_dictionaries(group: &RowGroupMetaData) -> Result<RowGroupMetaData, ParquetError> {
    let chunks = group.columns().iter().map(|chunk| {
        let offset = chunk.dictionary_page_offset().filter(|offset| *offset > 0);
        chunk.clone().into_builder().set_dictionary_page_offset(offset).build()
    });
    group.clone().into_builder().set_column_metadata(chunks.collect::<Result<_, _>>()?).build()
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
