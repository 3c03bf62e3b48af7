//! How the columns of imported files, which have no field ids, are matched by name.

use std::collections::HashMap;
use std::sync::Arc;

use lakecull_core::{
    ColumnLookup, ConstantColumn, Error, Field, FieldId, NameMapping, Result, Schema, Selection, Type, Value, Zone,
};
use lakecull_sql::{Row, Rows};
use percent_encoding::percent_decode_str;

use crate::columns::{MAX_NESTING, field_id};
use crate::db::Db;

/// A table's name mappings, by id.
#[derive(Debug)]
pub(super) struct Mappings(HashMap<i64, Mapping>);

#[derive(Debug)]
pub(super) struct Mapping {
    names: Arc<[NameMapping]>,
    /// Columns whose value is in a `key=value` folder of the file's path.
    from_path: Vec<(String, FieldId)>,
    sources: HashMap<FieldId, Source>,
}

/// Where a field's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    File,
    Path,
    Nowhere,
}

type ByParent<'a> = HashMap<Option<i64>, Vec<Row<'a>>>;

impl Mappings {
    pub(super) fn query(db: &Db, table: i64) -> String {
        format!(
            "SELECT mapping_id, column_id, parent_column, source_name, target_field_id, is_partition FROM {} \
             WHERE mapping_id IN (SELECT mapping_id FROM {} WHERE table_id = {table}) ORDER BY column_id",
            db.table("name_mapping"),
            db.table("column_mapping")
        )
    }

    pub(super) fn new(rows: &Rows) -> Result<Self> {
        let mut by_id: HashMap<i64, ByParent<'_>> = HashMap::new();
        for row in rows.iter() {
            by_id.entry(row.integer(0)?).or_default().entry(row.optional_integer(2)?).or_default().push(row);
        }
        let mapping = |mut by_parent| {
            let mut mapping = Mapping { names: Arc::new([]), from_path: Vec::new(), sources: HashMap::new() };
            mapping.names = mapping.read_children(&mut by_parent, None, 0)?.into();
            Ok::<_, Error>(mapping)
        };
        by_id.into_iter().map(|(id, by_parent)| Ok((id, mapping(by_parent)?))).collect::<Result<_>>().map(Self)
    }

    pub(super) fn get(&self, id: i64) -> Result<&Mapping> {
        self.0.get(&id).ok_or_else(|| Error::corrupt(format!("a data file uses name mapping {id}, which is missing")))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every imported file takes this field from a column of its own.
    pub(super) fn all_read_from_file(&self, field: FieldId) -> bool {
        self.0.values().all(|mapping| mapping.source(field) == Source::File)
    }
}

impl Mapping {
    fn read_children(
        &mut self,
        by_parent: &mut ByParent<'_>,
        parent: Option<i64>,
        depth: usize,
    ) -> Result<Vec<NameMapping>> {
        if depth > MAX_NESTING {
            return Err(Error::unsupported(format!("a name mapping is nested more than {MAX_NESTING} levels deep")));
        }
        let mut names = Vec::new();
        for row in by_parent.remove(&parent).unwrap_or_default() {
            let (name, field) = (row.text(3)?.to_owned(), field_id(row.integer(4)?)?);
            if row.flag(5)? == Some(true) {
                self.sources.insert(field, Source::Path);
                self.from_path.push((name, field));
            } else {
                self.sources.entry(field).or_insert(Source::File);
                let children = self.read_children(by_parent, Some(row.integer(1)?), depth + 1)?;
                names.push(NameMapping { name, field, children });
            }
        }
        Ok(names)
    }

    pub(super) fn source(&self, field: FieldId) -> Source {
        self.sources.get(&field).copied().unwrap_or(Source::Nowhere)
    }

    /// How the columns that a selection needs are found in the file at this location.
    pub(super) fn apply(
        &self,
        location: &str,
        schema: &Schema,
        selection: &Selection,
    ) -> Result<(ColumnLookup, Vec<ConstantColumn>)> {
        let mut constants = Vec::new();
        for (key, id) in &self.from_path {
            if selection.output.contains(id) || selection.predicate.columns().contains(id) {
                let value = path_value(location, key, schema.field(*id)?, selection.zone)?;
                constants.push(ConstantColumn { field: *id, value, overrides_file: true });
            }
        }
        Ok((ColumnLookup::Names(Arc::clone(&self.names)), constants))
    }
}

fn path_value(location: &str, key: &str, field: &Field, zone: Zone) -> Result<Value> {
    let folders = location.rsplit_once(['/', '\\']).map_or("", |(folders, _)| folders);
    let named = |(name, _): &(&str, &str)| *name == key || percent_decode_str(name).eq(key.bytes());
    let Some((_, text)) = folders.split(['/', '\\']).filter_map(|folder| folder.split_once('=')).find(named) else {
        return Err(Error::corrupt(format!("column \"{}\" needs a {key}= folder in the path {location}", field.name)));
    };
    let is_blank = text.is_empty() && !matches!(field.ty, Type::Varchar | Type::Json);
    if text == "__HIVE_DEFAULT_PARTITION__" || text.eq_ignore_ascii_case("null") || is_blank {
        return Ok(Value::Null);
    }
    let decoded = percent_decode_str(text).decode_utf8().ok();
    decoded.and_then(|decoded| Value::parse(&decoded, &field.ty, zone).ok()).ok_or_else(|| {
        Error::unsupported(format!("{key}={text} in the path {location} cannot be read exactly as {}", field.ty))
    })
}
