//! The order that `ALTER TABLE … SET SORTED BY` asks of a table's files.

use lakecull_core::partition::Transform;
use lakecull_core::{Error, Result, Schema, SortKey, SortOrder};
use lakecull_sql::Rows;

use crate::db::Db;

pub(crate) fn query(db: &Db, table: i64) -> String {
    format!(
        "SELECT expression, dialect, sort_direction, null_order FROM {} WHERE table_id = {table} AND sort_id IN \
         (SELECT sort_id FROM {} WHERE table_id = {table} AND end_snapshot IS NULL) ORDER BY sort_key_index",
        db.table("sort_expression"),
        db.table("sort_info")
    )
}

/// The newest order, over the newest columns. None if a key is anything but a scalar column that can be read.
pub(crate) fn sort_order(rows: &Rows, schema: &Schema) -> Result<Option<SortOrder>> {
    let mut keys = Vec::new();
    for row in rows.iter() {
        let says = |column, word: &str| Ok::<_, Error>(row.text(column)?.eq_ignore_ascii_case(word));
        // DuckDB, too, passes over the keys of other engines.
        if !says(1, "duckdb")? {
            continue;
        }
        let name = column_name(row.text(0)?);
        let column =
            schema.fields.iter().find(|field| name.as_ref().is_some_and(|name| field.name.eq_ignore_ascii_case(name)));
        let Some(column) = column.filter(|column| !column.ty.is_nested() && !column.ty.has_opaque()) else {
            return Ok(None);
        };
        let (descending, nulls_first) = (says(2, "DESC")?, says(3, "NULLS_FIRST")?);
        keys.push(SortKey { source: column.id, transform: Transform::Identity, descending, nulls_first });
    }
    Ok(Some(SortOrder { id: None, keys }))
}

/// The name in an expression that is one identifier, quoted or not.
fn column_name(expression: &str) -> Option<String> {
    match expression.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => (!quoted.replace("\"\"", "").contains('"')).then(|| quoted.replace("\"\"", "\"")),
        None => {
            expression.chars().all(|letter| letter.is_alphanumeric() || letter == '_').then(|| expression.to_owned())
        }
    }
}
