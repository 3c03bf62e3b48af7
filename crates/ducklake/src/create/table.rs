use std::collections::HashSet;

use lakecull_core::partition::{PartitionFunction, PartitionRequest};
use lakecull_core::{ColumnDefault, Error, Field, NewTable, Result, Type};
use uuid::Uuid;

use crate::columns::MAX_NESTING;
use crate::commit::{Batch, Description, claim, finish_if_staged, with_claim};
use crate::db::{Db, Transaction, advance, or_null};
use crate::history::Record;
use crate::type_names::{period_name, transform, type_name};

/// Commits a new table. `false` if it exists.
pub(crate) async fn table(db: &Db, table: &NewTable) -> Result<bool> {
    let tag = Uuid::new_v4();
    let (writer, staged) = with_claim(db, |writer| Box::pin(stage(writer, table, tag))).await?;
    finish_if_staged(db, writer.session, staged, tag).await
}

async fn stage(writer: &mut Transaction<'_>, table: &NewTable, tag: Uuid) -> Result<Option<i64>> {
    let (claim, ..) = claim(writer, None, |_| Ok(())).await?;
    if claim.lake.find(&table.name)?.is_some() {
        return Ok(None);
    }
    claim.lake.refuse_view(writer, &table.name).await?;
    if let Some(reserved) = table.schema.fields.iter().find(|field| claim.lake.settings.format.reserves(&field.name)) {
        return Err(Error::invalid(format!(
            "the column name \"{}\" starts with _ducklake_, which this lake's format reserves; rename the column",
            reserved.name
        )));
    }
    let (db, mut snapshot) = (writer.db, claim.snapshot);
    let begin = snapshot.id;
    snapshot.schema_version = advance(snapshot.schema_version, 1)?;
    let mut new_id = || {
        let next = advance(snapshot.next_catalog_id, 1)?;
        Ok::<_, Error>(std::mem::replace(&mut snapshot.next_catalog_id, next))
    };
    let (mut batch, mut tokens) = (Batch::new(writer), Vec::new());

    let wanted = claim.lake.schema_names(&table.name)?;
    let (schema_id, schema_path) = match (claim.lake.schema(&wanted), wanted.as_slice()) {
        (Some(existing), _) => {
            (existing.id, existing.names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join("."))
        }
        (None, [name]) => {
            let (id, uuid) = (new_id()?, Uuid::now_v7());
            batch.insert("schema", &format!("{id},'{uuid}',{begin},NULL,{}", name_and_path(db, name, uuid)?));
            tokens.push(format!("created_schema:{}", quoted(name)));
            (id, quoted(name))
        }
        // `lake.main.t` is more likely DuckDB's spelling of `main.t` than a wish for two new schemas.
        (None, _) => {
            return Err(Error::not_found(format!(
                "the nested schema of {} does not exist; create it in DuckDB, or leave out the name that DuckDB \
                 attaches the lake as",
                table.name
            )));
        }
    };
    let (id, uuid, name) = (new_id()?, Uuid::now_v7(), table.name.name());
    batch.insert("table", &format!("{id},'{uuid}',{begin},NULL,{schema_id},{}", name_and_path(db, name, uuid)?));
    tokens.push(format!("created_table:{}.{}", schema_path, quoted(name)));

    let mut columns = ColumnWriter { batch: &mut batch, table: id, begin, last_id: 0 };
    let column_ids =
        columns.write(&table.schema.fields.iter().map(|field| (&*field.name, field)).collect::<Vec<_>>(), None, 0)?;
    if !table.partition_by.is_empty() {
        let spec = new_id()?;
        batch.insert("partition_info", &format!("{spec},{id},{begin},NULL"));
        for (index, key) in table.partition_by.iter().enumerate() {
            let source = table.schema.column(&key.column)?;
            let column = table.schema.fields.iter().zip(&column_ids).find(|(field, _)| field.name == source.name);
            let (column, function) = (or_null(column.map(|(_, id)| id)), transform_name(key, &source.ty)?);
            batch.insert("partition_column", &format!("{spec},{id},{index},{column},'{function}'"));
        }
    }
    batch.insert("schema_versions", &format!("{begin},{},{id}", snapshot.schema_version));

    let needs_message = claim.lake.settings.of_lake("require_commit_message") == Some("true");
    let message = needs_message.then_some("Create the table");
    batch.finish(snapshot, Description { tokens, author: None, message, extra_info: Record::tag_only(tag) }).await?;
    Ok(Some(begin))
}

/// The columns for a name, its folder, and that the folder is relative. An unusual name gets its UUID for a folder.
fn name_and_path(db: &Db, name: &str, uuid: Uuid) -> Result<String> {
    let is_plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    Ok(format!("{},'{}/',TRUE", db.dialect.text(name)?, if is_plain { name.to_owned() } else { uuid.to_string() }))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn transform_name(key: &PartitionRequest, source: &Type) -> Result<String> {
    let name = match key.function {
        PartitionFunction::Identity => "identity".to_owned(),
        PartitionFunction::Period(period) => period_name(period).to_owned(),
        PartitionFunction::Bucket(count) => format!("bucket({count})"),
        PartitionFunction::Truncate(_) => {
            return Err(Error::unsupported(
                "DuckLake has no truncate transform; partition by a column, a period or a bucket",
            ));
        }
    };
    transform(&name).result_type(source).map_err(|error| error.context(format!("partition key \"{}\"", key.column)))?;
    Ok(name)
}

/// Numbers a table's fields from 1, depth first.
struct ColumnWriter<'b, 't, 'a> {
    batch: &'b mut Batch<'t, 'a>,
    table: i64,
    begin: i64,
    last_id: i64,
}

impl ColumnWriter<'_, '_, '_> {
    /// Writes sibling fields under these names, and returns their ids.
    fn write(&mut self, fields: &[(&str, &Field)], parent: Option<i64>, depth: usize) -> Result<Vec<i64>> {
        if fields.is_empty() || depth > MAX_NESTING {
            return Err(Error::invalid(format!("a table needs columns, nested at most {MAX_NESTING} levels deep")));
        }
        let (mut names, mut ids) = (HashSet::new(), Vec::new());
        for (name, field) in fields {
            if name.is_empty() || !names.insert(name.to_ascii_lowercase()) {
                return Err(Error::invalid(format!(
                    "the column name \"{name}\" is empty or repeated; DuckLake ignores letter case in names"
                )));
            }
            self.last_id += 1;
            let id = self.last_id;
            let values =
                self.values(id, name, field, parent).map_err(|error| error.context(format!("column \"{name}\"")))?;
            self.batch.insert("column", &values);
            ids.push(id);
            let children: Vec<(&str, &Field)> = match &field.ty {
                Type::List(element) => vec![("element", element)],
                Type::Map { key, value } => vec![("key", key), ("value", value)],
                Type::Struct(children) => children.iter().map(|child| (&*child.name, child)).collect(),
                _ => continue,
            };
            self.write(&children, Some(id), depth + 1)?;
        }
        Ok(ids)
    }

    fn values(&self, id: i64, name: &str, field: &Field, parent: Option<i64>) -> Result<String> {
        let dialect = self.batch.db.dialect;
        let (default, kind) = match &field.write_default {
            _ if field.ty.is_nested() => ("NULL".to_owned(), ""),
            ColumnDefault::Value(value) if value.is_null() => ("NULL".to_owned(), "literal"),
            ColumnDefault::Value(value) => (value.to_text(&field.ty)?, "literal"),
            ColumnDefault::WallClock(text) => (text.clone(), "literal"),
            ColumnDefault::Expression(sql) => (sql.clone(), "expression"),
        };
        Ok(format!(
            "{id},{},NULL,{},{id},{},'{}',NULL,{},{},{},'{kind}','duckdb'",
            self.begin,
            self.table,
            dialect.text(name)?,
            type_name(&field.ty)?,
            dialect.text(&default)?,
            // DuckDB has NOT NULL only on top-level columns.
            field.nullable || parent.is_some(),
            or_null(parent)
        ))
    }
}
