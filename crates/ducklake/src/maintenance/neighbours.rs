//! Other lakes beside this one, which may have been given the same data path.
//!
//! They are looked for in the other schemas of a PostgreSQL database, the other databases of a MySQL server, and the
//! files of the same extension in a SQLite catalog's folder. On a server, only those that this user may read count.

use std::collections::HashMap;
use std::path::Path;

use lakecull_core::{CleanupScope, Doubt, Result};
use lakecull_sql::{Dialect, ErrorClass, SqlError};

use super::folders::FoldersQuery;
use crate::db::Db;
use crate::paths::{absolute_folder, as_folder};
use crate::script::Script;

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

async fn find(db: &Db) -> Result<Vec<String>> {
    let query = &match db.dialect {
        Dialect::Sqlite => {
            let catalog = Dialect::file_of(db.pool.address()).unwrap_or(db.pool.address()).to_owned();
            let files = tokio::task::spawn_blocking(move || files_beside(Path::new(&catalog))).await;
            return Ok(files.ok().flatten().unwrap_or_default());
        }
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

async fn table_folders(db: &Db, neighbour: &str) -> Result<Vec<String>> {
    let (opening, qualifier) = match db.dialect {
        // Left inside a transaction, the connection is closed, and takes the attached file with it.
        Dialect::Sqlite => {
            let attach = format!("ATTACH {} AS neighbour", db.dialect.text(neighbour)?);
            (vec![attach, "BEGIN".to_owned()], "neighbour".to_owned())
        }
        _ => (Vec::new(), db.dialect.name(neighbour)?),
    };
    let (mut script, table) = (Script::default(), |name: &str| format!("{qualifier}.ducklake_{name}"));
    let key = db.dialect.name("key")?;
    let data_path = script.add(format!("SELECT value FROM {} WHERE {key} = 'data_path'", table("metadata")));
    let folders = FoldersQuery::ask(&mut script, table);
    let results = db.within_deadline(script.run(&mut db.pool.session().await?, opening)).await?;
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
