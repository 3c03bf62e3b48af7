use std::collections::HashMap;
use std::fmt::Write as _;
use std::sync::Arc;

use lakecull_core::{Error, Result};
use serde_json::Value as Json;

use super::malformed;

/// Named types can refer to one another, so a short schema could otherwise describe an immense or bottomless record.
const MOST_NODES: usize = 10_000;
const DEEPEST: usize = 64;

/// An Avro type, as far as it decides the bytes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AvroType {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    /// Bytes or a string, which are encoded alike.
    Bytes,
    Fixed(usize),
    Array(Arc<AvroType>),
    Map(Arc<AvroType>),
    Union(Arc<[AvroType]>),
    Record(Arc<[Member]>),
}

/// A field of a record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    /// Its Iceberg field id; -1 if it has none.
    pub(crate) id: i32,
    pub(crate) avro_type: AvroType,
}

impl AvroType {
    pub(crate) fn parse(schema: &Json) -> Result<Self> {
        Parser { named: HashMap::new(), nodes: 0 }.avro_type(schema, 0)
    }

    /// The type of the values that are not null.
    pub(crate) fn required(&self) -> &Self {
        match self {
            Self::Union(branches) => branches.iter().find(|branch| **branch != Self::Null).unwrap_or(&Self::Null),
            other => other,
        }
    }

    pub(crate) fn members(&self) -> Result<&[Member]> {
        match self {
            Self::Record(members) => Ok(members),
            _ => Err(malformed("a record was expected")),
        }
    }

    /// The type of a record's field.
    pub(crate) fn member(&self, id: i32) -> Result<&Self> {
        let found = self.members()?.iter().find(|member| member.id == id);
        found
            .map(|member| member.avro_type.required())
            .ok_or_else(|| Error::corrupt(format!("it has no field with id {id}")))
    }
}

struct Parser<'a> {
    named: HashMap<&'a str, &'a Json>,
    nodes: usize,
}

impl<'a> Parser<'a> {
    fn avro_type(&mut self, schema: &'a Json, depth: usize) -> Result<AvroType> {
        self.nodes += 1;
        if self.nodes > MOST_NODES || depth > DEEPEST {
            return Err(malformed("the schema is too large, or recursive"));
        }
        let kind = match schema {
            Json::Array(branches) => {
                return branches
                    .iter()
                    .map(|branch| self.avro_type(branch, depth + 1))
                    .collect::<Result<_>>()
                    .map(AvroType::Union);
            }
            Json::String(kind) => kind,
            _ => match &schema["type"] {
                Json::String(kind) => kind,
                Json::Null => return Err(malformed("a type is missing from the schema")),
                nested => return self.avro_type(nested, depth + 1),
            },
        };
        if let ("record" | "fixed" | "enum", Some(name)) = (kind.as_str(), schema["name"].as_str()) {
            self.named.insert(unqualified(name), schema);
        }
        Ok(match kind.as_str() {
            "null" => AvroType::Null,
            "boolean" => AvroType::Boolean,
            "int" | "enum" => AvroType::Int,
            "long" => AvroType::Long,
            "float" => AvroType::Float,
            "double" => AvroType::Double,
            "bytes" | "string" => AvroType::Bytes,
            "fixed" => {
                let size = schema["size"].as_u64().and_then(|size| usize::try_from(size).ok());
                AvroType::Fixed(size.ok_or_else(|| malformed("a fixed type has no size"))?)
            }
            "array" => AvroType::Array(Arc::new(self.avro_type(&schema["items"], depth + 1)?)),
            "map" => AvroType::Map(Arc::new(self.avro_type(&schema["values"], depth + 1)?)),
            "record" => {
                let fields = schema["fields"].as_array().ok_or_else(|| malformed("a record has no fields"))?;
                let member = |field: &'a Json| {
                    let id = field["field-id"].as_i64().and_then(|id| i32::try_from(id).ok()).unwrap_or(-1);
                    Ok(Member { id, avro_type: self.avro_type(&field["type"], depth + 1)? })
                };
                AvroType::Record(fields.iter().map(member).collect::<Result<_>>()?)
            }
            name => {
                let definition = self.named.get(unqualified(name)).ok_or_else(|| malformed("a type is unknown"))?;
                self.avro_type(definition, depth + 1)?
            }
        })
    }
}

fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// A name made of letters, digits and underscores, as Iceberg's Java library would make it.
pub(crate) fn legal_name(name: &str) -> String {
    let mut legal = String::new();
    if name.is_empty() || name.starts_with(|first: char| first.is_ascii_digit()) {
        legal.push('_');
    }
    for letter in name.chars() {
        if letter.is_ascii_alphanumeric() || letter == '_' {
            legal.push(letter);
        } else {
            let _ = write!(legal, "_x{:X}", u32::from(letter));
        }
    }
    legal
}
