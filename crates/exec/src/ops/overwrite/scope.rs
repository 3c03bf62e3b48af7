//! Which stored rows an overwrite replaces. That can depend on the new rows, so it is worked out as they pass.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use lakecull_core::partition::{Period, Transform};
use lakecull_core::predicate::{BoundPredicate, Columns, KeyColumn, KeySet, KeySetBuilder, Predicate};
use lakecull_core::{Error, FieldId, Filter, Result, Schema, TableState, Type, Value, Zone};

use super::zone::{InstantWatcher, ZoneDoubt};
use crate::ops::context::ChangeContext;
use crate::ops::keyed::{Key, column_equals};
use crate::ops::keys::KeyFilter;

/// Which rows an overwrite replaces.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Replace {
    /// Those for which this is TRUE. It must be TRUE for every new row too, or a rerun would double that row.
    Where(Predicate),
    /// Those in a partition that a new row falls in, by the table's current partition spec.
    ///
    /// A month, day or hour means that one period: under DuckLake's `day(ts)`, 1 March does not replace 1 July.
    Partitions,
    /// Those that equal a new row in these columns. No two new rows may be equal in them.
    ///
    /// A new row with NULL in one of them, or whose whole key is empty text, is refused unless `Change::match_nulls` is set.
    On(Vec<String>),
    /// All of them.
    All,
}

impl Replace {
    pub(super) fn wording(&self) -> String {
        match self {
            Self::Where(predicate) => predicate.to_string(),
            Self::Partitions => "partitions".to_owned(),
            Self::On(_) => "keys".to_owned(),
            Self::All => Predicate::always().to_string(),
        }
    }

    /// What tells it from any other, for an idempotency key.
    pub(super) fn identity(&self) -> Vec<Vec<u8>> {
        let words = match self {
            Self::Where(predicate) => vec!["where".to_owned(), predicate.to_string()],
            Self::Partitions => vec!["partitions".to_owned()],
            Self::On(columns) => [&["on".to_owned()], columns.as_slice()].concat(),
            Self::All => vec!["all".to_owned()],
        };
        words.into_iter().map(String::into_bytes).collect()
    }
}

/// The stored rows that an overwrite replaces.
pub(super) struct Scope {
    pub(super) filter: Box<dyn Filter>,
    /// As the history shows it.
    pub(super) condition: String,
    pub(super) zone_doubt: Option<ZoneDoubt>,
}

/// Checks the new rows, and collects their keys or partitions.
pub(super) struct ScopeBuilder {
    table: Arc<TableState>,
    zone: Zone,
    rows_seen: u64,
    rule: Rule,
}

enum Rule {
    Condition {
        predicate: Predicate,
        bound: BoundPredicate,
    },
    Keys {
        keys: KeyCollector,
        match_nulls: bool,
    },
    /// The instants are watched if the partitions depend on a zone that the caller has not given.
    Partitions {
        keys: KeyCollector,
        instants: Option<InstantWatcher>,
    },
}

struct KeyCollector {
    columns: Vec<KeyColumn>,
    builder: KeySetBuilder,
}

impl ScopeBuilder {
    pub(super) async fn new(context: &ChangeContext, table: &Arc<TableState>, replace: Replace) -> Result<Self> {
        let zone = context.clock.zone;
        let condition = |predicate: Predicate| {
            let bound = predicate.bind(&context.table, &table.schema, context.clock)?;
            Ok::<_, Error>(Rule::Condition { predicate, bound })
        };
        let rule = match replace {
            Replace::Where(predicate) => condition(context.answered(predicate).await?)?,
            Replace::All => condition(Predicate::always())?,
            Replace::On(names) => Rule::Keys {
                keys: KeyCollector::new(Key::named(&table.schema, &names)?.columns(), zone)?,
                match_nulls: context.options.match_nulls,
            },
            Replace::Partitions => {
                let key = partition_key(table)?;
                refuse_buckets_alone(table, &key)?;
                context.engine.catalog.confirm_partition_zone(table, zone).await?;
                let instants = InstantWatcher::of(&key).filter(|_| !context.options.zone_is_given);
                Rule::Partitions { keys: KeyCollector::new(key, zone)?, instants }
            }
        };
        Ok(Self { table: Arc::clone(table), zone, rows_seen: 0, rule })
    }

    /// The columns that say what is replaced.
    pub(super) fn key_columns(&self) -> Vec<FieldId> {
        match &self.rule {
            Rule::Condition { .. } => Vec::new(),
            Rule::Keys { keys, .. } | Rule::Partitions { keys, .. } => keys.fields(),
        }
    }

    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let schema = &self.table.schema;
        match &mut self.rule {
            Rule::Condition { bound, .. } => refuse_rows_outside(bound, schema, batch, self.rows_seen)?,
            Rule::Keys { keys, match_nulls } => {
                if !*match_nulls {
                    refuse_blank_keys(&keys.fields(), schema, batch, self.rows_seen)?;
                }
                keys.add(schema, batch, self.zone)?;
            }
            Rule::Partitions { keys, instants } => {
                keys.add(schema, batch, self.zone)?;
                if let Some(instants) = instants {
                    instants.add(schema, batch)?;
                }
            }
        }
        self.rows_seen += batch.num_rows() as u64;
        Ok(())
    }

    pub(super) async fn finish(self, context: &ChangeContext) -> Result<Scope> {
        let Self { table, zone, rule, .. } = self;
        let filter_for = |keys: KeySet| KeyFilter { keys: Arc::new(keys), read_for: Arc::clone(&table), zone };
        Ok(match rule {
            Rule::Condition { predicate, .. } => Scope {
                condition: predicate.masked(&table.schema),
                filter: Box::new(context.matching(predicate)),
                zone_doubt: None,
            },
            Rule::Keys { keys, .. } => {
                let keys = keys.builder.finish()?;
                refuse_duplicates(&keys, &table.schema)?;
                let filter = filter_for(keys);
                Scope { condition: filter.condition()?, filter: Box::new(filter), zone_doubt: None }
            }
            // Partitions are matched row by row, since inlined rows and older files have no usable partition value.
            Rule::Partitions { keys, instants } => {
                let zone_doubt = match instants {
                    Some(instants) => instants.doubt(context, &table).await?,
                    None => None,
                };
                let keys = keys.builder.finish()?;
                let names: Vec<&str> = table.layout.partitioning.fields.iter().map(|key| key.name.as_str()).collect();
                let condition = format!("({}) IN ({} partitions)", names.join(", "), keys.len());
                Scope { condition, filter: Box::new(filter_for(keys)), zone_doubt }
            }
        })
    }
}

impl KeyCollector {
    fn new(columns: Vec<KeyColumn>, zone: Zone) -> Result<Self> {
        Ok(Self { builder: KeySetBuilder::new(columns.clone(), zone)?, columns })
    }

    fn fields(&self) -> Vec<FieldId> {
        self.columns.iter().map(|column| column.field).collect()
    }

    fn add(&mut self, schema: &Schema, batch: &RecordBatch, zone: Zone) -> Result<()> {
        let values = Columns::from_batch(schema, batch, &self.fields())?;
        let part = |column: &KeyColumn| match column.transform {
            Transform::Identity => values.get(column.field).cloned(),
            _ => column.transform.apply(values.get(column.field)?, &column.ty, zone),
        };
        self.builder.push(&self.columns.iter().map(part).collect::<Result<Vec<_>>>()?)
    }
}

/// The key whose values are the partitions that `Replace::Partitions` replaces.
///
/// DuckLake's `day(ts)` is the day of the month, so one partition holds the 1st of every month. Whoever replaces a day
/// means one day, so each calendar field is joined by the larger ones that the table's layout skips.
pub(in crate::ops) fn partition_key(table: &TableState) -> Result<Vec<KeyColumn>> {
    const LARGEST_FIRST: [Period; 4] = [Period::Year, Period::Month, Period::Day, Period::Hour];
    let mut columns: Vec<KeyColumn> = Vec::new();
    for key in table.layout.partitioning.fields.iter().filter(|key| key.transform != Transform::Void) {
        let ty = &table.schema.field(key.source)?.ty;
        let mut transforms = Vec::new();
        if let Transform::Calendar(period) = key.transform
            && !matches!(ty, Type::Time(_))
        {
            transforms
                .extend(LARGEST_FIRST.into_iter().take_while(|larger| *larger != period).map(Transform::Calendar));
        }
        for transform in transforms.into_iter().chain([key.transform.clone()]) {
            let column = KeyColumn { field: key.source, ty: ty.clone(), transform };
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
    }
    if columns.is_empty() {
        return Err(Error::invalid(format!(
            "{} is not partitioned; say what to replace with `Replace::Where`, `Replace::On` or `Replace::All`",
            table.name
        )));
    }
    Ok(columns)
}

/// A bucket holds rows that merely hash alike, so nobody's input stands for one.
fn refuse_buckets_alone(table: &TableState, key: &[KeyColumn]) -> Result<()> {
    if key.iter().all(|column| matches!(column.transform, Transform::Bucket(_))) {
        return Err(Error::invalid(format!(
            "{} is partitioned only by hash buckets, so replacing them would delete unrelated rows; say what to replace \
             with `Replace::On`, `Replace::Where` or `Replace::All`",
            table.name
        )));
    }
    Ok(())
}

fn refuse_rows_outside(condition: &BoundPredicate, schema: &Schema, batch: &RecordBatch, rows_seen: u64) -> Result<()> {
    let columns = Columns::from_batch(schema, batch, condition.columns())?;
    let Some(outside) = (!&condition.evaluate(&columns)?).set_indices().next() else { return Ok(()) };
    let values = condition.columns().iter().map(|id| {
        let field = schema.field(*id)?;
        column_equals(&field.name, &Value::from_array(columns.get(*id)?, outside)?, &field.ty)
    });
    Err(Error::invalid(format!(
        "input row {} ({}) does not meet the overwrite's condition, so a rerun would double it; widen the condition or \
         leave the row out",
        rows_seen + outside as u64 + 1,
        values.collect::<Result<Vec<_>>>()?.join(", ")
    )))
}

fn refuse_blank_keys(key: &[FieldId], schema: &Schema, batch: &RecordBatch, rows_seen: u64) -> Result<()> {
    let columns = Columns::from_batch(schema, batch, key)?;
    let parts = key.iter().map(|field| columns.get(*field)).collect::<Result<Vec<_>>>()?;
    let blank = |row: usize, field: FieldId| {
        Err(Error::invalid(format!(
            "input row {} has no value in the key column \"{}\", so it would replace every stored row that has none; \
             fill it in, or use `Change::match_nulls` if that is meant",
            rows_seen + row as u64 + 1,
            schema.field(field)?.name
        )))
    };
    for (field, part) in key.iter().zip(&parts) {
        if let Some(nulls) = part.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            return blank(nulls.iter().take_while(|is_valid| *is_valid).count(), *field);
        }
    }
    // Exports often write a missing text as "". Beside a part that has a value, it is an ordinary value.
    if let Some(texts) = parts.iter().map(|part| part.as_string_opt::<i32>()).collect::<Option<Vec<_>>>()
        && let Some(row) = (0..batch.num_rows()).find(|row| texts.iter().all(|text| text.value_length(*row) == 0))
    {
        return blank(row, key[0]);
    }
    Ok(())
}

fn refuse_duplicates(keys: &KeySet, schema: &Schema) -> Result<()> {
    let Some(key) = keys.duplicate() else { return Ok(()) };
    let parts = keys.columns().iter().zip(key);
    let parts = parts.map(|(column, value)| column_equals(&schema.field(column.field)?.name, value, &column.ty));
    Err(Error::invalid(format!(
        "the input has more than one row with the key {}; keep one of them, or add the columns that tell them apart \
         to `Replace::On`",
        parts.collect::<Result<Vec<_>>>()?.join(", ")
    )))
}
