//! Other lakes beside this one, which may have been given the same data path.
//!
//! They are looked for in the other schemas of a PostgreSQL or DuckDB database, the other databases of a MySQL server,
//! and the files of the same extension in a catalog file's folder. On a server, only those that this user may read count.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use lakecull_core::{CleanupScope, Doubt, Result};
use lakecull_sql::{Dialect, ErrorClass, SqlError};

use super::folders::FoldersQuery;
use crate::db::Db;
use crate::paths::{absolute_folder, as_folder};
use crate::script::Script;

enum Neighbour {
    File(String),
    Schema(String),
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::File(name) | Self::Schema(name)) = self;
        f.write_str(name)
    }
}

/// The folders of the scope that hold a neighbour's table too.
pub(super) async fn sharing(db: &Db, scope: &CleanupScope) -> Result<Vec<Doubt>> {
    let ours: HashMap<String, &String> =
        scope.folders.iter().map(|folder| (comparable(&folder.location), &folder.location)).collect();
    let mut doubts = Vec::new();
    for neighbour in find(db).await? {
        let (shared, reason): (Vec<_>, _) = match table_folders(db, &neighbour).await {
            Ok(theirs) => (
                theirs.iter().filter_map(|folder| ours.get(&comparable(folder))).collect(),
                format!("the lake in {neighbour} has a table in the same folder"),
            ),
            Err(error) if matches!(SqlError::class_of(&error), Some(ErrorClass::Missing | ErrorClass::Foreign)) => {
                continue;
            }
            Err(error) => (
                ours.values().collect(),
                format!("{neighbour} may be a lake with the same data path, and could not be read ({error})"),
            ),
        };
        doubts.extend(shared.into_iter().map(|folder| Doubt::new((*folder).clone(), &reason)));
    }
    Ok(doubts)
}

async fn find(db: &Db) -> Result<Vec<Neighbour>> {
    let mut found = Vec::new();
    if let Some(catalog) = db.file().map(str::to_owned) {
        let files = tokio::task::spawn_blocking(move || files_beside(Path::new(&catalog))).await;
        found.extend(files.ok().flatten().into_iter().flatten().map(Neighbour::File));
    }
    found.extend(other_schemas(db).await?.into_iter().map(Neighbour::Schema));
    Ok(found)
}

async fn other_schemas(db: &Db) -> Result<Vec<String>> {
    let query = &match db.dialect {
        Dialect::Sqlite => return Ok(Vec::new()),
        Dialect::DuckDb => format!(
            "SELECT schema_name FROM duckdb_tables() WHERE table_name = 'ducklake_table' AND NOT {}",
            db.in_duckdb_schema()?
        ),
        Dialect::Postgres => format!(
            "SELECT n.nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
             WHERE c.relname = 'ducklake_table' AND c.oid <> to_regclass({}) \
             AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')",
            db.dialect.text(&db.table("table"))?
        ),
        Dialect::MySql => format!(
            "SELECT table_schema FROM information_schema.tables \
             WHERE table_name = 'ducklake_table' AND table_schema <> COALESCE({}, DATABASE())",
            db.dialect.text_or_null(db.options.metadata_schema.as_deref())?
        ),
    };
    db.read(|reader| {
        Box::pin(async move {
            let (results, slot) = reader.ask(query.clone()).await?;
            results[slot].iter().map(|row| Ok(row.text(0)?.to_owned())).collect()
        })
    })
    .await
}

fn files_beside(catalog: &Path) -> Option<Vec<String>> {
    let catalog = catalog.canonicalize().ok()?;
    let paths = catalog.parent()?.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    let alike =
        paths.filter(|path| path.extension() == catalog.extension()).filter_map(|path| path.canonicalize().ok());
    Some(
        alike
            .filter(|path| *path != catalog && path.is_file())
            .filter_map(|path| path.to_str().map(Into::into))
            .collect(),
    )
}

async fn table_folders(db: &Db, neighbour: &Neighbour) -> Result<Vec<String>> {
    let qualifier = match neighbour {
        Neighbour::File(_) => "neighbour".to_owned(),
        Neighbour::Schema(schema) => db.dialect.name(schema)?,
    };
    let (key, table) = (db.dialect.name("key")?, |name: &str| format!("{qualifier}.ducklake_{name}"));
    let ask = |script: &mut Script| {
        let data_path = script.add(format!("SELECT value FROM {} WHERE {key} = 'data_path'", table("metadata")));
        (data_path, FoldersQuery::ask(script, table))
    };
    let attach = match neighbour {
        Neighbour::File(path) => Some(format!("ATTACH {} AS neighbour", db.dialect.text(path)?)),
        Neighbour::Schema(_) => None,
    };
    let ((data_path, folders), results) = if db.dialect == Dialect::DuckDb {
        // The lake's own file may be busy, which `read` waits for. Its rollback detaches the neighbour.
        let (attach, ask) = (&attach, &ask);
        db.read(|reader| {
            Box::pin(async move {
                let mut script = Script::default();
                script.extend(attach.iter().map(|attach| format!("{attach} (TYPE duckdb, READ_ONLY)")));
                Ok((ask(&mut script), reader.run(script).await?))
            })
        })
        .await?
    } else {
        // Left inside a transaction, a SQLite connection is closed, and takes the attached file with it.
        let opening = attach.map_or_else(Vec::new, |attach| vec![attach, "BEGIN".to_owned()]);
        let mut script = Script::default();
        (ask(&mut script), db.within_deadline(script.run(&mut db.pool.session().await?, opening)).await?)
    };
    let Some(data_path) = results[data_path].first() else { return Ok(Vec::new()) };
    let tables = folders.read(&as_folder(data_path.text(0)?), &results)?.tables;
    Ok(tables.into_values().map(|folder| folder.location).collect())
}

/// Enough to match the usual ways of writing one data path twice. A false match only keeps files.
fn comparable(folder: &str) -> String {
    let folder = absolute_folder(folder).unwrap_or_else(|_| folder.to_owned());
    let path = match folder.split_once("://") {
        Some((scheme, object)) if scheme != "file" => return object.to_owned(),
        Some((_, path)) => Path::new(path),
        None => Path::new(&folder),
    };
    path.canonicalize().as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
