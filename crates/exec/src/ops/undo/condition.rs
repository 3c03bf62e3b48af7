//! Rebuilds the condition of a past delete or overwrite.
//!
//! A record holds no keys and no text literals, only how many there were. But each row that an overwrite inserted
//! carries one of its keys, and so does each row that a delete removed. When those rows show as many different values
//! as the record counts, they are all of the keys.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use lakecull_core::partition::{PartitionField, PartitionSpec, Transform};
use lakecull_core::predicate::{
    BoundPredicate, Clock, Columns, KeyColumn, KeyRows, KeySet, KeySetBuilder, Predicate, RecordedCondition,
};
use lakecull_core::{CommitRecord, Field, FieldId, Operation, Result, Schema, SnapshotId, TableState, Zone};

use super::past::History;
use super::rows::{RowSet, columns_holding};
use crate::ops::overwrite::partition_key;

/// How the recorded condition of a SQL statement starts. Only the SQL engine could evaluate the rest.
const SQL_PREFIX: &str = "sql: ";

/// A recorded condition, taken apart. A row matched if it passed the filter and had one of each list's keys.
pub(super) struct PastCondition {
    snapshot: SnapshotId,
    /// The table's definition at that snapshot.
    pub(super) table: Arc<TableState>,
    /// TRUE for every row that the change may have matched, whatever its keys were.
    pub(super) filter: BoundPredicate,
    lists: Vec<CountedList>,
    zone: Option<Zone>,
    /// The filter before binding, and its clock. None unless it, the lists and `filter_columns` imply the whole condition.
    exact_filter: Option<(Predicate, Clock)>,
    /// The columns that the filter read, if it is otherwise unknown. A row that has a matched row's values there matches too.
    filter_columns: Option<Vec<KeyColumn>>,
}

/// A list of keys of which only the columns and the number are known.
enum CountedList {
    Columns { columns: Vec<KeyColumn>, count: usize },
    Partitions { names: String, count: usize },
}

impl PastCondition {
    /// Leaves out whatever cannot be understood, so the result can only match more rows than the change did.
    pub(super) async fn load(history: &History<'_>, snapshot: SnapshotId, record: &CommitRecord) -> Result<Self> {
        let table = history.definition(snapshot).await?;
        let zone = record.clock.map(|clock| clock.zone);
        let filter = BoundPredicate::always();
        let mut condition =
            Self { snapshot, table, filter, lists: Vec::new(), zone, exact_filter: None, filter_columns: None };
        let Some(mut text) = record.condition.as_deref().filter(|text| !text.starts_with(SQL_PREFIX)) else {
            return Ok(condition);
        };
        // Whether a row is a duplicate depends on the other rows.
        if record.operation == Operation::Dedupe {
            return Ok(condition);
        }
        let clock = record.clock.unwrap_or(Clock { now: Default::default(), zone: Zone::UTC });
        let no_filter = Some((Predicate::always(), clock));
        if let Some((names, count, "")) = split_list(text, "partitions") {
            condition.lists.push(CountedList::Partitions { names: names.to_owned(), count });
            return Ok(Self { exact_filter: no_filter, ..condition });
        }
        let mut knows_list = true;
        if let Some((names, count, rest)) = split_list(text, "keys") {
            let columns = key_columns(&condition.table.schema, names);
            knows_list = columns.is_some();
            condition.lists.extend(columns.map(|columns| CountedList::Columns { columns, count }));
            match rest.strip_prefix(" AND (").and_then(|rest| rest.strip_suffix(')')) {
                Some(filter) => text = filter,
                None => {
                    return Ok(Self { exact_filter: no_filter.filter(|_| knows_list && rest.is_empty()), ..condition });
                }
            }
        }
        if let Some(recorded) = RecordedCondition::parse(text) {
            let knows_filter = condition.set_filter(&recorded, clock);
            let knows_literals = condition.add_masked_keys(&recorded) == placeholders(text) && !recorded.has_subquery;
            if knows_list && knows_filter && knows_literals {
                condition.exact_filter = Some((recorded.widened, clock));
            } else if knows_list {
                condition.filter_columns = named_columns(&condition.table.schema, &recorded.names);
                condition.exact_filter = no_filter.filter(|_| condition.filter_columns.is_some());
            }
        }
        Ok(condition)
    }

    /// Says whether the filter could be used. One that depends on an unrecorded clock cannot.
    fn set_filter(&mut self, recorded: &RecordedCondition, clock: Clock) -> bool {
        let Ok(filter) = recorded.widened.bind(&self.table.name, &self.table.schema, clock) else { return false };
        let is_usable = self.zone.is_some() || !(recorded.uses_clock || filter.uses_zone());
        // Restored rows are tested by their columns, without their ids.
        let is_usable = is_usable && !filter.columns().contains(&FieldId::ROW_ID);
        if is_usable {
            self.filter = filter.or_failing();
        }
        is_usable
    }

    /// Returns the number of masked literals that the new lists stand for.
    fn add_masked_keys(&mut self, recorded: &RecordedCondition) -> usize {
        let mut literals = 0;
        for (name, count) in &recorded.masked_keys {
            if let Some(field) = self.table.schema.column(name).ok().filter(|field| !field.ty.is_nested()) {
                self.lists.push(CountedList::Columns { columns: vec![identity(field)], count: *count });
                literals += count;
            }
        }
        literals
    }

    /// A test on the table's present columns that is TRUE only for rows that the change would certainly have matched.
    ///
    /// Each list has the keys of the `removed` rows. It is never TRUE if the record leaves anything else unknown.
    pub(super) async fn certain_matches(&self, history: &History<'_>, removed: &RowSet) -> Result<BoundPredicate> {
        let (now, unknown) = (&history.now.schema, Ok(BoundPredicate::never()));
        let Some((filter, clock)) = &self.exact_filter else { return unknown };
        let under_old_name = |old: &Field| Some(Field { name: old.name.clone(), ..now.field(old.id).ok()?.clone() });
        let renamed = Schema { fields: self.table.schema.fields.iter().filter_map(under_old_name).collect() };
        // A name may have passed to another field of a struct, or its column may have been dropped.
        let is_same_field = |id: &FieldId| {
            let fields = self.table.schema.field(*id).ok().zip(renamed.field(*id).ok());
            fields.is_some_and(|(old, new)| old.name == new.name)
        };
        let mut predicate = match filter.bind(&self.table.name, &renamed, *clock) {
            Ok(bound) if bound.columns().iter().all(is_same_field) => bound.or_failing(),
            _ => return unknown,
        };

        let footprint = history.footprint(self.snapshot).await?;
        let spec = footprint.partitioning.as_ref().unwrap_or(&self.table.layout.partitioning);
        let in_present_type = |key: KeyColumn| Some(KeyColumn { ty: now.field(key.field).ok()?.ty.clone(), ..key });
        let lists = self.lists.iter().map(|list| self.columns_of(list, spec));
        for columns in lists.chain(self.filter_columns.clone().map(Some)) {
            let columns: Option<Vec<_>> = columns.and_then(|keys| keys.into_iter().map(in_present_type).collect());
            let Some(columns) = columns else { return unknown };
            let has_key = BoundPredicate::keys(Arc::new(self.keys_of(history, &[removed], now, columns).await?));
            if self.zone.is_none() && has_key.uses_zone() {
                return unknown;
            }
            predicate = predicate.and(has_key);
        }
        Ok(predicate)
    }

    /// The filter, narrowed by each list whose keys can be read back from the rows that the change touched.
    pub(super) async fn with_keys(&self, history: &History<'_>) -> Result<BoundPredicate> {
        let mut predicate = self.filter.clone();
        if self.lists.is_empty() {
            return Ok(predicate);
        }
        let footprint = history.footprint(self.snapshot).await?;
        let commit = history.commit(self.snapshot, &footprint).await?;
        let spec = footprint.partitioning.as_ref().unwrap_or(&self.table.layout.partitioning);
        // An overwrite refuses a new row that its own condition does not match, and a merge's new rows have its keys.
        let adds_matches = matches!(footprint.record.operation, Operation::Overwrite | Operation::Merge);
        let matched: &[&RowSet] = if adds_matches { &[&commit.inserted, &commit.removed] } else { &[&commit.removed] };

        for list in &self.lists {
            let Some(columns) = self.columns_of(list, spec) else { continue };
            let keys = self.keys_of(history, matched, &self.table.schema, columns).await?;
            let (CountedList::Columns { count, .. } | CountedList::Partitions { count, .. }) = list;
            let is_whole_list = keys.len() == *count;
            let has_key = BoundPredicate::keys(Arc::new(keys));
            if is_whole_list && (self.zone.is_some() || !has_key.uses_zone()) {
                predicate = predicate.and(has_key);
            }
        }
        Ok(predicate)
    }

    fn columns_of(&self, list: &CountedList, spec: &PartitionSpec) -> Option<Vec<KeyColumn>> {
        match list {
            CountedList::Columns { columns, .. } => Some(columns.clone()),
            CountedList::Partitions { names, .. } => self.partition_columns(spec, names),
        }
    }

    /// None unless the spec has the recorded names.
    fn partition_columns(&self, spec: &PartitionSpec, names: &str) -> Option<Vec<KeyColumn>> {
        if spec.fields.iter().map(|key| key.name.as_str()).collect::<Vec<_>>().join(", ") != names {
            return None;
        }
        if self.zone.is_some() {
            let mut table = TableState::clone(&self.table);
            table.layout.partitioning = spec.clone();
            return partition_key(&table).ok();
        }
        // The first release, which recorded no zone, replaced by the spec's own fields and no larger calendar units.
        let column = |key: &PartitionField| {
            Some(KeyColumn { transform: key.transform.clone(), ..identity(self.table.schema.field(key.source).ok()?) })
        };
        spec.fields.iter().map(column).collect()
    }

    /// The keys of some rows, as they read under `schema`.
    async fn keys_of(
        &self,
        history: &History<'_>,
        rows: &[&RowSet],
        schema: &Schema,
        columns: Vec<KeyColumn>,
    ) -> Result<KeySet> {
        let fields: Vec<FieldId> = columns.iter().map(|column| column.field).collect();
        let (schema, zone) = (columns_holding(schema, &fields)?, self.zone.unwrap_or(Zone::UTC));
        let mut builder = KeySetBuilder::new(columns.clone(), zone)?;
        for rows in rows {
            let mut batches = rows.read(history.engine, &schema, zone);
            while let Some(batch) = batches.try_next().await? {
                let values = Columns::from_batch(&schema, &batch, &fields)?;
                let part = |key: &KeyColumn| key.transform.apply(&values.get_as(key.field, &key.ty)?, &key.ty, zone);
                builder.push(&columns.iter().map(part).collect::<Result<Vec<_>>>()?)?;
            }
        }
        builder.finish()
    }
}

/// The number of masked literals such as `<text>`. A quoted name that looks like one counts too, which only loses certainty.
fn placeholders(text: &str) -> usize {
    text.split('<').skip(1).filter(|rest| rest.starts_with(|letter: char| letter.is_ascii_alphabetic())).count()
}

/// Splits `(a, b) IN (3 keys) AND (…)` into the names, the count and the rest.
pub(in crate::ops) fn split_list<'a>(text: &'a str, noun: &str) -> Option<(&'a str, usize, &'a str)> {
    let (names, rest) = text.strip_prefix('(')?.split_once(") IN (")?;
    let (count, rest) = rest.split_once(' ')?;
    Some((names, count.parse().ok()?, rest.strip_prefix(noun)?.strip_prefix(')')?))
}

/// The record does not quote names, so a list is ambiguous if a column's name has a comma in it.
fn key_columns(schema: &Schema, names: &str) -> Option<Vec<KeyColumn>> {
    if schema.fields.iter().any(|field| field.name.contains(", ") && names.contains(&field.name)) {
        return None;
    }
    names.split(", ").map(|name| schema.fields.iter().find(|field| field.name == name).map(identity)).collect()
}

/// None unless the names are of some columns that can be a key, and not of a row's id.
fn named_columns(schema: &Schema, names: &[String]) -> Option<Vec<KeyColumn>> {
    let names: HashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
    let fields: Vec<&Field> = schema.fields.iter().filter(|field| names.contains(&field.name.to_lowercase())).collect();
    let is_key =
        !fields.is_empty() && !names.contains("rowid") && fields.iter().all(|field| KeyRows::accepts(&field.ty));
    is_key.then(|| fields.into_iter().map(identity).collect())
}

fn identity(field: &Field) -> KeyColumn {
    KeyColumn { field: field.id, ty: field.ty.clone(), transform: Transform::Identity }
}
