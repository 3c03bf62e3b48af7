//! The column type for each Arrow type.

use arrow::datatypes::{DataType, Field as ArrowField, IntervalUnit, TimeUnit};

use crate::value::message::excerpt;
use crate::{Error, Field, FieldId, Result, Type};

/// The type that holds an Arrow field's values. Nested fields get the id 0.
///
/// An extension type other than UUID and JSON is an error, since its storage type would lose what the values mean.
pub fn type_of(field: &ArrowField) -> Result<Type> {
    if let Some(extension) = field.extension_type_name().filter(|name| !matches!(*name, "arrow.uuid" | "arrow.json")) {
        let kind = if extension.starts_with("geoarrow.") { "GEOMETRY" } else { "extension" };
        return Err(Error::unsupported(format!(
            "lakecull cannot write the {kind} type {}; convert the column to a plain type, or leave it out",
            excerpt(extension)
        )));
    }
    let child = |name: &str, field: &ArrowField| Ok::<_, Error>(Field::new(FieldId(0), name, type_of(field)?));
    match field.data_type() {
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::ListView(element)
        | DataType::LargeListView(element)
        | DataType::FixedSizeList(element, _) => Ok(Type::List(Box::new(child("element", element)?))),
        DataType::Struct(fields) => {
            Ok(Type::Struct(fields.iter().map(|field| child(field.name(), field)).collect::<Result<_>>()?))
        }
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => {
                Ok(Type::Map { key: Box::new(child("key", &pair[0])?), value: Box::new(child("value", &pair[1])?) })
            }
            _ => Err(no_type(field.data_type())),
        },
        scalar => Ok(match (scalar_type(scalar)?, field.extension_type_name()) {
            (Type::Fixed(16), Some("arrow.uuid")) => Type::Uuid,
            (Type::Varchar, Some("arrow.json")) => Type::Json,
            (ty, _) => ty,
        }),
    }
}

pub(super) fn scalar_type(data_type: &DataType) -> Result<Type> {
    Ok(match data_type {
        DataType::Boolean => Type::Boolean,
        DataType::Int8 => Type::Int8,
        DataType::Int16 => Type::Int16,
        // DuckDB, too, makes a column of nothing but NULLs an INTEGER.
        DataType::Int32 | DataType::Null => Type::Int32,
        DataType::Int64 => Type::Int64,
        DataType::UInt8 => Type::UInt8,
        DataType::UInt16 => Type::UInt16,
        DataType::UInt32 => Type::UInt32,
        DataType::UInt64 => Type::UInt64,
        DataType::Float16 | DataType::Float32 => Type::Float32,
        DataType::Float64 => Type::Float64,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => match u8::try_from(*scale) {
            Ok(scale) if scale <= *precision && *precision <= 38 => Type::Decimal { precision: *precision, scale },
            _ => return Err(no_type(data_type)),
        },
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time64(TimeUnit::Nanosecond) => Type::Time(TimeUnit::Nanosecond),
        DataType::Time32(_) | DataType::Time64(_) => Type::Time(TimeUnit::Microsecond),
        DataType::Timestamp(unit, None) => Type::Timestamp(*unit),
        DataType::Timestamp(unit, Some(_)) => Type::TimestampTz(*unit),
        DataType::Interval(IntervalUnit::YearMonth | IntervalUnit::DayTime | IntervalUnit::MonthDayNano)
        | DataType::Duration(_) => Type::Interval,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::Varchar,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Type::Blob,
        DataType::FixedSizeBinary(width) => Type::Fixed(u32::try_from(*width).map_err(|_| no_type(data_type))?),
        DataType::Dictionary(_, values) => scalar_type(values)?,
        DataType::RunEndEncoded(_, values) => scalar_type(values.data_type())?,
        _ => return Err(no_type(data_type)),
    })
}

fn no_type(data_type: &DataType) -> Error {
    Error::unsupported(format!("no column type holds Arrow's {data_type} exactly"))
}
