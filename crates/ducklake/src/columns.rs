//! A table's columns through its whole history.

use std::collections::HashMap;

use lakecull_core::{ColumnDefault, Error, Field, FieldId, Result, Schema, Type, Value, Zone};
use lakecull_sql::{Row, Rows};

use crate::db::Db;
use crate::type_names::scalar_type;

/// Far deeper than real tables nest, and shallow enough for any stack.
pub(crate) const MAX_NESTING: usize = 64;

/// Every version of every column of one table.
#[derive(Debug)]
pub(crate) struct Columns {
    /// In column order.
    versions: Vec<Version>,
}

#[derive(Debug)]
struct Version {
    id: FieldId,
    parent: Option<FieldId>,
    begin: i64,
    end: Option<i64>,
    name: String,
    type_name: String,
    nullable: bool,
    initial_default: Option<String>,
    default: Option<String>,
    default_is_expression: bool,
}

type Families<'a> = HashMap<Option<FieldId>, Vec<&'a Version>>;

impl Columns {
    pub(crate) fn query(db: &Db, table: i64) -> String {
        format!(
            "SELECT column_id, parent_column, begin_snapshot, end_snapshot, column_name, column_type, nulls_allowed, \
             initial_default, default_value, default_value_type FROM {} WHERE table_id = {table} \
             ORDER BY column_order, column_id",
            db.table("column")
        )
    }

    pub(crate) fn new(rows: &Rows) -> Result<Self> {
        let version = |row: Row<'_>| {
            Ok(Version {
                id: field_id(row.integer(0)?)?,
                parent: row.optional_integer(1)?.map(field_id).transpose()?,
                begin: row.integer(2)?,
                end: row.optional_integer(3)?,
                name: row.text(4)?.to_owned(),
                type_name: row.text(5)?.to_owned(),
                nullable: row.flag(6)? != Some(false),
                initial_default: row.optional_text(7)?.map(str::to_owned),
                default: row.optional_text(8)?.filter(|text| *text != "NULL").map(str::to_owned),
                default_is_expression: row.optional_text(9)? == Some("expression"),
            })
        };
        Ok(Self { versions: rows.iter().map(version).collect::<Result<_>>()? })
    }

    /// The columns at a snapshot, or at the newest.
    pub(crate) fn schema(&self, at: Option<i64>) -> Result<Schema> {
        let is_live = |version: &&Version| match at {
            None => version.end.is_none(),
            Some(at) => version.begin <= at && version.end.is_none_or(|end| end > at),
        };
        let mut families = Families::new();
        for version in self.versions.iter().filter(is_live) {
            families.entry(version.parent).or_default().push(version);
        }
        Ok(Schema { fields: children(&mut families, None, 0)? })
    }

    /// Each scalar type that a field has ever had.
    pub(crate) fn types_of(&self, id: FieldId) -> Vec<Type> {
        let mut types = Vec::new();
        for ty in self.versions_of(id).map(|version| scalar_type(&version.type_name)) {
            if !types.contains(&ty) {
                types.push(ty);
            }
        }
        types
    }

    /// The snapshot at which a field first existed.
    pub(crate) fn added_at(&self, id: FieldId) -> Option<i64> {
        self.versions_of(id).map(|version| version.begin).min()
    }

    fn versions_of(&self, id: FieldId) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(move |version| version.id == id)
    }
}

fn children(families: &mut Families<'_>, parent: Option<FieldId>, depth: usize) -> Result<Vec<Field>> {
    if depth > MAX_NESTING {
        return Err(Error::unsupported(format!("the table's columns are nested more than {MAX_NESTING} levels deep")));
    }
    let family = families.remove(&parent).unwrap_or_default();
    family.into_iter().map(|version| field(version, children(families, Some(version.id), depth + 1)?)).collect()
}

fn field(version: &Version, children: Vec<Field>) -> Result<Field> {
    let malformed = || {
        Error::corrupt(format!("the catalog gives {} column \"{}\" the wrong parts", version.type_name, version.name))
    };
    let ty = match version.type_name.as_str() {
        "struct" => Type::Struct(children),
        "list" => {
            let [element] = <[Field; 1]>::try_from(children).map_err(|_| malformed())?;
            Type::List(Box::new(element))
        }
        "map" => {
            let [key, value] = <[Field; 2]>::try_from(children).map_err(|_| malformed())?;
            Type::Map { key: Box::new(key), value: Box::new(value) }
        }
        name => scalar_type(name),
    };
    let write_default = match &version.default {
        Some(sql) if version.default_is_expression => ColumnDefault::Expression(sql.clone()),
        Some(text) if needs_zone(text, &ty) && Value::parse(text, &ty, Zone::UTC).is_ok() => {
            ColumnDefault::WallClock(text.clone())
        }
        text => literal(text.as_deref(), &ty),
    };
    // Unlike stored values and the default of new rows, DuckDB reads this one in UTC whatever the session's zone.
    let initial_default = literal(version.initial_default.as_deref(), &ty);
    Ok(Field {
        id: version.id,
        name: version.name.clone(),
        ty,
        // DuckDB records a nested field that it adds or renames as NOT NULL, and enforces that only at the top level.
        nullable: version.nullable || version.parent.is_some(),
        initial_default,
        write_default,
    })
}

fn literal(text: Option<&str>, ty: &Type) -> ColumnDefault {
    let Some(text) = text else { return ColumnDefault::Value(Value::Null) };
    match Value::parse(text, ty, Zone::UTC) {
        Ok(value) => ColumnDefault::Value(value),
        Err(_) => ColumnDefault::Expression(text.to_owned()),
    }
}

/// Whether this is a wall-clock time in a column of instants, so that its meaning depends on who reads it.
pub(crate) fn needs_zone(text: &str, ty: &Type) -> bool {
    let has_offset = text.split_once(':').is_some_and(|(_, rest)| rest.contains(['+', '-', 'Z']));
    matches!(ty, Type::TimestampTz(_)) && !has_offset && !text.ends_with("infinity")
}

pub(crate) fn field_id(id: i64) -> Result<FieldId> {
    i32::try_from(id).map(FieldId).map_err(|_| Error::corrupt(format!("the catalog holds a column with id {id}")))
}
