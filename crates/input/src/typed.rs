//! Converts Arrow arrays to the table's types, refusing whatever would change a value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{DataType, Decimal128Type, Field as ArrowField, Int64Type, IntervalMonthDayNanoType};
use lakecull_core::value::{evolve_array, excerpt, to_array, type_of};
use lakecull_core::{Error, Field, FieldId, Result, Type, Value, Zone};
use lakecull_exec::{from_zero, row_bytes, spanned};

use crate::conventions::Conventions;
use crate::part::{Chunk, Part};
use crate::schema::check_foreign_type;
use crate::target::{Target, position_of};
use crate::task::ConvertTask;
use crate::values::{BarePoint, ValueError, ValueParser, is_dated, is_numeric};

/// A caller's batch is cut only if it is much larger than other tasks, since each slice keeps all of it alive.
const LARGEST_SLICE_BYTES: usize = 8 << 20;
const LARGEST_SLICE_ROWS: usize = 65_536;

/// The tasks that convert a batch. An empty batch gets one too, so that its columns are checked.
pub(crate) fn tasks(part: &Arc<Part>, batch: &RecordBatch, rows_before: &mut u64) -> Vec<ConvertTask> {
    let tasks = slices(batch, LARGEST_SLICE_ROWS.min(part.target.task_rows)).into_iter().map(|batch| {
        let (part, first_row) = (Arc::clone(part), *rows_before + 1);
        *rows_before += batch.num_rows() as u64;
        Arc::new(move |conventions: &Conventions| convert_batch(&batch, first_row, &part, conventions)) as ConvertTask
    });
    tasks.collect()
}

fn slices(batch: &RecordBatch, most_rows: usize) -> Vec<RecordBatch> {
    let (rows, step) = (batch.num_rows(), (LARGEST_SLICE_BYTES / row_bytes(batch)).clamp(1, most_rows));
    if rows <= step {
        return vec![batch.clone()];
    }
    let cut = (0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start)));
    // The step comes from the mean size of a row, so a slice in which long rows gather is cut again.
    let is_too_large = |slice: &RecordBatch| row_bytes(slice) * slice.num_rows() > 2 * LARGEST_SLICE_BYTES;
    cut.flat_map(|slice| if is_too_large(&slice) { slices(&slice, most_rows) } else { vec![slice] }).collect()
}

/// One array in the Arrow form of `to`, converted as an appended batch would be in UTC.
pub fn convert_array(array: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    // No field inside the type has this id.
    let field = Field::new(FieldId(i32::MIN), "", to.clone());
    let (target, conventions) = (Target::for_field(field), Conventions::default().without_waiting());
    let parser = ValueParser::new(&target, &conventions, BarePoint::Decimal);
    convert(array, &target.fields[0], &parser).map_err(|fault| fault.error)
}

fn convert_batch(batch: &RecordBatch, first_row: u64, part: &Part, conventions: &Conventions) -> Result<Chunk> {
    let given = batch.schema_ref().fields();
    let names: Vec<&str> = given.iter().map(|field| field.name().as_str()).collect();
    let matches = part.bind(&names).map_err(|error| error.context(&part.name))?;
    let location = |row: Option<usize>| match row {
        Some(row) => format!("{}, row {}", part.name, first_row + row as u64),
        None => part.name.to_string(),
    };
    let parser = ValueParser::new(&part.target, conventions, BarePoint::LikelyDecimal);
    part.chunk(&matches, batch.num_rows(), conventions, location, |field, position| {
        check_foreign_type(&given[position], field)?;
        convert(batch.column(position), field, &parser)
    })
}

fn convert(array: &ArrayRef, to: &Field, parser: &ValueParser<'_>) -> Result<ArrayRef, ValueError> {
    let data_type = to.ty.to_arrow()?;
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(&data_type, array.len()));
    }
    match (array.data_type(), &to.ty, &data_type) {
        (DataType::Dictionary(_, values), ..) => convert(&cast(array, values)?, to, parser),
        (DataType::RunEndEncoded(_, values), ..) => convert(&cast(array, values.data_type())?, to, parser),
        (
            DataType::LargeList(item)
            | DataType::FixedSizeList(item, _)
            | DataType::ListView(item)
            | DataType::LargeListView(item),
            ..,
        ) => convert(&cast(array, &DataType::List(Arc::new(item.as_ref().clone().with_nullable(true))))?, to, parser),
        (DataType::List(_), Type::List(element), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let (offsets, nulls) = (from_zero(list.offsets()), list.nulls());
            let values = convert_items(&spanned(list.values(), list.offsets()), &offsets, nulls, element, parser)?;
            Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, nulls.cloned())?))
        }
        (DataType::Map(..), Type::Map { key, value }, DataType::Map(entry, _)) => {
            let map = array.as_map();
            let offsets = from_zero(map.offsets());
            let keys = convert_items(&spanned(map.keys(), map.offsets()), &offsets, None, key, parser)?;
            let values = convert_items(&spanned(map.values(), map.offsets()), &offsets, map.nulls(), value, parser)?;
            let pair = vec![key.to_arrow()?.with_nullable(false), value.to_arrow()?];
            let entries = StructArray::try_new(pair.into(), vec![keys, values], None)?;
            Ok(Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, map.nulls().cloned(), false)?))
        }
        (DataType::Struct(given), Type::Struct(fields), DataType::Struct(wanted)) => {
            let names: Vec<&str> = given.iter().map(|field| field.name().as_str()).collect();
            let matches = parser.target.bind_struct(to.id, fields, &names)?;
            let columns = fields.iter().enumerate().map(|(index, field)| {
                let Some(position) = position_of(&matches, index) else {
                    return Ok(parser.target.defaults.column(field, array.len())?);
                };
                let column = hide(array.as_struct().column(position), array)?;
                convert(&column, field, parser).map_err(|ValueError { row, error }| ValueError {
                    row,
                    error: error.context(format!("field \"{}\"", field.name)),
                })
            });
            let columns = columns.collect::<Result<_, ValueError>>()?;
            Ok(Arc::new(StructArray::try_new(wanted.clone(), columns, array.nulls().cloned())?))
        }
        _ => convert_scalars(array, to, parser),
    }
}

/// Makes the values under NULL parents NULL too. Arrow allows anything there, which must not fail the conversion.
fn hide(values: &ArrayRef, parents: &dyn Array) -> Result<ArrayRef> {
    let has_own_nulls =
        !matches!(values.data_type(), DataType::Null | DataType::RunEndEncoded(..) | DataType::Union(..));
    Ok(if parents.null_count() > 0 && has_own_nulls { nullif(values, &is_null(parents)?)? } else { Arc::clone(values) })
}

fn convert_items(
    items: &ArrayRef,
    offsets: &OffsetBuffer<i32>,
    parents: Option<&NullBuffer>,
    field: &Field,
    parser: &ValueParser<'_>,
) -> Result<ArrayRef, ValueError> {
    let per_item = parents.map(|parents| {
        let present =
            parents.iter().zip(offsets.lengths()).flat_map(|(present, items)| std::iter::repeat_n(present, items));
        present.map(|present| present.then_some(true)).collect::<BooleanArray>()
    });
    let items = per_item.map_or_else(|| Ok(Arc::clone(items)), |parents| hide(items, &parents))?;
    convert(&items, field, parser).map_err(|ValueError { row, error }| {
        let parent =
            |item| offsets.partition_point(|start| usize::try_from(*start).is_ok_and(|start| start <= item)) - 1;
        ValueError { row: row.map(parent), error }
    })
}

fn convert_scalars(array: &ArrayRef, field: &Field, parser: &ValueParser<'_>) -> Result<ArrayRef, ValueError> {
    let (to, target) = (&field.ty, parser.target);
    let zone = target.clock.zone;
    let from = match (array.data_type(), to) {
        (DataType::FixedSizeBinary(12), Type::Interval) => Type::Interval,
        (DataType::FixedSizeBinary(16), Type::Varchar) => Type::Uuid,
        (given, _) => type_of(&ArrowField::new("", given.clone(), true))?,
    };
    let no_conversion = || Error::invalid(format!("the input has {from} values, which do not convert to {to}"));
    if from.is_nested() {
        return Err(no_conversion().into());
    }
    let mut array = in_own_form(array, &from, zone)?;
    if from == Type::Varchar && !target.options.nulls.is_empty() {
        let is_marker = BooleanArray::from_unary(array.as_string::<i32>(), |text| target.options.is_null(text));
        array = nullif(&array, &is_marker)?;
    }
    if let (Type::Date | Type::Timestamp(_), Type::TimestampTz(_)) | (Type::TimestampTz(_), Type::Timestamp(_)) =
        (&from, to)
    {
        target.notes.note_zone();
    }
    match (&from, to) {
        (Type::Varchar, Type::Varchar) => Ok(array),
        (Type::Varchar, Type::Blob) => Ok(cast(&array, &DataType::Binary)?),
        (Type::Varchar, _) => parser.column(array.as_string::<i32>().iter(), field),
        (Type::Blob, Type::Json) => convert_scalars(&cast(&array, &DataType::Utf8)?, field, parser),
        (Type::Blob | Type::Fixed(_) | Type::Float32 | Type::Float64, Type::Opaque(_)) => Err(no_conversion().into()),
        (_, Type::Opaque(_)) => convert_scalars(&through_text(&array, &from, &Type::Varchar, zone)?, field, parser),
        _ if *array.data_type() == to.to_arrow()? => Ok(array),
        (Type::Blob | Type::Fixed(_), Type::Varchar | Type::Blob | Type::Fixed(_) | Type::Uuid) => {
            locate(&array, |values| evolve_array(values, to, zone))
        }
        _ if is_numeric(&from) && is_dated(to) => {
            if !parser.reads_numbers_as_dates() {
                let remedy = "if they count from 1970, name their unit with `ReadOptions::epoch`";
                return Err(Error::invalid(format!("{}; {remedy}", no_conversion())).into());
            }
            parser.column(through_text(&array, &from, &Type::Varchar, zone)?.as_string::<i32>().iter(), field)
        }
        // The text of a float, 7.0 or 1e+20, is seldom what the table has.
        (_, Type::Varchar) if from.is_float() && target.is_keys() => Err(no_conversion().into()),
        (_, Type::Varchar) | (Type::Timestamp(_), Type::Date) => through_text(&array, &from, to, zone),
        // The parser of text refuses a key at a time that the clocks show twice.
        (Type::Timestamp(_), Type::TimestampTz(_)) if target.is_keys() && zone != Zone::UTC => {
            convert_scalars(&through_text(&array, &from, &Type::Varchar, zone)?, field, parser)
        }
        (Type::TimestampTz(unit), Type::Date) => {
            let wall_clock = Field::new(field.id, "", Type::Timestamp(*unit));
            convert_scalars(&convert_scalars(&array, &wall_clock, parser)?, field, parser)
        }
        _ if from.is_float() != to.is_float() && is_number(&from) && is_number(to) => {
            through_text(&array, &from, to, zone)
        }
        _ if Value::Integer(0).evolve(&from, to, zone).is_err() && !(from.is_float() && to.is_float()) => {
            Err(no_conversion().into())
        }
        _ => locate(&array, |values| {
            let converted = evolve_array(values, to, zone)?;
            let is_widened = matches!(from, Type::Date | Type::Float32);
            if is_widened || same_values(&evolve_array(&converted, &from, zone)?, values) {
                return Ok(converted);
            }
            Err(lossy(&Value::from_array(values, 0)?, &from, to))
        }),
    }
}

/// The array in the Arrow form of its own type. Values that Arrow allows and the type does not are refused.
fn in_own_form(array: &ArrayRef, ty: &Type, zone: Zone) -> Result<ArrayRef, ValueError> {
    let refuse =
        |row: Option<usize>, why: &str| row.map_or(Ok(()), |row| Err(ValueError::at(row)(Error::invalid(why))));
    let integers =
        |array: &ArrayRef| cast(array, &DataType::Int64).map(|array| array.as_primitive::<Int64Type>().clone());
    if *array.data_type() == DataType::Date64 {
        let row = integers(array)?.iter().position(|millis| millis.is_some_and(|millis| millis % 86_400_000 != 0));
        refuse(row, "the date has a time of day")?;
    }
    let array = locate(array, |values| evolve_array(values, ty, zone))?;
    match ty {
        Type::Decimal { precision, .. } => {
            let limit = 10_u128.pow((*precision).into());
            let mut values = array.as_primitive::<Decimal128Type>().iter();
            let row = values.position(|value| value.is_some_and(|value| value.unsigned_abs() >= limit));
            refuse(row, "the value has more digits than its own type allows")?;
        }
        Type::Time(unit) => {
            let day = if *unit == arrow::datatypes::TimeUnit::Nanosecond { 86_400_000_000_000 } else { 86_400_000_000 };
            let row = integers(&array)?.iter().position(|time| time.is_some_and(|time| !(0..=day).contains(&time)));
            refuse(row, "the time lies outside the day")?;
        }
        Type::Interval => {
            let mut values = array.as_primitive::<IntervalMonthDayNanoType>().iter();
            let row = values.position(|value| value.is_some_and(|value| value.nanoseconds % 1000 != 0));
            refuse(row, "the interval has nanoseconds, and the type holds microseconds")?;
        }
        _ => {}
    }
    Ok(array)
}

/// Applies a conversion to a whole array and, if that fails, finds the first row for which it does.
fn locate(array: &ArrayRef, convert: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef, ValueError> {
    convert(array).map_err(|error| {
        let alone = |row| convert(&array.slice(row, 1)).err().map(ValueError::at(row));
        (0..array.len()).find_map(alone).unwrap_or_else(|| error.into())
    })
}

fn same_values(left: &ArrayRef, right: &ArrayRef) -> bool {
    // Narrowing can change the bits of a NaN.
    let value = |array: &ArrayRef, row| Value::from_array(array, row).ok();
    left == right || (0..left.len()).all(|row| value(left, row) == value(right, row))
}

/// Between floats and exact numbers, a value is kept if its digits are: 0.1 stays 0.1.
fn through_text(array: &ArrayRef, from: &Type, to: &Type, zone: Zone) -> Result<ArrayRef, ValueError> {
    let whole_numbers_end = if *from == Type::Float32 { 2_f64.powi(24) } else { 2_f64.powi(53) };
    let convert = |row| {
        let value = Value::from_array(array, row)?;
        let text = match (&value, from) {
            (Value::Null, _) => return Ok(value),
            (Value::Float(float), _)
                if *to != Type::Varchar && float.is_finite() && float.abs() >= whole_numbers_end =>
            {
                let text = value.to_text(from)?;
                return Err(Error::invalid(format!(
                    "the {from} value {text} may have lost digits, so it is not taken as {to}; store it as an integer"
                )));
            }
            (Value::Integer(bit), Type::Boolean) if to.is_float() => bit.to_string(),
            _ => value.to_text(from)?,
        };
        let converted = Value::parse(&text, to, zone)?;
        if to.is_float()
            && *from != Type::Boolean
            && Value::parse(&converted.to_text(to)?, from, zone).ok().as_ref() != Some(&value)
        {
            return Err(lossy(&value, from, to));
        }
        Ok(converted)
    };
    let values = (0..array.len()).map(|row| convert(row).map_err(ValueError::at(row)));
    Ok(to_array(&values.collect::<Result<Vec<_>, _>>()?, to)?)
}

fn is_number(ty: &Type) -> bool {
    ty.to_arrow().is_ok_and(|data_type| data_type.is_numeric()) || *ty == Type::Boolean
}

fn lossy(value: &Value, from: &Type, to: &Type) -> Error {
    let text = value.to_text(from).unwrap_or_else(|_| format!("{value:?}"));
    Error::invalid(format!("the {from} value {} would change as {to}; round or cast it first", excerpt(&text)))
}

/// By default Arrow turns what does not fit into NULL.
pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
