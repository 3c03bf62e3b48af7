//! Which rows an erasure is for, under the schema of each table that has had the name.

use std::sync::{Arc, Mutex, PoisonError};

use lakecull_core::erasure::{Erasure, Secrets};
use lakecull_core::predicate::{BoundPredicate, Clock, KeyColumn, KeySet, LooseKeys, Predicate, Spellings};
use lakecull_core::{Error, Field, FieldId, Filter, Result, Schema, Selection, TableName, Type};
use roaring::RoaringBitmap;

use crate::ops::context::ChangeContext;
use crate::ops::delete::KeyList;
use crate::ops::engine::{no_rows, rows_where};
use crate::ops::key_list::{ListedKeys, Spelling, SpellingSearch, UnmatchedFile};
use crate::ops::location::confirm_location;
use crate::ops::report::KeyCounts;
use crate::source::Notes;
use crate::workers::compute;

/// The condition and the keys of an erasure.
pub(super) struct Target {
    table: TableName,
    clock: Clock,
    predicate: Predicate,
    keys: Option<Keys>,
    pub(super) spelling: Spelling,
    unmatched: Option<UnmatchedFile>,
    /// Each key set that has been asked for, indexed by its spellings.
    loose: Mutex<Vec<Indexed>>,
    /// The names of the columns that choose the rows.
    pub(super) columns: Vec<String>,
    pub(super) secrets: Secrets,
    pub(super) warnings: Vec<String>,
    /// Whether the time zone had a say in the keys' values.
    pub(super) keys_used_zone: bool,
}

/// A key set and its index by spelling, which only a set with text has.
type Indexed = (Arc<KeySet>, Option<Arc<LooseKeys>>);

struct Keys {
    /// In the types of `read_for`.
    list: ListedKeys,
    read_for: Arc<Schema>,
    /// The same keys for older tables, whose columns have other ids or types.
    rebound: Mutex<Vec<TableKeys>>,
}

/// The keys as one table's columns hold them.
#[derive(Clone)]
pub(super) struct TableKeys {
    pub(super) set: Arc<KeySet>,
    /// The list that was read, and each key's place in it, unless `set` is that list.
    origins: Option<(Arc<KeySet>, Arc<[u32]>)>,
}

impl TableKeys {
    /// The numbers that these keys have in the list that was read.
    pub(super) fn as_read(&self, numbers: RoaringBitmap) -> RoaringBitmap {
        let Some((list, origins)) = &self.origins else { return numbers };
        let places = self.set.places().filter(|place| numbers.contains(self.set.number_of(*place)));
        places.map(|place| list.number_of(origins[place as usize])).collect()
    }

    /// Each key's place in the list that was read, unless it is the same.
    pub(super) fn origins(&self) -> Option<Arc<[u32]>> {
        self.origins.as_ref().map(|(_, origins)| Arc::clone(origins))
    }
}

impl Target {
    pub(super) async fn read(
        context: &ChangeContext,
        catalog: &dyn Erasure,
        predicate: Option<Predicate>,
        keys: Option<KeyList>,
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
        let (mut list, mut spelling, mut unmatched) = (None, Spelling::Exact, None);
        if let Some(keys) = keys {
            (spelling, unmatched) = (keys.spelling, keys.unmatched);
            let read = keys.source.keys(Arc::clone(schema), context.clock.zone, notes.clone()).await?;
            let read = ListedKeys::new(read);
            let set = &read.set;
            fields.retain(|field| !set.fields().contains(field));
            fields.splice(0..0, set.fields());
            list = Some(Keys { list: read, read_for: Arc::clone(schema), rebound: Mutex::default() });
        }
        Ok(Self {
            table: context.table.clone(),
            clock: context.clock,
            columns: fields.into_iter().map(|field| Ok(path_of(schema, field)?.join("."))).collect::<Result<_>>()?,
            predicate,
            keys: list,
            spelling,
            unmatched,
            loose: Mutex::default(),
            secrets,
            warnings: notes.take(),
            keys_used_zone: notes.used_zone(),
        })
    }

    /// The keys for a table with these columns, which are found by name. None if the erasure has no list.
    pub(super) fn keys_for(&self, schema: &Schema) -> Result<Option<TableKeys>> {
        let Some(keys) = &self.keys else { return Ok(None) };
        if keys.list.set.is_computed() {
            for id in keys.list.set.fields() {
                let (then, now) = (keys.read_for.field(id)?, field_at(schema, &path_of(&keys.read_for, id)?)?);
                if (now.id, &now.ty) != (id, &then.ty) {
                    return Err(Error::unsupported(format!(
                        "column \"{}\" has not always been the same, so the keys cannot be compared with an expression \
                         of it; give the stored values as keys",
                        then.name
                    )));
                }
            }
            return Ok(Some(TableKeys { set: Arc::clone(&keys.list.set), origins: None }));
        }
        let same_name = |column: &KeyColumn| {
            let field = field_at(schema, &path_of(&keys.read_for, column.field)?)?;
            Ok(KeyColumn { field: field.id, ty: field.ty.clone(), transform: column.transform.clone() })
        };
        let columns = keys.list.set.columns().iter().map(same_name).collect::<Result<Vec<_>>>()?;
        if columns == keys.list.set.columns() {
            return Ok(Some(TableKeys { set: Arc::clone(&keys.list.set), origins: None }));
        }
        let mut rebound = keys.rebound.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = rebound.iter().find(|known| known.set.columns() == columns) {
            return Ok(Some(known.clone()));
        }
        let (set, origins) = keys.list.set.for_columns(columns)?;
        rebound.push(TableKeys { set: Arc::new(set), origins: Some((Arc::clone(&keys.list.set), origins.into())) });
        Ok(rebound.last().cloned())
    }

    /// What became of the keys, given the numbers of those that matched.
    pub(super) fn key_counts(&self, matched: &RoaringBitmap) -> Option<KeyCounts> {
        Some(self.keys.as_ref()?.list.counts(matched))
    }

    /// Lists the keys that did not match, if the caller has asked for that.
    pub(super) async fn write_unmatched(&self, matched: &RoaringBitmap) -> Result<()> {
        let Some((keys, file)) = self.keys.as_ref().zip(self.unmatched.as_ref()) else { return Ok(()) };
        keys.list.write_unmatched(matched.clone(), file).await
    }

    /// The finished target, in which these spellings count as keys too.
    ///
    /// The keys become secrets only here, so that their hashes and the search's index are never in memory together.
    pub(super) async fn with_spellings(mut self, spellings: Option<Spellings>) -> Result<Self> {
        self.loose = Mutex::default();
        let Some(Keys { mut list, read_for, rebound }) = self.keys.take() else { return Ok(self) };
        drop(rebound);
        if let Some(spellings) = spellings {
            list = list.with(spellings).await?;
        }
        let (set, mut secrets) = (Arc::clone(&list.set), std::mem::take(&mut self.secrets));
        let secrets = compute(move || {
            set.texts().for_each(|text| secrets.add(&text));
            Ok(secrets)
        });
        Ok(Self { secrets: secrets.await?, keys: Some(Keys { list, read_for, rebound: Mutex::default() }), ..self })
    }

    /// TRUE for the rows that meet the condition and hold another spelling of a key.
    pub(super) fn other_spellings(&self, schema: &Schema) -> Result<BoundPredicate> {
        let Some(loose) = self.keys_for(schema)?.and_then(|keys| self.loose(&keys.set)) else {
            return Ok(BoundPredicate::never());
        };
        Ok(SpellingSearch::predicate(self.condition(schema)?, &loose))
    }

    /// The condition without the keys.
    pub(super) fn condition(&self, schema: &Schema) -> Result<BoundPredicate> {
        self.predicate.bind(&self.table, schema, self.clock)
    }

    /// The list that was read, indexed by its spellings. None unless it has text in it.
    pub(super) fn loose_list(&self) -> Option<Arc<LooseKeys>> {
        self.loose(&self.keys.as_ref()?.list.set)
    }

    pub(super) fn loose(&self, set: &Arc<KeySet>) -> Option<Arc<LooseKeys>> {
        let mut known = self.loose.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, loose)) = known.iter().find(|(of, _)| Arc::ptr_eq(of, set)) {
            return loose.clone();
        }
        // The spellings that have been added to the list lead to keys that it has already.
        let list = self.keys.as_ref().map(|keys| &keys.list).filter(|list| Arc::ptr_eq(&list.set, set));
        let loose = LooseKeys::of_first(set, list.map_or(set.len(), ListedKeys::listed)).map(Arc::new);
        known.push((Arc::clone(set), loose.clone()));
        loose
    }

    pub(super) fn without_secrets(&self, text: &str) -> String {
        self.secrets.redact(text).unwrap_or_else(|| text.to_owned())
    }
}

impl Filter for Target {
    fn select(&self, schema: &Schema) -> Result<Selection> {
        let mut predicate = self.condition(schema)?;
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
