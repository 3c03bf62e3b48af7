use lakecull_core::{Error, ErrorKind, Result};
use lakecull_sql::{Dialect, ErrorClass, SqlError};
use uuid::Uuid;

use super::tables;
use crate::db::Db;
use crate::lake::{DEFAULT_SCHEMA, FORMAT_VERSION, as_folder};
use crate::patience::Patience;
use crate::script::Script;
use crate::settings::Settings;

/// Makes sure that the database holds a lake. Several processes may do so at once.
pub(crate) async fn lake(db: &Db) -> Result<()> {
    let mut patience = Patience::new(db);
    loop {
        match db.read(|reader| Box::pin(Settings::read(reader))).await {
            Ok(settings) => return check_data_path(db, &settings),
            // An error from the database itself, such as a missing database, is not cured by creating tables.
            Err(error) if error.kind() == ErrorKind::NotFound && SqlError::class_of(&error).is_none() => {}
            Err(error) => return Err(error),
        }
        match initialise(db, &patience).await {
            Ok(()) => return Ok(()),
            Err(error) if SqlError::class_of(&error) == Some(ErrorClass::Missing) => return Err(error),
            Err(error) => patience.after(error).await?,
        }
    }
}

fn check_data_path(db: &Db, settings: &Settings) -> Result<()> {
    match settings.of_lake("data_path").map(as_folder) {
        Some(recorded) if recorded != settings.data_path => Err(Error::invalid(format!(
            "{} already holds a lake, with its data in {recorded} and not in {}; leave out the data path",
            db.pool.address(),
            settings.data_path
        ))),
        _ => Ok(()),
    }
}

/// Of two processes that get here, the second fails on the key of snapshot 0.
async fn initialise(db: &Db, patience: &Patience<'_>) -> Result<()> {
    let data_path = db.dialect.text(&data_path(db)?)?;
    let mut session = db.pool.session().await?;
    let mut script = Script::default();
    if let (Dialect::Postgres, Some(schema)) = (db.dialect, &db.options.metadata_schema) {
        // Even with IF NOT EXISTS, creating a schema takes a privilege that using one does not.
        let exists = format!("SELECT 1 FROM pg_namespace WHERE nspname = {}", db.dialect.text(schema)?);
        if session.query(exists).await?.is_empty() {
            script.add(format!("CREATE SCHEMA IF NOT EXISTS {}", db.dialect.name(schema)?));
        }
    }
    if db.dialect == Dialect::MySql {
        // Each of these commits by itself there. Until the rows below are in, the tables count as no lake.
        session.run(&tables::statements(db)?).await?;
    } else {
        script.extend(tables::statements(db)?);
    }
    let mut insert =
        |table: &str, values: String| script.add(format!("INSERT INTO {} VALUES {values}", db.table(table)));
    insert("snapshot", format!("(0, {}, 0, 1, 0)", db.now()));
    insert("snapshot_changes", format!("(0, 'created_schema:\"{DEFAULT_SCHEMA}\"', NULL, NULL, NULL)"));
    insert("schema", format!("(0, '{}', 0, NULL, '{DEFAULT_SCHEMA}', '{DEFAULT_SCHEMA}/', TRUE)", Uuid::new_v4()));
    let settings = [
        ("version", format!("'{FORMAT_VERSION}'")),
        ("created_by", format!("'lakecull {}'", env!("CARGO_PKG_VERSION"))),
        ("data_path", data_path),
        ("encrypted", "'false'".to_owned()),
    ];
    insert("metadata", settings.map(|(key, value)| format!("('{key}', {value}, NULL, NULL)")).join(", "));
    script.add("COMMIT");

    let mut writer = db.writer(session, patience.time_left())?;
    let outcome = writer.run(script).await;
    writer.session.rollback().await;
    outcome.map(drop)
}

/// The default is absolute, because a relative data path is resolved against each program's working directory.
fn data_path(db: &Db) -> Result<String> {
    let beside_catalog = || {
        let file = std::path::absolute(Dialect::file_of(db.pool.address())?).ok()?;
        Some(format!("{}.files/", file.to_str()?))
    };
    db.options.data_path.clone().or_else(beside_catalog).ok_or_else(|| {
        Error::invalid(format!("a new lake on {} needs a folder or URL for its files (--data-path)", db.dialect))
    })
}
