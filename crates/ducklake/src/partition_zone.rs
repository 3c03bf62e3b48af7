//! Whether a table's calendar partitions were worked out in a given time zone.
//!
//! DuckDB takes the year, month, day or hour of an instant in its session's zone, and does not record the zone. But a
//! file's earliest and latest instant lie in its partition, so they contradict a zone that puts them elsewhere.

use std::collections::HashMap;

use lakecull_core::partition::Transform;
use lakecull_core::value::to_array;
use lakecull_core::{Error, Field, Result, TableState, Type, Value, Zone};
use lakecull_sql::Rows;

use crate::db::Transaction;
use crate::ids::Ids;
use crate::load::bounds::BoundReader;
use crate::load::{Definition, definition_of};
use crate::script::Script;
use crate::type_names::period_name;

/// The TIMESTAMPTZ columns that the current spec partitions by a calendar field.
pub(crate) fn columns_of_instants(table: &TableState) -> Vec<&Field> {
    let keys = table.layout.partitioning.fields.iter().filter(|key| matches!(key.transform, Transform::Calendar(_)));
    let mut columns: Vec<&Field> = keys.filter_map(|key| table.schema.field(key.source).ok()).collect();
    columns.retain(|column| matches!(column.ty, Type::TimestampTz(_)));
    columns.sort_by_key(|column| column.id);
    columns.dedup();
    columns
}

/// Fails if a live file, under whichever spec it was written, contradicts this zone.
pub(crate) async fn confirm(reader: &mut Transaction<'_>, table: &TableState, zone: Zone) -> Result<()> {
    let (db, definition, columns) = (reader.db, definition_of(table)?, columns_of_instants(table));
    let wanted = columns.iter().map(|column| column.id.0.into()).collect::<Ids>().covering("column_id");
    let mut script = Script::default();
    let mut select = |columns: &str, from: &str, condition: &str| {
        let from = format!("{} WHERE table_id = {} AND {condition}", db.table(from), definition.table.id);
        script.add_bulk(db.dialect, columns, &from)
    };
    // The bounds of an imported file's timestamps are not reliable.
    let files = select("data_file_id, partition_id, path", "data_file", "end_snapshot IS NULL AND mapping_id IS NULL");
    let bounds = select("data_file_id, column_id, min_value, max_value", "file_column_stats", &wanted);
    let values = select(
        "data_file_id, partition_key_index, partition_value",
        "file_partition_value",
        "partition_value IS NOT NULL",
    );
    let results = reader.run_last(script).await?;

    let mut partitions = HashMap::new();
    for row in results[values].iter() {
        partitions.insert((row.integer(0)?, row.integer(1)?), row.text(2)?);
    }
    for column in columns {
        let instants = instants_by_file(&results[bounds], definition, column)?;
        for file in results[files].iter() {
            let id = file.integer(0)?;
            let spec = file.optional_integer(1)?.and_then(|spec| definition.specs.get(&spec));
            let (Some(spec), Some(instants)) = (spec, instants.get(&id)) else { continue };
            for (index, key) in spec.iter().filter(|(_, key)| key.source == column.id) {
                let recorded = partitions.get(&(id, *index)).and_then(|text| text.parse().ok());
                let (Transform::Calendar(period), Some(recorded)) = (&key.transform, recorded) else { continue };
                let fields = key.transform.apply(&to_array(instants, &column.ty)?, &column.ty, zone)?;
                for (row, instant) in instants.iter().enumerate() {
                    if matches!(Value::from_array(&fields, row)?, Value::Integer(field) if field != recorded) {
                        return Err(Error::invalid(format!(
                            "the partitions of {} were not worked out in the time zone {zone}: {} has {}({}) = \
                             {recorded} and holds {}; give the zone that they were written in with \
                             `Change::time_zone`, or if there were several, name the rows with `Replace::Where`",
                            table.name,
                            file.text(2)?,
                            period_name(*period),
                            column.name,
                            instant.to_text(&column.ty)?
                        )));
                    }
                }
            }
        }
    }
    Ok(())
}

/// Each file's least and greatest value in this column, as far as they are known.
fn instants_by_file(bounds: &Rows, definition: &Definition, column: &Field) -> Result<HashMap<i64, Vec<Value>>> {
    let reader = BoundReader::new(column.ty.clone(), definition.columns.types_of(column.id));
    let mut instants = HashMap::new();
    for row in bounds.iter() {
        if row.integer(1)? == i64::from(column.id.0) {
            let (min, max) = reader.read(row.optional_text(2)?, row.optional_text(3)?, false);
            instants.insert(row.integer(0)?, min.into_iter().chain(max).collect());
        }
    }
    Ok(instants)
}
