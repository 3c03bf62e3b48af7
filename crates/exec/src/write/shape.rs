//! How a table's columns are laid out in a Parquet file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, SchemaRef, TimeUnit};
use lakecull_core::{Codec, Error, Field, FieldId, Layout, ParquetFlavor, Result, Schema, TableState, Type};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory};
use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, TimeUnit as ParquetUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type as Node, TypePtr};

use super::encoding_failed;

/// Both formats reserve this id for a row's id.
const ROW_ID: FieldId = FieldId(2_147_483_540);
/// A column with more distinct values than fit here gains little from a dictionary, and encodes much faster without.
const DICTIONARY_BYTES: usize = 128 << 10;
pub(super) const INTERVAL_BYTES: i32 = 12;

/// What all files of one write have in common.
pub(super) struct Shape {
    pub(super) table: Arc<Schema>,
    pub(super) layout: Layout,
    pub(super) stores_row_ids: bool,
    /// The table's columns, then the row id if it is stored.
    pub(super) fields: Vec<Field>,
    /// The same, as the Parquet encoder must see them.
    pub(super) stored: SchemaRef,
    root: TypePtr,
    properties: WriterPropertiesPtr,
    columns: ArrowRowGroupWriterFactory,
}

impl Shape {
    pub(super) fn lineage(&self) -> lakecull_core::Lineage {
        if self.stores_row_ids { lakecull_core::Lineage::KeepsIds } else { lakecull_core::Lineage::Fresh }
    }

    pub(super) fn new(table: &TableState, stores_row_ids: bool) -> Result<Self> {
        let flavor = table.layout.flavor;
        let (root_name, row_id_name) = match flavor {
            ParquetFlavor::DuckDb => ("duckdb_schema", "_ducklake_internal_row_id"),
            ParquetFlavor::Iceberg => ("table", "_row_id"),
        };
        let mut fields = table.schema.fields.clone();
        fields.extend(stores_row_ids.then(|| Field::new(ROW_ID, row_id_name, Type::Int64)));
        let (stored, nodes) = lay_out_all(&fields, flavor)?;
        let stored = Arc::new(ArrowSchema::new(stored));
        let root = Arc::new(Node::group_type_builder(root_name).with_fields(nodes).build().map_err(encoding_failed)?);
        let properties = WriterProperties::builder()
            .set_created_by(concat!("lakecull version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_compression(compression(table.layout.codec))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            // The catalog's exact bounds are taken from the encoder's.
            .set_statistics_truncate_length(None);
        let properties = Arc::new(properties.build());
        let model = SerializedFileWriter::new(Vec::new(), Arc::clone(&root), Arc::clone(&properties));
        let columns = ArrowRowGroupWriterFactory::new(&model.map_err(encoding_failed)?, Arc::clone(&stored));
        let (layout, table) = (table.layout.clone(), Arc::clone(&table.schema));
        Ok(Self { table, layout, stores_row_ids, fields, stored, root, properties, columns })
    }

    pub(super) fn file_writer(&self) -> Result<SerializedFileWriter<Vec<u8>>> {
        SerializedFileWriter::new(Vec::new(), Arc::clone(&self.root), Arc::clone(&self.properties))
            .map_err(encoding_failed)
    }

    /// One encoder per leaf.
    pub(super) fn column_writers(&self) -> Result<Vec<ArrowColumnWriter>> {
        // The row group's index matters only to encryption.
        self.columns.create_column_writers(0).map_err(encoding_failed)
    }
}

/// The fields without children at or below this one, in file order.
pub(super) fn leaves(field: &Field) -> Vec<&Field> {
    if field.ty.is_nested() { field.ty.children().into_iter().flat_map(leaves).collect() } else { vec![field] }
}

pub(crate) fn compression(codec: Codec) -> Compression {
    match codec {
        Codec::Uncompressed => Compression::UNCOMPRESSED,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Gzip => Compression::GZIP(Default::default()),
        Codec::Brotli => Compression::BROTLI(Default::default()),
        Codec::Lz4 => Compression::LZ4_RAW,
        Codec::Zstd => Compression::ZSTD(Default::default()),
    }
}

fn lay_out_all(fields: &[Field], flavor: ParquetFlavor) -> Result<(Vec<ArrowField>, Vec<TypePtr>)> {
    fields.iter().map(|field| lay_out(field, &field.name, is_required(field, flavor), flavor)).collect()
}

/// DuckDB marks every field optional, whatever the table says.
fn is_required(field: &Field, flavor: ParquetFlavor) -> bool {
    flavor == ParquetFlavor::Iceberg && !field.nullable
}

fn lay_out(field: &Field, name: &str, required: bool, flavor: ParquetFlavor) -> Result<(ArrowField, TypePtr)> {
    let repetition = if required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let group = |logical, children| {
        let group = Node::group_type_builder(name).with_repetition(repetition).with_id(Some(field.id.0));
        group.with_logical_type(logical).with_fields(children).build()
    };
    let repeated = |name, children| {
        let node = Node::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(children).build();
        node.map(|node| vec![Arc::new(node)]).map_err(encoding_failed)
    };
    let (data_type, node) = match &field.ty {
        Type::Struct(fields) if fields.is_empty() => {
            return Err(Error::unsupported(format!("Parquet cannot hold \"{name}\", a struct without fields")));
        }
        Type::Struct(fields) => {
            let (fields, nodes) = lay_out_all(fields, flavor)?;
            (DataType::Struct(fields.into()), group(None, nodes))
        }
        Type::List(element) => {
            let (element, node) = lay_out(element, "element", is_required(element, flavor), flavor)?;
            (DataType::List(Arc::new(element)), group(Some(LogicalType::List), repeated("list", vec![node])?))
        }
        Type::Map { key, value } => {
            let (key, key_node) = lay_out(key, "key", true, flavor)?;
            let (value, value_node) = lay_out(value, "value", is_required(value, flavor), flavor)?;
            let entry = ArrowField::new("key_value", DataType::Struct(vec![key, value].into()), false);
            let node = group(Some(LogicalType::Map), repeated("key_value", vec![key_node, value_node])?);
            (DataType::Map(Arc::new(entry), false), node)
        }
        Type::Interval => (DataType::FixedSizeBinary(INTERVAL_BYTES), scalar(field, name, repetition)),
        Type::Timestamp(TimeUnit::Second) | Type::TimestampTz(TimeUnit::Second) => {
            (DataType::Int64, scalar(field, name, repetition))
        }
        _ => (field.to_arrow()?.data_type().clone(), scalar(field, name, repetition)),
    };
    Ok((ArrowField::new(name, data_type, !required), Arc::new(node.map_err(encoding_failed)?)))
}

fn scalar(field: &Field, name: &str, repetition: Repetition) -> Result<Node, ParquetError> {
    let plain = |physical| Node::primitive_type_builder(name, physical);
    let annotated = |physical, logical| plain(physical).with_logical_type(Some(logical));
    let fixed = |length| plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(length);
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Millisecond => ParquetUnit::MILLIS,
        TimeUnit::Second | TimeUnit::Microsecond => ParquetUnit::MICROS,
        TimeUnit::Nanosecond => ParquetUnit::NANOS,
    };
    let builder = match &field.ty {
        Type::Boolean => plain(Physical::BOOLEAN),
        Type::Int8 => annotated(Physical::INT32, LogicalType::integer(8, true)),
        Type::Int16 => annotated(Physical::INT32, LogicalType::integer(16, true)),
        Type::Int32 => plain(Physical::INT32),
        Type::Int64 => plain(Physical::INT64),
        Type::UInt8 => annotated(Physical::INT32, LogicalType::integer(8, false)),
        Type::UInt16 => annotated(Physical::INT32, LogicalType::integer(16, false)),
        Type::UInt32 => annotated(Physical::INT32, LogicalType::integer(32, false)),
        Type::UInt64 => annotated(Physical::INT64, LogicalType::integer(64, false)),
        Type::Float32 => plain(Physical::FLOAT),
        Type::Float64 => plain(Physical::DOUBLE),
        &Type::Decimal { precision, scale } => {
            let builder = match precision {
                ..=9 => plain(Physical::INT32),
                10..=18 => plain(Physical::INT64),
                _ => fixed(decimal_bytes(precision)),
            };
            let (precision, scale) = (precision.into(), scale.into());
            builder
                .with_logical_type(Some(LogicalType::decimal(scale, precision)))
                .with_precision(precision)
                .with_scale(scale)
        }
        Type::Date => annotated(Physical::INT32, LogicalType::Date),
        Type::Time(of) => annotated(Physical::INT64, LogicalType::time(false, unit(of))),
        Type::TimeTz => annotated(Physical::INT64, LogicalType::time(true, ParquetUnit::MICROS)),
        Type::Timestamp(of) => annotated(Physical::INT64, LogicalType::timestamp(false, unit(of))),
        Type::TimestampTz(of) => annotated(Physical::INT64, LogicalType::timestamp(true, unit(of))),
        Type::Interval => fixed(INTERVAL_BYTES).with_converted_type(ConvertedType::INTERVAL),
        Type::Varchar => annotated(Physical::BYTE_ARRAY, LogicalType::String),
        Type::Json => annotated(Physical::BYTE_ARRAY, LogicalType::Json),
        Type::Blob => plain(Physical::BYTE_ARRAY),
        Type::Fixed(width) => fixed(i32::try_from(*width)?),
        Type::Uuid => fixed(16).with_logical_type(Some(LogicalType::Uuid)),
        other => return Err(ParquetError::NYI(format!("column \"{name}\" of type {other}"))),
    };
    builder.with_repetition(repetition).with_id(Some(field.id.0)).build()
}

/// The fewest bytes that hold so many digits and a sign, which Iceberg prescribes and the encoder assumes.
fn decimal_bytes(precision: u8) -> i32 {
    let largest = 10_u128.saturating_pow(precision.into()) - 1;
    (largest.ilog2() + 2).div_ceil(8).cast_signed()
}
