//! Rebuilds the condition of a past delete or overwrite.
//!
//! A record holds no keys and no text literals, only how many there were. But each row that an overwrite inserted
//! carries one of its keys, and so does each row that a delete removed. When those rows show as many different values
//! as the record counts, they are all of the keys.

use std::sync::Arc;

use futures::TryStreamExt;
use lakecull_core::partition::{PartitionField, PartitionSpec, Transform};
use lakecull_core::predicate::{BoundPredicate, Clock, Columns, KeyColumn, KeySetBuilder, RecordedCondition};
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
    lists: Vec<KeyList>,
    zone: Option<Zone>,
}

/// A list of keys of which only the columns and the number are known.
enum KeyList {
    Columns { columns: Vec<KeyColumn>, count: usize },
    Partitions { names: String, count: usize },
}

impl PastCondition {
    /// Leaves out whatever cannot be understood, so the result can only match more rows than the change did.
    pub(super) async fn load(history: &History<'_>, snapshot: SnapshotId, record: &CommitRecord) -> Result<Self> {
        let table = history.definition(snapshot).await?;
        let zone = record.clock.map(|clock| clock.zone);
        let mut condition = Self { snapshot, table, filter: BoundPredicate::always(), lists: Vec::new(), zone };
        let Some(mut text) = record.condition.as_deref().filter(|text| !text.starts_with(SQL_PREFIX)) else {
            return Ok(condition);
        };
        if let Some((names, count, "")) = split_list(text, "partitions") {
            condition.lists.push(KeyList::Partitions { names: names.to_owned(), count });
            return Ok(condition);
        }
        if let Some((names, count, rest)) = split_list(text, "keys") {
            let columns = key_columns(&condition.table.schema, names);
            condition.lists.extend(columns.map(|columns| KeyList::Columns { columns, count }));
            match rest.strip_prefix(" AND (").and_then(|rest| rest.strip_suffix(')')) {
                Some(filter) => text = filter,
                None => return Ok(condition),
            }
        }
        if let Some(recorded) = RecordedCondition::parse(text) {
            condition.add_filter(&recorded, record.clock);
        }
        Ok(condition)
    }

    fn add_filter(&mut self, recorded: &RecordedCondition, clock: Option<Clock>) {
        let schema = &self.table.schema;
        let any_clock = Clock { now: Default::default(), zone: Zone::UTC };
        if let Ok(filter) = recorded.widened.bind(&self.table.name, schema, clock.unwrap_or(any_clock))
            && (clock.is_some() || !(recorded.uses_clock || filter.uses_zone()))
        {
            self.filter = filter;
        }
        for (name, count) in &recorded.masked_keys {
            let columns = schema.column(name).ok().filter(|field| !field.ty.is_nested()).map(identity);
            self.lists.extend(columns.map(|column| KeyList::Columns { columns: vec![column], count: *count }));
        }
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
        // An overwrite refuses a new row that its own condition does not match.
        let is_overwrite = footprint.record.operation == Operation::Overwrite;
        let matched = [Some(&commit.inserted).filter(|_| is_overwrite), Some(&commit.removed)];

        for list in &self.lists {
            let (columns, count) = match list {
                KeyList::Columns { columns, count } => (Some(columns.clone()), *count),
                KeyList::Partitions { names, count } => (self.partition_columns(spec, names), *count),
            };
            let Some(columns) = columns else { continue };
            let mut builder = KeySetBuilder::new(columns.clone(), self.zone.unwrap_or(Zone::UTC))?;
            for rows in matched.into_iter().flatten() {
                self.collect_keys(history, rows, &columns, &mut builder).await?;
            }
            let keys = builder.finish()?;
            let is_whole_list = keys.len() == count;
            let has_key = BoundPredicate::keys(Arc::new(keys));
            if is_whole_list && (self.zone.is_some() || !has_key.uses_zone()) {
                predicate = predicate.and(has_key);
            }
        }
        Ok(predicate)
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

    async fn collect_keys(
        &self,
        history: &History<'_>,
        rows: &RowSet,
        columns: &[KeyColumn],
        builder: &mut KeySetBuilder,
    ) -> Result<()> {
        let fields: Vec<FieldId> = columns.iter().map(|column| column.field).collect();
        let (schema, zone) = (columns_holding(&self.table.schema, &fields)?, self.zone.unwrap_or(Zone::UTC));
        let mut batches = rows.read(history.engine, &schema, zone);
        while let Some(batch) = batches.try_next().await? {
            let values = Columns::from_batch(&schema, &batch, &fields)?;
            let part = |key: &KeyColumn| key.transform.apply(&values.get_as(key.field, &key.ty)?, &key.ty, zone);
            builder.push(&columns.iter().map(part).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }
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

fn identity(field: &Field) -> KeyColumn {
    KeyColumn { field: field.id, ty: field.ty.clone(), transform: Transform::Identity }
}
