//! A table's columns through its whole history.

use std::collections::HashMap;
use std::sync::Arc;

use lakecull_core::{ColumnDefault, Error, Field, FieldId, Result, Schema, Type, Value, Zone};
use lakecull_sql::{Row, Rows};

use crate::db::Db;
use crate::type_names::{is_null_type, scalar_type};

/// Far deeper than real tables nest, and shallow enough for any stack.
pub(crate) const MAX_NESTING: usize = 64;

/// Every version of every column of one table.
#[derive(Debug)]
pub(crate) struct Columns {
    /// In column order.
    versions: Vec<ColumnVersion>,
}

/// A row of `ducklake_column`.
#[derive(Debug)]
struct ColumnVersion {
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

impl ColumnVersion {
    fn is_live_at(&self, snapshot: i64) -> bool {
        self.begin <= snapshot && self.end.is_none_or(|end| end > snapshot)
    }
}

/// Columns by their parent.
type ByParent<'a> = HashMap<Option<FieldId>, Vec<&'a ColumnVersion>>;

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
            Ok(ColumnVersion {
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
        let is_live = |version: &&ColumnVersion| match at {
            None => version.end.is_none(),
            Some(at) => version.is_live_at(at),
        };
        let mut by_parent = ByParent::new();
        for version in self.versions.iter().filter(is_live) {
            by_parent.entry(version.parent).or_default().push(version);
        }
        Ok(Schema { fields: children(&mut by_parent, None, 0)? })
    }

    /// Each scalar type that a field's values may have been written in.
    pub(crate) fn types_of(&self, id: FieldId) -> Vec<Type> {
        let mut types = Vec::new();
        for ty in self
            .versions_of(id)
            .filter(|version| !is_null_type(&version.type_name))
            .map(|version| scalar_type(&version.type_name))
        {
            if !types.contains(&ty) {
                types.push(ty);
            }
        }
        types
    }

    /// The fields that have the type `null` or once had it.
    pub(crate) fn null_typed(&self) -> impl Iterator<Item = FieldId> {
        self.versions.iter().filter(|version| is_null_type(&version.type_name)).map(|version| version.id)
    }

    /// Whether a field had the type `null` at a snapshot, so that it is NULL in every row written by then.
    pub(crate) fn is_always_null(&self, id: FieldId, at: i64) -> bool {
        self.versions_of(id).any(|version| is_null_type(&version.type_name) && version.is_live_at(at))
    }

    /// The other fields that once had this one's present name and parent, each with a snapshot that ended that.
    pub(crate) fn former_namesakes(&self, id: FieldId) -> impl Iterator<Item = (FieldId, i64)> {
        let own = self.versions_of(id).max_by_key(|version| version.end.unwrap_or(i64::MAX));
        let is_namesake = move |other: &&ColumnVersion| {
            other.id != id
                && own.is_some_and(|own| other.parent == own.parent && other.name.eq_ignore_ascii_case(&own.name))
        };
        self.versions.iter().filter(is_namesake).filter_map(|other| Some((other.id, other.end?)))
    }

    /// The snapshot at which a field first existed.
    pub(crate) fn added_at(&self, id: FieldId) -> Option<i64> {
        self.versions_of(id).map(|version| version.begin).min()
    }

    fn versions_of(&self, id: FieldId) -> impl Iterator<Item = &ColumnVersion> {
        self.versions.iter().filter(move |version| version.id == id)
    }
}

/// The columns that files of each age hold. Ages that differ only in names or constraints share one schema.
pub(crate) struct StoredColumns<'a> {
    columns: &'a Columns,
    /// The snapshots at which some column changed, in order.
    changes: Vec<i64>,
    /// By the number of changes so far.
    by_age: HashMap<usize, Arc<Schema>>,
    by_shape: HashMap<Vec<ColumnShape<'a>>, Arc<Schema>>,
}

/// What decides how a column's values are read: its id, parent, type and initial default.
type ColumnShape<'a> = (FieldId, Option<FieldId>, &'a str, Option<&'a str>);

impl<'a> StoredColumns<'a> {
    pub(crate) fn new(columns: &'a Columns) -> Self {
        let changes = columns.versions.iter().flat_map(|version| [Some(version.begin), version.end]).flatten();
        let mut changes: Vec<i64> = changes.collect();
        changes.sort_unstable();
        changes.dedup();
        Self { columns, changes, by_age: HashMap::new(), by_shape: HashMap::new() }
    }

    /// The columns of a file whose rows were added between these snapshots; none if they changed meanwhile.
    pub(crate) fn of_rows_from(&mut self, first: i64, last: i64) -> Result<Option<Arc<Schema>>> {
        // The newest columns are asked for first, so that a copy gets today's names where it can.
        self.at(i64::MAX)?;
        let (oldest, newest) = (self.at(first)?, self.at(last)?);
        Ok((Arc::ptr_eq(&oldest, &newest) && !oldest.fields.is_empty()).then_some(oldest))
    }

    fn at(&mut self, snapshot: i64) -> Result<Arc<Schema>> {
        let age = self.changes.partition_point(|change| *change <= snapshot);
        if let Some(known) = self.by_age.get(&age) {
            return Ok(Arc::clone(known));
        }
        let live = self.columns.versions.iter().filter(|version| version.is_live_at(snapshot));
        let shape = live.map(|live| (live.id, live.parent, &*live.type_name, live.initial_default.as_deref()));
        let mut schema = self.columns.schema(Some(snapshot))?;
        // NOT NULL binds new rows only.
        schema.fields.iter_mut().for_each(|field| field.nullable = true);
        let schema = self.by_shape.entry(shape.collect()).or_insert_with(|| Arc::new(schema));
        self.by_age.insert(age, Arc::clone(schema));
        Ok(Arc::clone(schema))
    }
}

fn children(by_parent: &mut ByParent<'_>, parent: Option<FieldId>, depth: usize) -> Result<Vec<Field>> {
    if depth > MAX_NESTING {
        return Err(Error::unsupported(format!("the table's columns are nested more than {MAX_NESTING} levels deep")));
    }
    let siblings = by_parent.remove(&parent).unwrap_or_default();
    siblings.into_iter().map(|version| field(version, children(by_parent, Some(version.id), depth + 1)?)).collect()
}

fn field(version: &ColumnVersion, children: Vec<Field>) -> Result<Field> {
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
    // Unlike stored values and the default of new rows, DuckDB reads the initial default in UTC whatever the session's zone.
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
