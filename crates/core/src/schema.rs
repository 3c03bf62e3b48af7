use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{Error, FieldId, Result, Type, Value, nearest};

/// The columns of a table at one snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// The top-level columns, in order.
    pub fields: Vec<Field>,
}

/// A column, or a field nested in one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// What files and statistics know it by.
    pub id: FieldId,
    /// Its name at this snapshot.
    pub name: String,
    /// Its type at this snapshot. Older files may hold a narrower one.
    pub ty: Type,
    /// Whether new rows may hold NULL. Only writers enforce it, so it proves nothing about stored rows.
    pub nullable: bool,
    /// What rows written before the column existed read as.
    pub initial_default: ColumnDefault,
    /// What new rows get when the input lacks the column.
    pub write_default: ColumnDefault,
}

/// A default value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnDefault {
    /// This value, in the column's type; [`Value::Null`] if there is no default.
    Value(Value),
    /// For new rows only: a time without an offset in a column of instants, which is read in the writer's zone.
    WallClock(String),
    /// SQL or other text that the catalog could not turn into a value. It is refused only where it is needed.
    Expression(String),
}

impl Field {
    /// A nullable field without defaults.
    pub fn new(id: FieldId, name: impl Into<String>, ty: Type) -> Self {
        let none = ColumnDefault::Value(Value::Null);
        Self { id, name: name.into(), ty, nullable: true, initial_default: none.clone(), write_default: none }
    }

    /// The value of rows that predate the column.
    pub fn initial_value(&self) -> Result<&Value> {
        match &self.initial_default {
            ColumnDefault::Value(value) => Ok(value),
            ColumnDefault::WallClock(text) | ColumnDefault::Expression(text) => Err(Error::unsupported(format!(
                "older rows of column \"{}\" hold the default '{text}', which cannot be read as {}",
                self.name, self.ty
            ))),
        }
    }

    /// The field as it appears in batches: always nullable, and labelled where the Arrow type alone is ambiguous.
    pub fn to_arrow(&self) -> Result<ArrowField> {
        let data_type = self.ty.to_arrow().map_err(|error| error.context(format!("column \"{}\"", self.name)))?;
        let field = ArrowField::new(&self.name, data_type, true);
        let extension = match self.ty {
            Type::Uuid => "arrow.uuid",
            Type::Json => "arrow.json",
            _ => return Ok(field),
        };
        Ok(field.with_metadata(HashMap::from([
            ("ARROW:extension:name".to_owned(), extension.to_owned()),
            ("ARROW:extension:metadata".to_owned(), String::new()),
        ])))
    }

    /// Finds a name among sibling fields as DuckDB does: quoted or not, ASCII case is ignored.
    pub fn resolve<'a>(fields: &'a [Self], name: &str) -> Result<&'a Self> {
        if let Some(exact) = fields.iter().find(|field| field.name == name) {
            return Ok(exact);
        }
        let mut alike = fields.iter().filter(|field| field.name.eq_ignore_ascii_case(name));
        let names = || fields.iter().map(|field| field.name.as_str());
        Err(Error::invalid(match (alike.next(), alike.next(), nearest(name, names())) {
            (Some(only), None, _) => return Ok(only),
            (Some(one), Some(other), _) => {
                format!("column \"{name}\" could be \"{}\" or \"{}\"; spell it exactly", one.name, other.name)
            }
            (None, _, Some(near)) => format!("there is no column \"{name}\"; did you mean \"{near}\"?"),
            (None, _, None) => {
                format!("there is no column \"{name}\"; the columns are {}", names().collect::<Vec<_>>().join(", "))
            }
        }))
    }
}

impl Schema {
    /// The top-level column of that name.
    pub fn column(&self, name: &str) -> Result<&Field> {
        Field::resolve(&self.fields, name)
    }

    /// The field with this id, at any depth.
    pub fn field(&self, id: FieldId) -> Result<&Field> {
        self.path(id)?.pop().ok_or_else(|| no_such_field(id))
    }

    /// The fields from the top-level column down to the one with this id, both included.
    pub fn path(&self, id: FieldId) -> Result<Vec<&Field>> {
        fn descend<'a>(field: &'a Field, id: FieldId, path: &mut Vec<&'a Field>) -> bool {
            path.push(field);
            let found = field.id == id || field.ty.children().into_iter().any(|child| descend(child, id, path));
            if !found {
                path.pop();
            }
            found
        }
        let mut path = Vec::new();
        if self.fields.iter().any(|field| descend(field, id, &mut path)) { Ok(path) } else { Err(no_such_field(id)) }
    }

    /// The ids of the top-level columns, in order.
    pub fn column_ids(&self) -> Vec<FieldId> {
        self.fields.iter().map(|field| field.id).collect()
    }

    /// The Arrow schema of batches that hold these top-level columns.
    pub fn to_arrow(&self, columns: &[FieldId]) -> Result<SchemaRef> {
        let fields = columns.iter().map(|id| self.field(*id)?.to_arrow()).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(ArrowSchema::new(fields)))
    }
}

fn no_such_field(id: FieldId) -> Error {
    Error::corrupt(format!("the table has no field with id {}", id.0))
}
