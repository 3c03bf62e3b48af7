//! From the columns that a variant was shredded into, back to its binary value.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray, StructArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use lakecull_core::{Error, Result};

use super::encoding::{NULL, Names, Object, write_array};
use super::malformed;

/// A group of `value` and `typed_value`: a whole variant, a field of an object, or an element of an array.
pub(super) struct Shredded<'a> {
    group: &'a StructArray,
    /// What did not fit the typed column, still encoded.
    rest: Option<&'a BinaryArray>,
    typed: Option<(&'a ArrayRef, Typed<'a>)>,
}

enum Typed<'a> {
    Primitive,
    Object(Vec<(&'a str, Shredded<'a>)>),
    Array(&'a ListArray, Box<Shredded<'a>>),
}

impl<'a> Shredded<'a> {
    pub(super) fn new(group: &'a StructArray) -> Result<Self> {
        let inner = |group: &'a ArrayRef| Self::new(group.as_struct_opt().ok_or_else(malformed)?);
        let typed = |column: &'a ArrayRef| {
            let kind = if let Some(object) = column.as_struct_opt() {
                let fields = object.fields().iter().zip(object.columns());
                Typed::Object(
                    fields.map(|(field, group)| Ok((field.name().as_str(), inner(group)?))).collect::<Result<_>>()?,
                )
            } else if let Some(array) = column.as_list_opt() {
                Typed::Array(array, Box::new(inner(array.values())?))
            } else {
                Typed::Primitive
            };
            Ok::<_, Error>((column, kind))
        };
        let rest = group.column_by_name("value").map(|rest| rest.as_binary_opt().ok_or_else(malformed));
        Ok(Self { group, rest: rest.transpose()?, typed: group.column_by_name("typed_value").map(typed).transpose()? })
    }

    /// Appends the value of a row, and says whether it has one. A field that an object lacks has none.
    pub(super) fn write(&self, row: usize, names: &mut Names<'a>, out: &mut Vec<u8>) -> Result<bool> {
        if self.group.is_null(row) {
            return Ok(false);
        }
        let rest = self.rest.filter(|rest| rest.is_valid(row)).map(|rest| rest.value(row));
        let is_present = |column: &ArrayRef| column.is_valid(row) && *column.data_type() != DataType::Null;
        match self.typed.as_ref().filter(|(column, _)| is_present(column)) {
            None => return Ok(rest.inspect(|rest| out.extend_from_slice(rest)).is_some()),
            Some((column, Typed::Primitive)) => write_primitive(column, row, out)?,
            Some((_, Typed::Object(fields))) => {
                let mut object = rest.map(Object::read).transpose()?.unwrap_or_default();
                for (name, field) in fields {
                    let start = object.values.len();
                    if field.write(row, names, &mut object.values)? {
                        object.fields.push((names.id(name.as_bytes()), start));
                    }
                }
                object.write(names, out)?;
            }
            Some((_, Typed::Array(array, elements))) => {
                let offset = |row: usize| usize::try_from(array.value_offsets()[row]).map_err(|_| malformed());
                let (mut starts, mut values) = (Vec::new(), Vec::new());
                for element in offset(row)?..offset(row + 1)? {
                    starts.push(values.len());
                    if !elements.write(element, names, &mut values)? {
                        values.push(NULL);
                    }
                }
                write_array(starts, &values, out)?;
            }
        }
        Ok(true)
    }
}

/// The numbers are the type ids of Parquet's variant encoding.
fn write_primitive(column: &ArrayRef, row: usize, out: &mut Vec<u8>) -> Result<()> {
    let mut put = |type_id: u8, parts: &[&[u8]]| {
        out.push(type_id << 2);
        parts.iter().for_each(|part| out.extend_from_slice(part));
    };
    macro_rules! number {
        ($type_id:expr, $arrow:ty) => {
            put($type_id, &[&column.as_primitive::<$arrow>().value(row).to_le_bytes()])
        };
    }
    let length = |bytes: &[u8]| u32::try_from(bytes.len()).map(u32::to_le_bytes).map_err(|_| malformed());
    match column.data_type() {
        DataType::Boolean => put(if column.as_boolean().value(row) { 1 } else { 2 }, &[]),
        DataType::Int8 => number!(3, Int8Type),
        DataType::Int16 => number!(4, Int16Type),
        DataType::Int32 => number!(5, Int32Type),
        DataType::Int64 => number!(6, Int64Type),
        DataType::Float64 => number!(7, Float64Type),
        // Always in the widest form. Of a narrower one, DuckDB would read 0.050 as a DECIMAL(2,3).
        DataType::Decimal128(_, scale) => {
            put(10, &[&scale.to_le_bytes(), &column.as_primitive::<Decimal128Type>().value(row).to_le_bytes()]);
        }
        DataType::Date32 => number!(11, Date32Type),
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => number!(12, TimestampMicrosecondType),
        DataType::Timestamp(TimeUnit::Microsecond, None) => number!(13, TimestampMicrosecondType),
        DataType::Float32 => number!(14, Float32Type),
        DataType::Binary => {
            let bytes = column.as_binary::<i32>().value(row);
            put(15, &[&length(bytes)?, bytes]);
        }
        DataType::Utf8 => {
            let bytes = column.as_string::<i32>().value(row).as_bytes();
            put(16, &[&length(bytes)?, bytes]);
        }
        DataType::Time64(TimeUnit::Microsecond) => number!(17, Time64MicrosecondType),
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => number!(18, TimestampNanosecondType),
        DataType::Timestamp(TimeUnit::Nanosecond, None) => number!(19, TimestampNanosecondType),
        DataType::FixedSizeBinary(16) => put(20, &[column.as_fixed_size_binary().value(row)]),
        other => return Err(Error::unsupported(format!("a variant is shredded as {other}, which Parquet forbids"))),
    }
    Ok(())
}
