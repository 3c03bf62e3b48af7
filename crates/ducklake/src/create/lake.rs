use lakecull_core::{Error, ErrorKind, Result};
use lakecull_sql::{Dialect, ErrorClass, SqlError};
use uuid::Uuid;

use crate::backoff::Backoff;
use crate::catalog_tables::{create_statements, insert_into};
use crate::db::Db;
use crate::format::VERSION_OF_NEW_LAKES;
use crate::lake::DEFAULT_SCHEMA;
use crate::paths::absolute_folder;
use crate::script::Script;
use crate::settings::Settings;

/// Makes sure that the database holds a lake. Several processes may do so at once.
pub(crate) async fn lake(db: &Db, data_path: Option<&str>) -> Result<()> {
    let mut backoff = db.backoff();
    loop {
        match db.read(|reader| Box::pin(Settings::read(reader))).await {
            Ok(settings) => return check_data_path(db, &settings, data_path),
            // An error from the database itself, such as a missing database, is not cured by creating tables.
            Err(error) if error.kind() == ErrorKind::NotFound && SqlError::class_of(&error).is_none() => {}
            Err(error) => return Err(error),
        }
        match initialise(db, &data_path_to_record(db, data_path)?, &backoff).await {
            Ok(()) => return Ok(()),
            Err(error) if SqlError::class_of(&error) == Some(ErrorClass::Missing) => return Err(error),
            Err(error) => backoff.after(error).await?,
        }
    }
}

fn check_data_path(db: &Db, settings: &Settings, wanted: Option<&str>) -> Result<()> {
    let Some(wanted) = wanted.map(absolute_folder).transpose()? else { return Ok(()) };
    if wanted == absolute_folder(&settings.data_path)? {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} already holds a lake, with its data in {} and not in {wanted}; leave out `LakeBuilder::data_path`",
        db.pool.address(),
        settings.data_path
    )))
}

/// Of two processes that get here, the second fails on the key of snapshot 0.
async fn initialise(db: &Db, data_path: &str, backoff: &Backoff<'_>) -> Result<()> {
    let data_path = db.dialect.text(data_path)?;
    let mut session = db.pool.session().await?;
    let mut script = Script::default();
    if let (Dialect::Postgres, Some(schema)) = (db.dialect, &db.options.metadata_schema) {
        // Even with IF NOT EXISTS, creating a schema takes a privilege that using one does not.
        let exists = format!("SELECT 1 FROM pg_namespace WHERE nspname = {}", db.dialect.text(schema)?);
        if session.query(exists).await?.is_empty() {
            script.add(format!("CREATE SCHEMA IF NOT EXISTS {}", db.dialect.name(schema)?));
        }
    }
    if let (Dialect::DuckDb, Some(schema)) = (db.dialect, &db.options.metadata_schema) {
        script.add(format!("CREATE SCHEMA IF NOT EXISTS {}", db.dialect.name(schema)?));
    }
    if db.dialect == Dialect::MySql {
        // MySQL commits each CREATE TABLE by itself. Until the rows below are in, the tables count as no lake.
        session.run(&create_statements(db)?).await?;
    } else {
        script.extend(create_statements(db)?);
    }
    let settings = [
        ("version", format!("'{VERSION_OF_NEW_LAKES}'")),
        ("created_by", format!("'lakecull {}'", env!("CARGO_PKG_VERSION"))),
        ("data_path", data_path),
        ("encrypted", "'false'".to_owned()),
    ];
    for (table, rows) in [
        ("snapshot", format!("(0, {}, 0, 1, 0)", db.now())),
        ("snapshot_changes", format!("(0, 'created_schema:\"{DEFAULT_SCHEMA}\"', NULL, NULL, NULL)")),
        ("schema", format!("(0, '{}', 0, NULL, '{DEFAULT_SCHEMA}', '{DEFAULT_SCHEMA}/', TRUE)", Uuid::new_v4())),
        ("metadata", settings.map(|(key, value)| format!("('{key}', {value}, NULL, NULL)")).join(", ")),
    ] {
        script.add(insert_into(db, table)? + &rows);
    }
    script.add("COMMIT");

    let mut writer = db.writer(session, backoff.time_left())?;
    let outcome = writer.run(script).await;
    writer.session.rollback().await;
    outcome.map(drop)
}

/// Always absolute, because each program would resolve a relative data path against its own working folder.
fn data_path_to_record(db: &Db, given: Option<&str>) -> Result<String> {
    match (given, db.file()) {
        (Some(given), _) => absolute_folder(given),
        (None, Some(catalog)) => absolute_folder(&format!("{catalog}.files")),
        (None, None) => Err(Error::invalid(format!(
            "a new lake on {} needs a folder or URL for its files; give it with `LakeBuilder::data_path`",
            db.dialect
        ))),
    }
}
