//! Which rows an erasure is for, under the schema of each table that has had the name.

use std::sync::{Arc, Mutex, PoisonError};

use lakecull_core::erasure::{Erasure, Secrets};
use lakecull_core::predicate::{BoundPredicate, Clock, KeyColumn, KeySet, Predicate};
use lakecull_core::{Error, Field, FieldId, Filter, Result, Schema, Selection, TableName, Type};
use roaring::RoaringBitmap;

use crate::ops::context::ChangeContext;
use crate::ops::engine::{no_rows, rows_where};
use crate::ops::location::confirm_location;
use crate::ops::report::KeyCounts;
use crate::source::{KeySource, Notes};
use crate::workers::compute;

/// The condition and the keys of an erasure.
pub(super) struct Target {
    table: TableName,
    clock: Clock,
    predicate: Predicate,
    keys: Option<Keys>,
    /// The names of the columns that choose the rows.
    pub(super) columns: Vec<String>,
    pub(super) secrets: Secrets,
    pub(super) warnings: Vec<String>,
    /// Whether the time zone had a say in the keys' values.
    pub(super) keys_used_zone: bool,
}

struct Keys {
    /// In the types of `read_for`.
    set: Arc<KeySet>,
    read_for: Arc<Schema>,
    counts: KeyCounts,
    /// The same keys for older tables, whose columns have other ids or types.
    rebound: Mutex<Vec<TableKeys>>,
}

/// The keys as one table's columns hold them.
#[derive(Clone)]
pub(super) struct TableKeys {
    pub(super) set: Arc<KeySet>,
    /// For each key, its number in the list that was read, unless the numbers are the same.
    origins: Option<Arc<[u32]>>,
}

impl TableKeys {
    /// The numbers that these keys have in the list that was read.
    pub(super) fn as_read(&self, numbers: RoaringBitmap) -> RoaringBitmap {
        match &self.origins {
            Some(origins) => numbers.iter().map(|number| origins[number as usize]).collect(),
            None => numbers,
        }
    }
}

impl Target {
    pub(super) async fn read(
        context: &ChangeContext,
        catalog: &dyn Erasure,
        predicate: Option<Predicate>,
        keys: Option<Box<dyn KeySource>>,
    ) -> Result<Self> {
        let survey = super::survey(context, catalog, &no_rows).await?;
        let table = &survey.tables.first().ok_or_else(|| Error::corrupt("the survey names no table"))?.state;
        // A wrong data path would look like a folder from which every file has gone.
        confirm_location(&context.engine, table).await?;
        let (predicate, schema) = (context.answered(predicate.unwrap_or_else(Predicate::always)).await?, &table.schema);
        // A mistake in the condition should not wait for a long key file.
        let bound = predicate.bind(&context.table, schema, context.clock)?;

        let (notes, mut secrets) = (Notes::default(), Secrets::default());
        predicate.telling_literals().iter().for_each(|text| secrets.add(text));
        bound.key_sets().iter().flat_map(|set| set.texts()).for_each(|text| secrets.add(&text));
        let mut fields = bound.columns().to_vec();
        let mut list = None;
        if let Some(source) = keys {
            let read = source.keys(Arc::clone(schema), context.clock.zone, notes.clone()).await?;
            let (distinct, set) = (read.set.len() as u64, Arc::new(read.set));
            fields.retain(|field| !set.fields().contains(field));
            fields.splice(0..0, set.fields());
            let listed = Arc::clone(&set);
            secrets = compute(move || {
                listed.texts().for_each(|text| secrets.add(&text));
                Ok(secrets)
            })
            .await?;
            let counts = KeyCounts { read: read.read, blank: read.blank, distinct, unmatched: distinct };
            list = Some(Keys { set, read_for: Arc::clone(schema), counts, rebound: Mutex::default() });
        }
        Ok(Self {
            table: context.table.clone(),
            clock: context.clock,
            columns: fields.into_iter().map(|field| Ok(path_of(schema, field)?.join("."))).collect::<Result<_>>()?,
            predicate,
            keys: list,
            secrets,
            warnings: notes.take(),
            keys_used_zone: notes.used_zone(),
        })
    }

    /// The keys for a table with these columns, which are found by name. None if the erasure has no list.
    pub(super) fn keys_for(&self, schema: &Schema) -> Result<Option<TableKeys>> {
        let Some(keys) = &self.keys else { return Ok(None) };
        if keys.set.is_computed() {
            for id in keys.set.fields() {
                let (then, now) = (keys.read_for.field(id)?, field_at(schema, &path_of(&keys.read_for, id)?)?);
                if (now.id, &now.ty) != (id, &then.ty) {
                    return Err(Error::unsupported(format!(
                        "column \"{}\" has not always been the same, so the keys cannot be compared with an expression \
                         of it; give the stored values as keys",
                        then.name
                    )));
                }
            }
            return Ok(Some(TableKeys { set: Arc::clone(&keys.set), origins: None }));
        }
        let same_name = |column: &KeyColumn| {
            let field = field_at(schema, &path_of(&keys.read_for, column.field)?)?;
            Ok(KeyColumn { field: field.id, ty: field.ty.clone(), transform: column.transform.clone() })
        };
        let columns = keys.set.columns().iter().map(same_name).collect::<Result<Vec<_>>>()?;
        if columns == keys.set.columns() {
            return Ok(Some(TableKeys { set: Arc::clone(&keys.set), origins: None }));
        }
        let mut rebound = keys.rebound.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = rebound.iter().find(|known| known.set.columns() == columns) {
            return Ok(Some(known.clone()));
        }
        let (set, origins) = keys.set.for_columns(columns)?;
        rebound.push(TableKeys { set: Arc::new(set), origins: Some(origins.into()) });
        Ok(rebound.last().cloned())
    }

    /// What became of the keys, given the numbers of those that matched.
    pub(super) fn key_counts(&self, matched: &RoaringBitmap) -> Option<KeyCounts> {
        let counts = self.keys.as_ref()?.counts;
        Some(KeyCounts { unmatched: counts.distinct - matched.len(), ..counts })
    }

    pub(super) fn without_secrets(&self, text: &str) -> String {
        self.secrets.redact(text).unwrap_or_else(|| text.to_owned())
    }
}

impl Filter for Target {
    fn select(&self, schema: &Schema) -> Result<Selection> {
        let mut predicate = self.predicate.bind(&self.table, schema, self.clock)?;
        if let Some(keys) = self.keys_for(schema)? {
            predicate = predicate.and(BoundPredicate::keys(keys.set));
        }
        Ok(rows_where(predicate, self.clock.zone))
    }
}

fn path_of(schema: &Schema, field: FieldId) -> Result<Vec<&str>> {
    Ok(schema.path(field)?.into_iter().map(|step| step.name.as_str()).collect())
}

fn field_at<'s>(schema: &'s Schema, path: &[&str]) -> Result<&'s Field> {
    let (first, nested) = path.split_first().ok_or_else(|| Error::invalid("a key column has no name"))?;
    nested.iter().try_fold(schema.column(first)?, |parent, name| match &parent.ty {
        Type::Struct(fields) => Field::resolve(fields, name),
        _ => Err(Error::invalid(format!("column \"{}\" has no field \"{name}\"", parent.name))),
    })
}
