//! What a table is, apart from its rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakecull_core::partition::{PartitionField, PartitionSpec, Transform};
use lakecull_core::{Codec, DeleteEncoding, Error, Layout, ParquetFlavor, Result, Schema};
use lakecull_sql::Rows;

use super::inlined_delete_table;
use crate::columns::{Columns, field_id};
use crate::db::Db;
use crate::lake::{Lake, Table};
use crate::script::{Answers, Script, Slot};
use crate::type_names::{period_name, transform};

/// DuckDB's defaults.
const TARGET_FILE_SIZE: u64 = 1 << 29;
const ROW_GROUP_ROWS: usize = 122_880;

#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) table: Table,
    /// The snapshot that is being read, unless that is the newest.
    pub(crate) past: Option<i64>,
    pub(crate) columns: Columns,
    pub(crate) schema: Arc<Schema>,
    pub(crate) layout: Layout,
    /// The keys of every partition spec that the table has had, each under its index.
    pub(crate) specs: BTreeMap<i64, BTreeMap<i64, PartitionField>>,
    pub(crate) stores: Vec<Store>,
    pub(crate) has_inlined_deletes: bool,
}

/// A catalog table of inlined rows.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) name: Arc<str>,
    /// A snapshot at which the table had the columns that this store has.
    pub(crate) columns_at: Option<i64>,
}

/// The questions that a [`Definition`] answers.
pub(crate) struct DefinitionQuery {
    columns: Slot,
    specs: Slot,
    keys: Slot,
    stores: Slot,
    versions: Slot,
    inlined_deletes: Slot,
}

impl DefinitionQuery {
    pub(crate) fn ask(db: &Db, script: &mut Script, table: i64) -> Result<Self> {
        let mut select = |columns: &str, from: &str| {
            script.add(format!("SELECT {columns} FROM {} WHERE table_id = {table}", db.table(from)))
        };
        Ok(Self {
            specs: select("partition_id, begin_snapshot, end_snapshot", "partition_info"),
            keys: select("partition_id, partition_key_index, column_id, transform", "partition_column"),
            stores: select("table_name, schema_version", "inlined_data_tables"),
            versions: select("schema_version, begin_snapshot", "schema_versions"),
            columns: script.add(Columns::query(db, table)),
            inlined_deletes: script.add(db.probe(&inlined_delete_table(table))?),
        })
    }

    pub(crate) fn read(self, lake: &Lake, table: &Table, answers: &Answers) -> Result<Definition> {
        let columns = Columns::new(&answers[self.columns])?;
        let schema = columns.schema(lake.past)?;
        if schema.fields.is_empty() {
            return Err(Error::corrupt(format!("the catalog lists no column for {}", table.name)));
        }
        let specs = specs(&answers[self.keys], &schema)?;
        let mut partitioning = PartitionSpec::default();
        for row in answers[self.specs].iter() {
            let (id, begin, end) = (row.integer(0)?, row.integer(1)?, row.optional_integer(2)?);
            if lake.past.map_or(end.is_none(), |at| begin <= at && end.is_none_or(|end| end > at)) {
                let fields = specs.get(&id).into_iter().flat_map(BTreeMap::values).cloned().collect();
                partitioning = PartitionSpec { id: Some(id), fields };
            }
        }
        let setting = |key| lake.settings.of_table(key, table);
        let layout = Layout {
            folder: table.folder.clone(),
            file_prefix: "ducklake-".to_owned(),
            partitioning,
            partition_folders: setting("hive_file_pattern") != Some("false"),
            target_file_size: positive(setting("target_file_size")).unwrap_or(TARGET_FILE_SIZE),
            row_group_rows: positive(setting("parquet_row_group_size")).unwrap_or(ROW_GROUP_ROWS),
            codec: setting("parquet_compression").and_then(Codec::from_name).unwrap_or(Codec::Snappy),
            flavor: ParquetFlavor::DuckDb,
            deletes: DeleteEncoding::DatedPositions,
            modes: None,
            lineage: lakecull_core::Lineage::KeepsIds,
        };
        Ok(Definition {
            table: table.clone(),
            past: lake.past,
            columns,
            schema: Arc::new(schema),
            layout,
            specs,
            stores: stores(&answers[self.stores], &answers[self.versions])?,
            has_inlined_deletes: !answers[self.inlined_deletes].is_empty(),
        })
    }
}

fn positive<T: std::str::FromStr + Default + PartialOrd>(setting: Option<&str>) -> Option<T> {
    setting?.parse().ok().filter(|number| *number > T::default())
}

fn specs(keys: &Rows, schema: &Schema) -> Result<BTreeMap<i64, BTreeMap<i64, PartitionField>>> {
    let mut specs: BTreeMap<i64, BTreeMap<i64, PartitionField>> = BTreeMap::new();
    for row in keys.iter() {
        let key = PartitionField {
            source: field_id(row.integer(2)?)?,
            transform: transform(row.text(3)?),
            name: String::new(),
        };
        specs.entry(row.integer(0)?).or_default().insert(row.integer(1)?, key);
    }
    for spec in specs.values_mut() {
        let mut taken = Vec::new();
        for key in spec.values_mut() {
            let column = schema.field(key.source).map_or("dropped", |field| &field.name);
            let name = match key.transform {
                Transform::Calendar(period) => period_name(period),
                Transform::Bucket(_) => "bucket",
                _ => column,
            };
            key.name = if taken.contains(&name) { format!("{name}_{column}") } else { name.to_owned() };
            taken.push(name);
        }
    }
    Ok(specs)
}

fn stores(stores: &Rows, versions: &Rows) -> Result<Vec<Store>> {
    let versions: BTreeMap<i64, i64> =
        versions.iter().map(|row| Ok((row.integer(0)?, row.integer(1)?))).collect::<Result<_>>()?;
    let by_version: BTreeSet<(i64, &str)> =
        stores.iter().map(|row| Ok((row.integer(1)?, row.text(0)?))).collect::<Result<_>>()?;
    // A change to another table raises the lake's version too, so the table may have no entry for this very one.
    let columns_at = |version: i64| versions.range(..=version).next_back().map(|(_, begin)| *begin);
    Ok(by_version
        .into_iter()
        .map(|(version, name)| Store { name: name.into(), columns_at: columns_at(version) })
        .collect())
}
