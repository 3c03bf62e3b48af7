//! What a table is, apart from its rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakecull_core::partition::{PartitionField, PartitionSpec, Transform};
use lakecull_core::{Codec, DeleteEncoding, Error, Layout, Lineage, ParquetFlavor, Result, Schema, SortOrder};
use lakecull_sql::Rows;

use crate::columns::{Columns, field_id};
use crate::db::Db;
use crate::format::Format;
use crate::lake::{Lake, TableEntry};
use crate::script::{Results, Script, Slot};
use crate::type_names::{period_name, transform};

/// DuckDB's defaults.
const TARGET_FILE_SIZE: u64 = 1 << 29;
const ROW_GROUP_ROWS: usize = 122_880;

/// A table's columns, layout and side tables at one snapshot.
#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) table: TableEntry,
    pub(crate) format: Format,
    /// The snapshot that is being read, unless that is the newest.
    pub(crate) past: Option<i64>,
    /// Whether files and inlined rows are loaded whatever their lifetime, as for an erasure.
    pub(crate) holds_dead_rows: bool,
    pub(crate) columns: Columns,
    pub(crate) schema: Arc<Schema>,
    pub(crate) layout: Layout,
    /// The keys of every partition spec that the table has had, each under its index.
    pub(crate) specs: BTreeMap<i64, BTreeMap<i64, PartitionField>>,
    pub(crate) inlined_tables: Vec<InlinedTable>,
    pub(crate) has_inlined_deletes: bool,
}

impl Definition {
    /// The condition for the files or inlined rows to load, given that for the live ones.
    pub(super) fn wanted(&self, live: String) -> String {
        if self.holds_dead_rows { "1 = 1".to_owned() } else { live }
    }
}

/// A catalog table of inlined rows.
#[derive(Debug)]
pub(crate) struct InlinedTable {
    pub(crate) name: Arc<str>,
    /// A snapshot at which the table had the columns that this one has, if the catalog credibly says so.
    pub(crate) columns_at: Option<i64>,
}

/// The name of a table's inlined deletes, less the common prefix. It is created on first use and listed nowhere.
pub(crate) fn inlined_delete_table(table: i64) -> String {
    format!("inlined_delete_{}", table.unsigned_abs())
}

/// The queries that a [`Definition`] is read from.
pub(crate) struct DefinitionQuery {
    columns: Slot,
    specs: Slot,
    keys: Slot,
    inlined_tables: Slot,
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
            inlined_tables: select("table_name, schema_version", "inlined_data_tables"),
            versions: select("schema_version, begin_snapshot", "schema_versions"),
            columns: script.add(Columns::query(db, table)),
            inlined_deletes: script.add(db.probe(&inlined_delete_table(table))?),
        })
    }

    pub(crate) fn read(self, lake: &Lake, table: &TableEntry, results: &Results) -> Result<Definition> {
        let columns = Columns::new(&results[self.columns])?;
        let schema = columns.schema(lake.past)?;
        if schema.fields.is_empty() {
            return Err(Error::corrupt(format!("the catalog lists no column for {}", table.name)));
        }
        let specs = specs(&results[self.keys], &schema)?;
        let mut partitioning = PartitionSpec::default();
        for row in results[self.specs].iter() {
            let (id, begin, end) = (row.integer(0)?, row.integer(1)?, row.optional_integer(2)?);
            if lake.past.map_or(end.is_none(), |at| begin <= at && end.is_none_or(|end| end > at)) {
                let fields = specs.get(&id).into_iter().flat_map(BTreeMap::values).cloned().collect();
                partitioning = PartitionSpec { id: Some(id), fields };
            }
        }
        let setting = |key| lake.settings.of_table(key, table.schema_id, table.id);
        let is_encrypted = lake.settings.of_lake("encrypted") == Some("true");
        let layout = Layout {
            folder: table.folder.clone(),
            file_prefix: "ducklake-".to_owned(),
            file_mark: table.file_mark,
            partitioning,
            sort_order: SortOrder::default(),
            // A folder's name would give away the values that encryption hides.
            partition_folders: setting("hive_file_pattern").map_or(!is_encrypted, |pattern| pattern != "false"),
            target_file_size: positive(setting("target_file_size")).unwrap_or(TARGET_FILE_SIZE),
            row_group_rows: positive(setting("parquet_row_group_size")).unwrap_or(ROW_GROUP_ROWS),
            codec: setting("parquet_compression").and_then(Codec::from_name).unwrap_or(Codec::Snappy),
            flavor: ParquetFlavor::DuckDb,
            is_encrypted,
            deletes: DeleteEncoding::DatedPositions,
            modes: None,
            lineage: Lineage::KeepsIds,
            landmarks: Vec::new(),
        };
        Ok(Definition {
            table: table.clone(),
            format: lake.settings.format,
            past: lake.past,
            holds_dead_rows: false,
            columns,
            schema: Arc::new(schema),
            layout,
            specs,
            inlined_tables: inlined_tables(&results[self.inlined_tables], &results[self.versions])?,
            has_inlined_deletes: !results[self.inlined_deletes].is_empty(),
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
            key.name = folder_key(&key.transform, column, &taken);
            taken.push(key.name.clone());
        }
    }
    Ok(specs)
}

/// DuckDB's name for a key in `key=value/` folders. It must differ from the earlier keys' names, in any letter case.
fn folder_key(transform: &Transform, column: &str, taken: &[String]) -> String {
    let short = match transform {
        Transform::Calendar(period) => period_name(*period).to_owned(),
        Transform::Epoch(period) => format!("epoch_{}", period_name(*period)),
        Transform::Bucket(_) => "bucket".to_owned(),
        _ => column.to_owned(),
    };
    let (mut name, mut tries) = (short.clone(), 0);
    while taken.iter().any(|other| other.eq_ignore_ascii_case(&name)) {
        tries += 1;
        name = if tries == 1 { format!("{short}_{column}") } else { format!("{short}_{column}_{tries}") };
    }
    name
}

fn inlined_tables(tables: &Rows, versions: &Rows) -> Result<Vec<InlinedTable>> {
    let versions: BTreeMap<i64, i64> =
        versions.iter().map(|row| Ok((row.integer(0)?, row.integer(1)?))).collect::<Result<_>>()?;
    let by_version: BTreeSet<(i64, &str)> =
        tables.iter().map(|row| Ok((row.integer(1)?, row.text(0)?))).collect::<Result<_>>()?;
    let columns_at = |version: i64| {
        // A change to another table raises the lake's version too, so the table may have no entry for this very one.
        let mut begins = versions.range(..=version).rev().map(|(_, begin)| *begin);
        let begin = begins.next()?;
        // When DuckDB 1.5.0 migrated a lake, it dated every version of a table to the table's creation.
        begins.next().is_none_or(|earlier| earlier < begin).then_some(begin)
    };
    let table = |(version, name): (i64, &str)| InlinedTable { name: name.into(), columns_at: columns_at(version) };
    Ok(by_version.into_iter().map(table).collect())
}
