//! From a column as a file holds it to the field's current type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::{DataType, FieldRef, Fields};
use lakecull_core::value::{evolve_array, repeat};
use lakecull_core::{ConstantColumn, Error, Field, Result, Type, Value, Zone};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::matching::{Candidate, Matching};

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

    pub(super) fn apply(&self, array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        Ok(match self {
            Self::Scalar(ty) => evolve_array(array, ty, zone)?,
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

/// The value that holds whatever the file says.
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
