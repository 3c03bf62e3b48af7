//! Iceberg's schemas and name mappings, in lakecull's terms.

use arrow::datatypes::TimeUnit::{Microsecond, Nanosecond};
use lakecull_core::{ColumnDefault, Error, Field, FieldId, NameMapping, Result, Schema, Type, Value, Zone};
use serde::Deserialize;
use serde_json::Value as Json;

use super::not_metadata;

pub(super) fn parse(json: &Json) -> Result<Schema> {
    Ok(Schema { fields: fields(json)? })
}

fn fields(json: &Json) -> Result<Vec<Field>> {
    let field = |json: &Json| {
        let name = json["name"].as_str().ok_or_else(|| not_metadata("a field has no name"))?;
        let mut field = nested(name, &json["id"], &json["type"], &json["required"])?;
        field.initial_default = default(&json["initial-default"], &field.ty);
        field.write_default = default(&json["write-default"], &field.ty);
        Ok(field)
    };
    json["fields"].as_array().ok_or_else(|| not_metadata("a struct has no fields"))?.iter().map(field).collect()
}

fn nested(name: &str, id: &Json, ty: &Json, required: &Json) -> Result<Field> {
    let id = id.as_i64().and_then(|id| i32::try_from(id).ok());
    let id = id.ok_or_else(|| not_metadata(format!("the field \"{name}\" has no id")))?;
    Ok(Field { nullable: required != true, ..Field::new(FieldId(id), name, parse_type(ty)?) })
}

fn parse_type(json: &Json) -> Result<Type> {
    let part = |name: &str, required| nested(name, &json[format!("{name}-id")], &json[name], required).map(Box::new);
    Ok(match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => primitive(name).unwrap_or_else(|| Type::Opaque(name.to_owned())),
        (_, Some("struct")) => Type::Struct(fields(json)?),
        (_, Some("list")) => Type::List(part("element", &json["element-required"])?),
        (_, Some("map")) => {
            Type::Map { key: part("key", &Json::Bool(true))?, value: part("value", &json["value-required"])? }
        }
        (_, Some(other)) => Type::Opaque(other.to_owned()),
        (None, None) => return Err(not_metadata("a field has no type")),
    })
}

fn primitive(name: &str) -> Option<Type> {
    Some(match name {
        "boolean" => Type::Boolean,
        "int" => Type::Int32,
        "long" => Type::Int64,
        "float" => Type::Float32,
        "double" => Type::Float64,
        "date" => Type::Date,
        "time" => Type::Time(Microsecond),
        "timestamp" => Type::Timestamp(Microsecond),
        "timestamptz" => Type::TimestampTz(Microsecond),
        "timestamp_ns" => Type::Timestamp(Nanosecond),
        "timestamptz_ns" => Type::TimestampTz(Nanosecond),
        "string" => Type::Varchar,
        "uuid" => Type::Uuid,
        "binary" => Type::Blob,
        _ if name.starts_with("fixed") => Type::Fixed(argument(name, "fixed")?),
        _ => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let precision = precision.trim().parse().ok().filter(|precision| (1..=38).contains(precision))?;
            Type::Decimal { precision, scale: scale.trim().parse().ok().filter(|scale| *scale <= precision)? }
        }
    })
}

/// The number in `name[16]`.
pub(super) fn argument(text: &str, name: &str) -> Option<u32> {
    let number = text.strip_prefix(name)?.strip_prefix('[')?.strip_suffix(']')?;
    number.trim().parse().ok().filter(|number| (1..=i32::MAX.cast_unsigned()).contains(number))
}

fn default(json: &Json, ty: &Type) -> ColumnDefault {
    let value = match (json, ty) {
        (Json::Null, _) => Some(Value::Null),
        (Json::String(text), Type::Blob | Type::Fixed(_)) => from_hex(text).map(Value::Bytes),
        (Json::String(text), _) if !ty.is_nested() => Value::parse(text, ty, Zone::UTC).ok(),
        (Json::Bool(_) | Json::Number(_), _) => Value::parse(&json.to_string(), ty, Zone::UTC).ok(),
        _ => None,
    };
    value.map_or_else(|| ColumnDefault::Expression(json.to_string()), ColumnDefault::Value)
}

fn from_hex(text: &str) -> Option<Box<[u8]>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}

#[derive(Deserialize)]
struct MappedField {
    #[serde(rename = "field-id")]
    id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<MappedField>>,
}

pub(super) fn name_mapping(text: &str) -> Result<Vec<NameMapping>> {
    let fields: Vec<MappedField> = serde_json::from_str(text).map_err(|error| {
        Error::corrupt(format!("the table property schema.name-mapping.default is malformed: {error}"))
    })?;
    // Each name of a field repeats all that is nested in it, which could grow without bound.
    let mut allowance = text.len().saturating_mul(4);
    mappings(&fields, &mut allowance)
        .ok_or_else(|| Error::unsupported("schema.name-mapping.default gives nested fields too many names"))
}

fn mappings(fields: &[MappedField], allowance: &mut usize) -> Option<Vec<NameMapping>> {
    let mut all = Vec::new();
    for field in fields {
        for (id, name) in field.id.into_iter().flat_map(|id| field.names.iter().map(move |name| (id, name))) {
            *allowance = allowance.checked_sub(1)?;
            let children = mappings(field.fields.as_deref().unwrap_or_default(), allowance)?;
            all.push(NameMapping { name: name.clone(), field: FieldId(id), children });
        }
    }
    Some(all)
}
