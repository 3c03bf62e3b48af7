//! A table's columns, and how a name or an id finds one.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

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

    /// The column `rowid`, which a condition may read although no schema lists it.
    pub fn row_id() -> &'static Self {
        static ROW_ID: LazyLock<Field> = LazyLock::new(|| Field::new(FieldId::ROW_ID, "rowid", Type::Int64));
        &ROW_ID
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
    ///
    /// It looks at every sibling. For many names, use [`Schema::columns`].
    pub fn resolve<'a>(fields: &'a [Self], name: &str) -> Result<&'a Self> {
        if let Some(exact) = fields.iter().find(|field| field.name == name) {
            return Ok(exact);
        }
        let mut alike = fields.iter().filter(|field| field.name.eq_ignore_ascii_case(name));
        match (alike.next(), alike.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(unresolved(fields, name)),
        }
    }
}

/// Sibling fields by name, for a caller with many names to find. It follows the rules of [`Field::resolve`].
pub(crate) struct NameIndex<'a> {
    fields: &'a [Field],
    exact: HashMap<&'a str, usize>,
    /// None where several names differ only in case.
    lowercase: HashMap<String, Option<usize>>,
}

impl<'a> NameIndex<'a> {
    pub(crate) fn new(fields: &'a [Field]) -> Self {
        let (mut exact, mut lowercase) = (HashMap::new(), HashMap::new());
        for (position, field) in fields.iter().enumerate() {
            exact.entry(field.name.as_str()).or_insert(position);
            lowercase.entry(field.name.to_ascii_lowercase()).and_modify(|only| *only = None).or_insert(Some(position));
        }
        Self { fields, exact, lowercase }
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        match self.exact.get(name) {
            Some(position) => Some(*position),
            None => *self.lowercase.get(&name.to_ascii_lowercase())?,
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<&'a Field> {
        self.position(name).map(|position| &self.fields[position])
    }

    /// As [`find`](Self::find), with an error that suggests another name.
    pub(crate) fn resolve(&self, name: &str) -> Result<&'a Field> {
        self.find(name).ok_or_else(|| unresolved(self.fields, name))
    }
}

impl Schema {
    /// The top-level column of that name.
    pub fn column(&self, name: &str) -> Result<&Field> {
        Field::resolve(&self.fields, name)
    }

    /// The top-level columns of these names, in their order. The time taken is linear, however wide the table.
    pub fn columns(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<&Field>> {
        let index = NameIndex::new(&self.fields);
        names.into_iter().map(|name| index.resolve(name.as_ref())).collect()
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
        // Ids rise with position unless columns were moved, so a binary search nearly always finds the field's column:
        // the first whose id is not smaller, or for a nested field the one before it.
        let (smaller, rest) = self.fields.split_at(self.fields.partition_point(|field| field.id < id));
        let mut candidates = rest.first().into_iter().chain(smaller.last()).chain(&self.fields);
        let mut path = Vec::new();
        if candidates.any(|field| descend(field, id, &mut path)) {
            return Ok(path);
        }
        if id == FieldId::ROW_ID { Ok(vec![Field::row_id()]) } else { Err(no_such_field(id)) }
    }

    /// The top-level columns that hold these fields, in schema order, with [`rowid`](Field::row_id) last.
    pub fn columns_holding(&self, fields: &[FieldId]) -> Result<Vec<FieldId>> {
        let mut needed = HashSet::new();
        for id in fields {
            needed.extend(self.path(*id)?.first().map(|field| field.id));
        }
        Ok(self.column_ids().into_iter().chain([FieldId::ROW_ID]).filter(|id| needed.remove(id)).collect())
    }

    /// The ids of the top-level columns, in order.
    pub fn column_ids(&self) -> Vec<FieldId> {
        self.fields.iter().map(|field| field.id).collect()
    }

    /// Fails if one of these fields has values that can at most be [carried](Type::carried), and never shown.
    pub fn confirm_readable(&self, fields: &[FieldId]) -> Result<()> {
        for id in fields {
            let Field { name, ty, .. } = self.field(*id)?;
            if ty.has_opaque() {
                return Err(Error::unsupported(format!(
                    "column \"{name}\": values of type {ty} cannot be read or written exactly"
                )));
            }
        }
        Ok(())
    }

    /// The Arrow schema of batches that hold these top-level columns.
    pub fn to_arrow(&self, columns: &[FieldId]) -> Result<SchemaRef> {
        let fields = columns.iter().map(|id| self.field(*id)?.to_arrow()).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(ArrowSchema::new(fields)))
    }
}

/// The error for a name that means none of these fields, or several.
pub(crate) fn unresolved(fields: &[Field], name: &str) -> Error {
    const MOST_LISTED: usize = 50;
    let mut alike = fields.iter().map(|field| &field.name).filter(|other| other.eq_ignore_ascii_case(name));
    if let (Some(one), Some(other)) = (alike.next(), alike.next()) {
        return Error::invalid(format!("column \"{name}\" could be \"{one}\" or \"{other}\"; spell it exactly"));
    }
    let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
    let hint = match (nearest(name, names.iter().copied()), names.split_at_checked(MOST_LISTED)) {
        (Some(near), _) => format!("did you mean \"{near}\"?"),
        (None, Some((listed, rest @ [_, ..]))) => {
            format!("the columns are {} and {} more", listed.join(", "), rest.len())
        }
        (None, _) => format!("the columns are {}", names.join(", ")),
    };
    Error::invalid(format!("there is no column \"{name}\"; {hint}"))
}

fn no_such_field(id: FieldId) -> Error {
    Error::corrupt(format!("the table has no field with id {}", id.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(columns: &[(u8, &str)]) -> Schema {
        let fields = columns.iter().map(|(id, name)| Field::new(FieldId((*id).into()), *name, Type::Int32));
        Schema { fields: fields.collect() }
    }

    #[test]
    fn many_names_resolve_as_each_does_alone() {
        let schema = schema(&[(1, "id"), (2, "Name"), (3, "NAME"), (4, "Région")]);
        for name in ["id", "ID", "Name", "NAME", "name", "rÉgion", "RéGION", "nme", "zzz"] {
            let among_many = schema.columns([name]).map(|fields| fields[0].id).map_err(|error| error.to_string());
            assert_eq!(among_many, schema.column(name).map(|field| field.id).map_err(|error| error.to_string()));
        }
    }

    #[test]
    fn an_id_is_found_wherever_its_column_was_moved() {
        let mut moved = schema(&[(7, "a"), (2, "b"), (9, "c"), (1, "d"), (4, "e")]);
        moved.fields[1].ty = Type::Struct(schema(&[(3, "f"), (12, "g")]).fields);
        let names =
            |id: u8| moved.path(FieldId(id.into())).unwrap().iter().map(|field| &*field.name).collect::<String>();
        assert_eq!([7, 2, 9, 1, 4, 3, 12].map(names), ["a", "b", "c", "d", "e", "bf", "bg"]);
        assert!(moved.field(FieldId(5)).is_err());
    }
}
