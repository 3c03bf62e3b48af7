//! Functions of lists, maps and structs.

use std::ops::Range;

use arrow::array::{Array, AsArray, ListArray};

use super::batch::{Batch, Reader};
use super::call::{Argument, Call, Signature, Spelling};
use super::types::{common_type, is_text, list_of};
use crate::predicate::keys::{KeyArray, SortKey};
use crate::{Field, FieldId, Result, Type, Value};

/// The elements of a list argument. Those of `[]`, `[NULL]` and a NULL take any type.
fn element_of(call: &Call<'_>, index: usize) -> Result<Argument> {
    let list = call.argument(index)?;
    let Type::List(element) = call.type_or(index, list_of(Type::Int32))? else { return Err(call.mismatch()) };
    let has_no_value = list.spelling == Spelling::Null
        || matches!(&list.constant, Some(Value::Nested(items)) if items.iter().all(Value::is_null));
    let spelling = if has_no_value { Spelling::Null } else { Spelling::Typed };
    Ok(Argument { spelling, ..Argument::of_type(element.ty) })
}

/// The list argument's own type if its elements are of this type, which spares a cast.
fn list_type(call: &Call<'_>, index: usize, element: &Type) -> Result<Type> {
    Ok(match &call.argument(index)?.ty {
        Type::List(own) if own.ty == *element => Type::List(own.clone()),
        _ => list_of(element.clone()),
    })
}

fn lists(batch: &Batch<'_>) -> Result<Reader<ListArray>> {
    batch.reader(0, |array| array.as_list_opt().cloned().ok_or_else(|| batch.wrong_layout(0)))
}

/// Where a row's elements lie among those of all rows.
fn span(lists: &Reader<ListArray>, row: usize) -> Range<usize> {
    let offset = |index: usize| lists.inner().offsets()[index].unsigned_abs() as usize;
    offset(lists.index(row))..offset(lists.index(row) + 1)
}

/// `[a, b]`
pub(super) fn value(call: &Call<'_>) -> Result<Signature> {
    let element = common_type(&call.request.arguments)?;
    let signature = Signature::new(vec![element.clone(); call.count()], list_of(element), |batch| {
        let items = batch.all(Batch::values)?;
        batch.make_values(|row| items.iter().map(|item| item.get(row)).collect::<Result<_>>().map(Value::Nested))
    });
    Ok(signature.taking_nulls())
}

pub(super) fn length(call: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([list_type(call, 0, &element_of(call, 0)?.ty)?], Type::Int64, |batch| {
        let lists = lists(batch)?;
        batch.make_integers(|row| Ok(span(&lists, row).len() as i128))
    }))
}

pub(super) fn contains(call: &Call<'_>) -> Result<Signature> {
    if is_text(&call.argument(0)?.ty) {
        return Err(call.mismatch());
    }
    search(call, false)
}

/// `x = ANY(list)`. Unlike `list_contains`, it is NULL if only a NULL element might equal `x`.
pub(super) fn equals_any(call: &Call<'_>) -> Result<Signature> {
    Ok(search(call, true)?.taking_nulls())
}

fn search(call: &Call<'_>, null_is_unknown: bool) -> Result<Signature> {
    let ty = common_type([&element_of(call, 0)?, call.argument(1)?])?;
    if ty.is_nested() {
        return Err(call.mismatch());
    }
    Ok(Signature::new([list_type(call, 0, &ty)?, ty], Type::Boolean, move |batch| {
        let (lists, ty) = (lists(batch)?, &batch.types[1]);
        let elements = KeyArray::of(lists.inner().values(), ty)?;
        let wanted = batch.reader(1, |array| KeyArray::of(array, ty))?;
        batch.make_booleans(|row| {
            let mut span = if lists.is_null(row) { 0..0 } else { span(&lists, row) };
            Ok(match wanted.inner().get(wanted.index(row)) {
                SortKey::Null => span.is_empty().then_some(false),
                key if span.clone().any(|index| elements.get(index) == key) => Some(true),
                _ if null_is_unknown && span.any(|index| elements.get(index) == SortKey::Null) => None,
                _ => Some(false),
            })
        })
    }))
}

/// `list[1]` is the first element, and `list[-1]` the last. Past either end is NULL.
pub(super) fn extract(call: &Call<'_>) -> Result<Signature> {
    if let map @ Type::Map { key, value } = &call.argument(0)?.ty {
        return Ok(look_up([map.clone(), key.ty.clone()], value.ty.clone()));
    }
    let element = element_of(call, 0)?.ty;
    Ok(Signature::new([list_type(call, 0, &element)?, Type::Int64], element, |batch| {
        let (lists, positions) = (lists(batch)?, batch.integers(1)?);
        batch.make_values(|row| {
            let mut span = span(&lists, row);
            let skipped = usize::try_from(positions.get(row).abs() - 1).unwrap_or(usize::MAX);
            let index = if positions.get(row) < 0 { span.nth_back(skipped) } else { span.nth(skipped) };
            index.map_or(Ok(Value::Null), |index| {
                Value::from_array(lists.inner().values().as_ref() as &dyn Array, index)
            })
        })
    }))
}

pub(super) fn concatenate(call: &Call<'_>) -> Result<Signature> {
    let ty = list_of(common_type([&element_of(call, 0)?, &element_of(call, 1)?])?);
    Ok(Signature::new([ty.clone(), ty.clone()], ty, |batch| {
        let (left, right) = (batch.values(0)?, batch.values(1)?);
        batch.make_values(|row| match (left.get(row)?, right.get(row)?) {
            (Value::Nested(left), Value::Nested(right)) => Ok(Value::Nested([left, right].concat())),
            _ => Ok(Value::Null),
        })
    }))
}

/// `map[key]`, which is NULL for a key that the map lacks.
fn look_up(arguments: [Type; 2], value: Type) -> Signature {
    Signature::new(arguments, value, |batch| {
        let (maps, keys) = (batch.values(0)?, batch.values(1)?);
        batch.make_values(|row| {
            let (Value::Nested(entries), key) = (maps.get(row)?, keys.get(row)?) else { return Ok(Value::Null) };
            let value_of = |entry| match entry {
                Value::Nested(mut pair) if pair[0].compare(&key).is_some_and(std::cmp::Ordering::is_eq) => pair.pop(),
                _ => None,
            };
            Ok(entries.into_iter().find_map(value_of).unwrap_or(Value::Null))
        })
    })
}

/// Whether two lists share an element other than NULL.
pub(super) fn has_any(call: &Call<'_>) -> Result<Signature> {
    let element = Some(common_type([&element_of(call, 0)?, &element_of(call, 1)?])?).filter(|ty| !ty.is_nested());
    let ty = list_of(element.ok_or_else(|| call.mismatch())?);
    Ok(Signature::new([ty.clone(), ty], Type::Boolean, |batch| {
        let (left, right) = (batch.values(0)?, batch.values(1)?);
        batch.make_booleans(|row| {
            let (Value::Nested(left), Value::Nested(right)) = (left.get(row)?, right.get(row)?) else {
                return Ok(false);
            };
            let keys: foldhash::HashSet<_> = left.iter().filter(|item| !item.is_null()).map(SortKey::of).collect();
            Ok(right.iter().any(|item| keys.contains(&SortKey::of(item))))
        })
    }))
}

/// `{'a': 1}`, whose arguments are each name and then its value.
pub(super) fn pack_struct(call: &Call<'_>) -> Result<Signature> {
    let field = |index| {
        Ok(Field::new(FieldId(0), call.constant_text(index, "each name")?, call.argument(index + 1)?.ty.clone()))
    };
    let fields = (0..call.count()).step_by(2).map(field).collect::<Result<_>>()?;
    let arguments: Vec<Type> = call.request.arguments.iter().map(|argument| argument.ty.clone()).collect();
    let signature = Signature::new(arguments, Type::Struct(fields), |batch| {
        let members = batch.all(Batch::values)?;
        batch.make_values(|row| {
            members.iter().skip(1).step_by(2).map(|member| member.get(row)).collect::<Result<_>>().map(Value::Nested)
        })
    });
    Ok(signature.taking_nulls())
}
