//! A file's partition tuple.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use lakecull_core::partition::Transform;
use lakecull_core::{Error, Result, Type, Value, Zone};
use uuid::Uuid;

use super::{FieldSummary, bound};
use crate::avro::{AvroType, Cursor, Datum, Member, put};
use crate::metadata::{Spec, SpecField};

/// Two files are in the same partition if these are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Partition {
    pub(crate) spec_id: i32,
    /// One per field of the spec, in its present type.
    pub(crate) values: Vec<Value>,
}

impl Hash for Partition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.spec_id.hash(state);
        for value in &self.values {
            match value {
                Value::Integer(number) => number.hash(state),
                Value::Float(number) if !number.is_nan() => number.to_bits().hash(state),
                Value::Bytes(bytes) => bytes.hash(state),
                _ => {}
            }
        }
    }
}

/// Reads the tuples of one manifest.
pub(super) struct PartitionReader<'a> {
    spec: &'a Spec,
    /// Each stored field, with its place in the spec.
    members: Vec<(&'a Member, Option<usize>)>,
}

impl<'a> PartitionReader<'a> {
    /// Fields are matched by id, since a name that Avro forbids is stored under another.
    pub(super) fn new(spec: &'a Spec, record: &'a AvroType) -> Result<Self> {
        let stored = if *record == AvroType::Null { &[] } else { record.members()? };
        let by_position = stored.iter().all(|member| member.id < 0) && stored.len() == spec.fields.len();
        let place =
            |index, id| if by_position { Some(index) } else { spec.fields.iter().position(|field| field.id == id) };
        let members: Vec<_> =
            stored.iter().enumerate().map(|(index, member)| (member, place(index, member.id))).collect();
        for (index, field) in spec.fields.iter().enumerate() {
            if field.transform != Transform::Void && !members.iter().any(|(_, place)| *place == Some(index)) {
                return Err(Error::corrupt(format!("it has no values for the partition field \"{}\"", field.name)));
            }
        }
        Ok(Self { spec, members })
    }

    pub(super) fn read(&self, cursor: &mut Cursor<'_>, avro_type: &AvroType) -> Result<Partition> {
        let mut values = vec![Value::Null; self.spec.fields.len()];
        match cursor.branch(avro_type)? {
            AvroType::Null if values.is_empty() => {}
            branch if std::ptr::eq(branch, avro_type.required()) => {
                for (member, place) in &self.members {
                    match place {
                        Some(index) => {
                            values[*index] = read_value(cursor, &member.avro_type, &self.spec.fields[*index])?
                        }
                        None => cursor.skip(&member.avro_type)?,
                    }
                }
            }
            _ => return Err(Error::corrupt("an entry has no partition")),
        }
        Ok(Partition { spec_id: self.spec.id, values })
    }
}

fn read_value(cursor: &mut Cursor<'_>, avro_type: &AvroType, field: &SpecField) -> Result<Value> {
    let avro_type = cursor.branch(avro_type)?;
    let value = match avro_type {
        AvroType::Null => return Ok(Value::Null),
        AvroType::Boolean => cursor.boolean(avro_type)?.map(|flag| Value::Integer(flag.into())),
        AvroType::Int | AvroType::Long => Some(Value::Integer(cursor.long()?.into())),
        AvroType::Float => Some(Value::Float(f32::from_le_bytes(cursor.array()?).into())),
        AvroType::Double => Some(Value::Float(f64::from_le_bytes(cursor.array()?))),
        AvroType::Bytes => from_bytes(cursor.bytes()?, field),
        AvroType::Fixed(size) => from_bytes(cursor.take(*size)?, field),
        _ => None,
    };
    let value = match (value, &field.ty) {
        (Some(days), Some(ty @ Type::Timestamp(_))) if *avro_type == AvroType::Int => {
            days.evolve(&Type::Date, ty, Zone::UTC).ok()
        }
        (value, Some(ty)) => value.filter(|value| fits(value, ty)),
        (value, None) => value,
    };
    value.ok_or_else(|| Error::corrupt(format!("a value of the partition field \"{}\" has the wrong type", field.name)))
}

fn from_bytes(bytes: &[u8], field: &SpecField) -> Option<Value> {
    match field.ty {
        Some(Type::Decimal { .. }) => bound::unscaled(bytes).map(Value::Integer),
        Some(Type::Uuid) if bytes.len() != 16 => {
            Uuid::try_parse_ascii(bytes).ok().map(|uuid| Value::Bytes(uuid.into_bytes().into()))
        }
        _ => Some(Value::Bytes(bytes.into())),
    }
}

fn fits(value: &Value, ty: &Type) -> bool {
    match ty {
        Type::Opaque(_) => true,
        Type::Float32 | Type::Float64 => matches!(value, Value::Float(_)),
        Type::Varchar | Type::Blob | Type::Fixed(_) | Type::Uuid => matches!(value, Value::Bytes(_)),
        _ => matches!(value, Value::Integer(_)),
    }
}

impl Partition {
    /// The tuple in the schema that [`super::schemas`] gives its spec.
    pub(super) fn encode(&self, record: &AvroType) -> Result<Datum<'static>> {
        let misfit = || Error::corrupt("a file's partition values do not fit the partition spec");
        let members =
            Some(record.members()?).filter(|members| members.len() == self.values.len()).ok_or_else(misfit)?;
        let mut out = Vec::new();
        for (member, value) in members.iter().zip(&self.values) {
            put(&mut out, &member.avro_type, datum(value, member.avro_type.required()).ok_or_else(misfit)?)?;
        }
        Ok(Datum::Encoded(out))
    }

    /// An order that keeps near values together.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        let one = |(left, right): (&Value, &Value)| {
            left.compare(right).unwrap_or_else(|| right.is_null().cmp(&left.is_null()))
        };
        let by_value = || self.values.iter().zip(&other.values).map(one).find(|order| order.is_ne());
        self.spec_id.cmp(&other.spec_id).then_with(|| by_value().unwrap_or(Ordering::Equal))
    }
}

fn datum<'a>(value: &'a Value, avro_type: &AvroType) -> Option<Datum<'a>> {
    Some(match (value, avro_type) {
        (Value::Null, _) => Datum::Null,
        (Value::Integer(flag), AvroType::Boolean) => Datum::Boolean(*flag != 0),
        (Value::Integer(number), AvroType::Fixed(size)) if (bound::unscaled_width(*number)..=16).contains(size) => {
            Datum::Encoded(number.to_be_bytes()[16 - size..].into())
        }
        (Value::Integer(number), _) => Datum::Integer(i64::try_from(*number).ok()?),
        (Value::Float(_), AvroType::Float) => Datum::Encoded(bound::encode(value, &Type::Float32)?),
        (Value::Float(_), AvroType::Double) => Datum::Encoded(bound::encode(value, &Type::Float64)?),
        (Value::Bytes(bytes), AvroType::Fixed(size)) if bytes.len() == *size => Datum::Encoded(bytes.to_vec()),
        (Value::Bytes(bytes), _) => Datum::Bytes(bytes),
        _ => return None,
    })
}

/// What a manifest list says about these partitions; none if nothing can be said that every reader takes alike.
pub(crate) fn summarize<'a>(
    spec: &Spec,
    partitions: impl Iterator<Item = &'a Partition> + Clone,
) -> Option<Vec<FieldSummary>> {
    let summary = |(index, field): (usize, &SpecField)| {
        let values = partitions.clone().filter_map(move |partition| partition.values.get(index));
        let order = |left: &&Value, right: &&Value| left.compare(right).unwrap_or(Ordering::Equal);
        let ordinary = values.clone().filter(|value| value.is_ordinary());
        let (min, max, ty) = (ordinary.clone().min_by(order), ordinary.max_by(order), field.ty.as_ref()?);
        // Java orders UUIDs as signed numbers and others as bytes, while missing bounds would mean "all NULL".
        if *ty == Type::Uuid && min != max {
            return None;
        }
        Some(FieldSummary {
            contains_null: values.clone().any(Value::is_null),
            contains_nan: Some(values.clone().any(Value::is_nan)),
            lower: min.and_then(|min| bound::lower(min, ty, usize::MAX)),
            upper: max.and_then(|max| bound::upper(max, ty, usize::MAX)),
        })
    };
    spec.fields.iter().enumerate().map(summary).collect()
}
