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
pub(crate) enum Shape {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    /// Also a string.
    Bytes,
    Fixed(usize),
    Array(Arc<Shape>),
    Map(Arc<Shape>),
    Union(Arc<[Shape]>),
    Record(Arc<[Member]>),
}

/// A field of a record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    /// Its Iceberg field id; -1 if it has none.
    pub(crate) id: i32,
    pub(crate) shape: Shape,
}

impl Shape {
    pub(crate) fn parse(schema: &Json) -> Result<Self> {
        Parser { named: HashMap::new(), nodes: 0 }.shape(schema, 0)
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
            .map(|member| member.shape.required())
            .ok_or_else(|| Error::corrupt(format!("it has no field with id {id}")))
    }
}

struct Parser<'a> {
    named: HashMap<&'a str, &'a Json>,
    nodes: usize,
}

impl<'a> Parser<'a> {
    fn shape(&mut self, schema: &'a Json, depth: usize) -> Result<Shape> {
        self.nodes += 1;
        if self.nodes > MOST_NODES || depth > DEEPEST {
            return Err(malformed("the schema is too large, or recursive"));
        }
        let kind = match schema {
            Json::Array(branches) => {
                return branches
                    .iter()
                    .map(|branch| self.shape(branch, depth + 1))
                    .collect::<Result<_>>()
                    .map(Shape::Union);
            }
            Json::String(kind) => kind,
            _ => match &schema["type"] {
                Json::String(kind) => kind,
                Json::Null => return Err(malformed("a type is missing from the schema")),
                nested => return self.shape(nested, depth + 1),
            },
        };
        if let ("record" | "fixed" | "enum", Some(name)) = (kind.as_str(), schema["name"].as_str()) {
            self.named.insert(unqualified(name), schema);
        }
        Ok(match kind.as_str() {
            "null" => Shape::Null,
            "boolean" => Shape::Boolean,
            "int" | "enum" => Shape::Int,
            "long" => Shape::Long,
            "float" => Shape::Float,
            "double" => Shape::Double,
            "bytes" | "string" => Shape::Bytes,
            "fixed" => {
                let size = schema["size"].as_u64().and_then(|size| usize::try_from(size).ok());
                Shape::Fixed(size.ok_or_else(|| malformed("a fixed type has no size"))?)
            }
            "array" => Shape::Array(Arc::new(self.shape(&schema["items"], depth + 1)?)),
            "map" => Shape::Map(Arc::new(self.shape(&schema["values"], depth + 1)?)),
            "record" => {
                let fields = schema["fields"].as_array().ok_or_else(|| malformed("a record has no fields"))?;
                let member = |field: &'a Json| {
                    let id = field["field-id"].as_i64().and_then(|id| i32::try_from(id).ok()).unwrap_or(-1);
                    Ok(Member { id, shape: self.shape(&field["type"], depth + 1)? })
                };
                Shape::Record(fields.iter().map(member).collect::<Result<_>>()?)
            }
            name => {
                let definition = self.named.get(unqualified(name)).ok_or_else(|| malformed("a type is unknown"))?;
                self.shape(definition, depth + 1)?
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
