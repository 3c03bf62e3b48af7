//! What a lake holds: the size of each table, and all that there is to say about one.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use lakecull_core::partition::{Period, Transform};
use lakecull_core::{ColumnDefault, Field, FieldId, Result, Schema, SortKey, TableName, TableSettings, Value};
use lakecull_exec::ops::{Compaction, TableSize};

use crate::{Lake, Table};

/// Each takes a connection to the catalog, and holds its list of files.
const TABLES_AT_ONCE: usize = 4;
/// A property with one of these in its name may hold a secret.
const SECRET_WORDS: [&str; 7] = ["secret", "passw", "token", "credential", "key", "connection-string", "auth"];

/// A table's definition and size, and what maintenance would gain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Its full name, rows and files.
    pub size: TableSize,
    /// The folder or URL in which its new files go.
    pub location: String,
    /// Its top-level columns, in order.
    pub columns: Vec<ColumnDescription>,
    /// Its partition keys, such as `region` and `month(ts)`.
    pub partitioned_by: Vec<String>,
    /// Its sort keys, such as `ts DESC NULLS LAST`.
    pub sorted_by: Vec<String>,
    /// An Iceberg table's properties, or the DuckLake options that apply to the table. Secrets read `***`.
    pub properties: BTreeMap<String, String>,
    /// The names of an Iceberg table's branches.
    pub branches: Vec<String>,
    /// How many snapshots its [history](Table::history) has.
    pub snapshots: u64,
    /// What a [compaction](Table::compact) would do; none if the table cannot be compacted.
    pub compaction: Option<Compaction>,
    /// The files that [expiry](Lake::expire) and [cleanup](Lake::cleanup) could remove at most; none if unknown.
    pub past_files: Option<u64>,
    /// Their size.
    pub past_bytes: Option<u64>,
    /// Why a gain is unknown.
    pub warnings: Vec<String>,
}

/// One column of a [`Description`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnDescription {
    /// Its name.
    pub name: String,
    /// Its type, as SQL writes it.
    pub data_type: String,
    /// Whether new rows may hold NULL.
    pub nullable: bool,
    /// What new rows get when the input lacks the column.
    pub default: Option<String>,
}

impl Lake {
    /// The [size](Table::size) of each of the lake's [tables](Self::tables). One that cannot be read has its own error,
    /// and hides no other.
    ///
    /// ```
    /// # async fn example(lake: lakecull::Lake) -> lakecull::Result<()> {
    /// for (name, size) in lake.table_sizes().await? {
    ///     println!("{name}: {:.0}% masked", size?.masked_share() * 100.0);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn table_sizes(&self) -> Result<Vec<(TableName, Result<TableSize>)>> {
        let measure = |name: TableName| async move {
            let size = self.engine.measure(&name).await.map(|(size, _)| size);
            (name, size)
        };
        Ok(stream::iter(self.tables().await?).map(measure).buffered(TABLES_AT_ONCE).collect().await)
    }
}

impl Table {
    /// Counts the rows and files of the newest snapshot. It reads files only where the catalog cannot count the deletes.
    pub async fn size(&self) -> Result<TableSize> {
        self.engine.catalog().confirm_branch(&self.name).await?;
        Ok(self.engine.measure(&self.name).await?.0)
    }

    /// The columns, partitioning, properties and size, and what maintenance would gain. It lists the table's folder,
    /// and changes nothing.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// for column in events.describe().await?.columns {
    ///     println!("{} {}", column.name, column.data_type);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn describe(&self) -> Result<Description> {
        self.engine.catalog().confirm_branch(&self.name).await?;
        let (size, state) = self.engine.measure(&self.name).await?;
        let (catalog, schema) = (self.engine.catalog(), &state.schema);
        let TableSettings { mut properties, sort_order, branches } = catalog.settings(&state).await?;
        for (name, value) in &mut properties {
            if may_be_secret(name) {
                "***".clone_into(value);
            }
        }
        let mut warnings = Vec::new();
        let compaction = gain(self.compact().dry_run(true).await, "compaction", &mut warnings);
        let past = gain(self.engine.past_files(&state).await, "expiry", &mut warnings);
        let keys = state.layout.partitioning.fields.iter().filter(|key| key.transform != Transform::Void);
        Ok(Description {
            size,
            location: state.layout.folder.clone(),
            columns: schema.fields.iter().map(column).collect::<Result<_>>()?,
            partitioned_by: keys.map(|key| key_text(schema, key.source, &key.transform)).collect(),
            sorted_by: sort_order.keys.iter().map(|key| sort_text(schema, key)).collect(),
            properties,
            branches,
            snapshots: catalog.history(&state.name).await?.len() as u64,
            compaction,
            past_files: past.map(|(files, _)| files),
            past_bytes: past.map(|(_, bytes)| bytes),
            warnings,
        })
    }
}

fn may_be_secret(property: &str) -> bool {
    let name = property.to_lowercase().replace(['_', '.'], "-");
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Somebody who may read the catalog, and not the storage, still gets the columns.
fn gain<T>(estimate: Result<T>, of: &str, warnings: &mut Vec<String>) -> Option<T> {
    estimate.inspect_err(|error| warnings.push(format!("what {of} would gain is unknown: {error}"))).ok()
}

fn column(field: &Field) -> Result<ColumnDescription> {
    let default = match &field.write_default {
        ColumnDefault::Value(Value::Null) => None,
        ColumnDefault::Value(value) => Some(value.to_text(&field.ty)?),
        ColumnDefault::WallClock(text) | ColumnDefault::Expression(text) => Some(text.clone()),
    };
    Ok(ColumnDescription {
        name: field.name.clone(),
        data_type: field.ty.to_string(),
        nullable: field.nullable,
        default,
    })
}

/// A key as `TableDefinition::partition_by` takes it.
fn key_text(schema: &Schema, source: FieldId, transform: &Transform) -> String {
    // A column's path is quoted as a table's name is.
    let column = match schema.path(source).unwrap_or_default().as_slice() {
        [parents @ .., leaf] => TableName::new(parents.iter().map(|field| &field.name), &leaf.name).to_string(),
        [] => "a dropped column".to_owned(),
    };
    match transform {
        Transform::Identity => column,
        Transform::Calendar(period) | Transform::Epoch(period) => match period {
            Period::Year => format!("year({column})"),
            Period::Month => format!("month({column})"),
            Period::Day => format!("day({column})"),
            Period::Hour => format!("hour({column})"),
        },
        Transform::Truncate(width) => format!("truncate({width}, {column})"),
        Transform::Bucket(bucket) => format!("bucket({}, {column})", bucket.count),
        Transform::Void => format!("void({column})"),
        Transform::Unknown(name) => format!("{name}({column})"),
    }
}

fn sort_text(schema: &Schema, key: &SortKey) -> String {
    let direction = if key.descending { "DESC" } else { "ASC" };
    let nulls = if key.nulls_first { "FIRST" } else { "LAST" };
    format!("{} {direction} NULLS {nulls}", key_text(schema, key.source, &key.transform))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_logins_are_secrets() {
        for name in ["adls.account-key", "adls.connection-string", "gcs.encryption-key", "header.Authorization"] {
            assert!(may_be_secret(name), "{name}");
        }
        assert!(may_be_secret("X_API_KEY") && !may_be_secret("format-version"));
    }
}
