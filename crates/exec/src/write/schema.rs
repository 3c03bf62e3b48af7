//! How a table's columns are laid out in a Parquet file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, TimeUnit};
use lakecull_core::{Carried, Error, Field, ParquetFlavor, Result, Type};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit as ParquetUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type as Node, TypePtr};

use super::encoding_failed;
use crate::parquet_file::variant;

pub(super) const INTERVAL_BYTES: i32 = 12;

/// The field of each Parquet leaf at or below this one, in file order. A variant has two leaves.
pub(crate) fn leaves(field: &Field) -> Vec<&Field> {
    if field.ty.carried() == Some(Carried::Variant) {
        return vec![field, field];
    }
    if field.ty.is_nested() { field.ty.children().into_iter().flat_map(leaves).collect() } else { vec![field] }
}

/// Each field as the encoder must see it, and as the Parquet schema describes it.
pub(super) fn lay_out_all(fields: &[Field], flavor: ParquetFlavor) -> Result<(Vec<ArrowField>, Vec<TypePtr>)> {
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
        ty if ty.carried() == Some(Carried::Variant) => {
            let parts = variant::stored_fields();
            let nodes = parts.iter().map(|part| {
                let node = Node::primitive_type_builder(part.name(), Physical::BYTE_ARRAY);
                node.with_repetition(Repetition::REQUIRED).build().map(Arc::new).map_err(encoding_failed)
            });
            let node = group(Some(LogicalType::variant(Some(1))), nodes.collect::<Result<_>>()?);
            (DataType::Struct(parts), node)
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
        other => match other.carried() {
            // DuckDB casts a file's column to the table's type, so digits reach it exactly, where its own doubles round.
            Some(Carried::WideInteger { .. }) => annotated(Physical::BYTE_ARRAY, LogicalType::String),
            Some(Carried::Geometry) => annotated(Physical::BYTE_ARRAY, LogicalType::geometry(None)),
            _ => return Err(ParquetError::NYI(format!("column \"{name}\" of type {other}"))),
        },
    };
    builder.with_repetition(repetition).with_id(Some(field.id.0)).build()
}

/// The fewest bytes that hold so many digits and a sign, which Iceberg prescribes and the encoder assumes.
fn decimal_bytes(precision: u8) -> i32 {
    let largest = 10_u128.saturating_pow(precision.into()) - 1;
    (largest.ilog2() + 2).div_ceil(8).cast_signed()
}
