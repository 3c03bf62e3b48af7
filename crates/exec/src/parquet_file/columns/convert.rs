//! From a column as a file holds it to the field's current type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::{DataType, FieldRef, Fields};
use lakecull_core::value::{evolve_array, repeat};
use lakecull_core::{Carried, ConstantColumn, Error, Field, Result, Type, Value, Zone};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::matching::{Candidate, Matching};
use crate::parquet_file::variant;

/// What turns a stored array into the Arrow form of a type.
#[derive(Debug)]
pub(super) enum Conversion {
    Scalar(Type),
    /// The stored array gives only the length.
    Constant(Value, Type),
    /// Each member comes from the stored member at that index.
    Struct(Fields, Vec<(usize, Conversion)>),
    List(FieldRef, Box<Conversion>),
    Map(FieldRef, Box<Conversion>),
    Variant,
}

impl Conversion {
    pub(super) fn plan(
        field: &Field,
        stored: &DataType,
        matching: Matching<'_>,
        constants: &[ConstantColumn],
    ) -> Result<Self> {
        let part =
            |part: &Field, stored: &FieldRef| Self::plan(part, stored.data_type(), matching.inside(part.id), constants);
        let mismatch =
            || Error::corrupt(format!("column \"{}\" is {}, but the file holds {stored}", field.name, field.ty));
        Ok(match (&field.ty, field.to_arrow()?.data_type(), stored) {
            (ty, _, DataType::Null) => Self::Constant(Value::Null, ty.clone()),
            (ty, ..) if ty.carried() == Some(Carried::Variant) => match variant::is_stored_form(stored) {
                true => Self::Variant,
                false => {
                    return Err(Error::unsupported(format!(
                        "\"{}\" was {stored} before it became a variant",
                        field.name
                    )));
                }
            },
            (Type::Struct(members), DataType::Struct(arrow), DataType::Struct(stored)) => {
                let plan = |member: &Field| {
                    let found = matching.find(member, members, stored.iter().map(candidate));
                    Ok(match found.filter(|_| overriding_value(member, constants).is_none()) {
                        Some((index, inner)) => {
                            (index, Self::plan(member, stored[index].data_type(), inner, constants)?)
                        }
                        None => (0, Self::Constant(absent_value(member, constants)?.clone(), member.ty.clone())),
                    })
                };
                Self::Struct(arrow.clone(), members.iter().map(plan).collect::<Result<_>>()?)
            }
            (Type::List(element), DataType::List(arrow), DataType::List(stored)) => {
                Self::List(Arc::clone(arrow), Box::new(part(element, stored)?))
            }
            (Type::Map { key, value }, DataType::Map(arrow, _), DataType::Map(stored, _)) => {
                let (DataType::Struct(entry), DataType::Struct(stored)) = (arrow.data_type(), stored.data_type())
                else {
                    return Err(mismatch());
                };
                let parts = vec![(0, part(key, &stored[0])?), (1, part(value, &stored[1])?)];
                Self::Map(Arc::clone(arrow), Box::new(Self::Struct(entry.clone(), parts)))
            }
            (ty, ..) if !ty.is_nested() && !stored.is_nested() => Self::Scalar(ty.clone()),
            _ => return Err(mismatch()),
        })
    }

    /// The size of the constants that it puts beside each stored value.
    pub(super) fn constant_bytes(&self) -> usize {
        match self {
            Self::Scalar(_) | Self::Variant => 0,
            Self::Constant(value, ty) => value_bytes(value, ty),
            Self::Struct(_, members) => members.iter().map(|(_, member)| member.constant_bytes()).sum(),
            Self::List(_, inner) | Self::Map(_, inner) => inner.constant_bytes(),
        }
    }

    /// The stored and the current type of each leaf, in file order. None unless every leaf stays where it is: no
    /// struct member is added, dropped or moved.
    pub(super) fn leaf_types<'a>(&'a self, stored: &'a DataType) -> Option<Vec<(&'a DataType, &'a Type)>> {
        match (self, stored) {
            (Self::Scalar(ty), _) => Some(vec![(stored, ty)]),
            (Self::List(_, inner), DataType::List(part)) | (Self::Map(_, inner), DataType::Map(part, _)) => {
                inner.leaf_types(part.data_type())
            }
            (Self::Struct(_, members), DataType::Struct(parts)) => {
                if !members.iter().map(|(index, _)| *index).eq(0..parts.len()) {
                    return None;
                }
                let leaves = members.iter().zip(parts).map(|((_, member), part)| member.leaf_types(part.data_type()));
                Some(leaves.collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }

    pub(super) fn apply(&self, array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        Ok(match self {
            Self::Scalar(ty) => evolve_array(array, ty, zone)?,
            Self::Variant => variant::join(array.as_struct())?,
            Self::Constant(value, ty) => repeat(value, ty, array.len())?,
            Self::Struct(fields, members) => {
                let stored = array.as_struct();
                let members = members.iter().map(|(index, member)| member.apply(stored.column(*index), zone));
                let members = members.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), members, nulls, array.len())?)
            }
            Self::List(field, element) => {
                let stored = array.as_list::<i32>();
                let elements = element.apply(stored.values(), zone)?;
                Arc::new(ListArray::try_new(Arc::clone(field), stored.offsets().clone(), elements, nulls)?)
            }
            Self::Map(field, entry) => {
                let stored = array.as_map();
                let entries = entry.apply(&(Arc::new(stored.entries().clone()) as ArrayRef), zone)?.as_struct().clone();
                Arc::new(MapArray::try_new(Arc::clone(field), stored.offsets().clone(), entries, nulls, false)?)
            }
        })
    }
}

/// Roughly what each repetition of a value takes in an Arrow array.
pub(crate) fn value_bytes(value: &Value, ty: &Type) -> usize {
    fn content(value: &Value) -> usize {
        size_of::<i64>()
            + match value {
                Value::Bytes(bytes) => bytes.len(),
                Value::Nested(parts) => parts.iter().map(content).sum(),
                _ => 0,
            }
    }
    /// What even a NULL takes.
    fn slots(ty: &Type) -> usize {
        match ty {
            Type::Fixed(width) => *width as usize,
            Type::Struct(members) => members.iter().map(|member| slots(&member.ty)).sum(),
            _ => size_of::<i64>(),
        }
    }
    content(value).max(slots(ty))
}

/// The catalog's value for a field, if that holds whatever the file stores.
pub(super) fn overriding_value<'a>(field: &Field, constants: &'a [ConstantColumn]) -> Option<&'a Value> {
    let found = constants.iter().find(|constant| constant.field == field.id && constant.overrides_file);
    found.map(|constant| &constant.value)
}

/// The value of a field that is not read from the file.
pub(super) fn absent_value<'a>(field: &'a Field, constants: &'a [ConstantColumn]) -> Result<&'a Value> {
    let constant = || constants.iter().find(|constant| constant.field == field.id).map(|constant| &constant.value);
    overriding_value(field, constants).or_else(constant).map_or_else(|| field.initial_value(), Ok)
}

fn candidate(field: &FieldRef) -> Candidate<'_> {
    (field.name(), field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok()))
}
