//! A database that exists for one check.

use std::sync::Arc;
use std::time::Duration;

use lakecull_core::Result;
use lakecull_sql::{Connector, Dialect, ErrorClass, IfMissing, Pool, Rows, Session};
use tempfile::TempDir;
use url::Url;

use crate::seams::Probe;

/// An empty database for one check. It is created when the check starts and removed when it ends, passed or not.
#[derive(Debug)]
pub struct Database {
    connector: Arc<dyn Connector>,
    /// The suite's own connections, which no check interferes with.
    pool: Pool,
    home: Home,
}

#[derive(Debug)]
enum Home {
    Callers,
    Folder(#[expect(dead_code, reason = "dropping it removes the folder")] TempDir),
    Server { admin: Pool, name: String },
}

impl Database {
    /// An empty database that the caller has made, and will remove.
    pub fn new(connector: Arc<dyn Connector>) -> Self {
        Self { pool: Pool::new(Arc::clone(&connector), IfMissing::Create).unwrap(), connector, home: Home::Callers }
    }

    /// A SQLite file in a temporary folder.
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = format!("sqlite:{}", folder.path().join("catalog.sqlite").display());
        Self { home: Home::Folder(folder), ..Self::new(lakecull_catalog_sqlite::connector(&address).unwrap()) }
    }

    /// A DuckDB file in a temporary folder. It needs the `duckdb` program.
    pub fn duckdb() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = folder.path().join("catalog.ducklake").display().to_string();
        Self { home: Home::Folder(folder), ..Self::new(lakecull_catalog_duckdb::connector(&address).unwrap()) }
    }

    /// A database on the server at `LAKECULL_POSTGRES_URL`. Panics if that is not set.
    pub fn postgres() -> Self {
        Self::on_server("LAKECULL_POSTGRES_URL", lakecull_catalog_postgres::connector)
    }

    /// A database on the server at `LAKECULL_MYSQL_URL`. Panics if that is not set.
    pub fn mysql() -> Self {
        Self::on_server("LAKECULL_MYSQL_URL", lakecull_catalog_mysql::connector)
    }

    fn on_server(variable: &str, connector: fn(&str) -> Result<Arc<dyn Connector>>) -> Self {
        let Some(mut url) = std::env::var(variable).ok().and_then(|url| Url::parse(&url).ok()) else {
            panic!("set {variable} to the URL of a server that may create databases, or run `cargo xtask conformance`")
        };
        let admin = Pool::new(connector(url.as_str()).unwrap(), IfMissing::Fail).unwrap();
        let name = format!("conformance_{}", uuid::Uuid::new_v4().simple());
        url.set_path(&name);
        Self { home: Home::Server { admin, name }, ..Self::new(connector(url.as_str()).unwrap()) }
    }

    pub(crate) async fn create(&self) {
        if let Home::Server { admin, name } = &self.home {
            admin.session().await.unwrap().query(format!("CREATE DATABASE {name}")).await.unwrap();
        }
    }

    pub(crate) async fn remove(&self) {
        self.pool.discard_idle();
        if let Home::Server { admin, name } = &self.home {
            admin.discard_idle();
            let force = if self.dialect() == Dialect::Postgres { " WITH (FORCE)" } else { "" };
            admin.session().await.unwrap().query(format!("DROP DATABASE {name}{force}")).await.unwrap();
        }
    }

    pub(crate) fn connector(&self) -> Arc<dyn Connector> {
        Arc::clone(&self.connector)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.pool.dialect()
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.dialect(), Dialect::Sqlite | Dialect::DuckDb)
    }

    pub(crate) async fn query(&self, statement: impl Into<String>) -> Rows {
        patiently(&mut self.pool.session().await.unwrap(), &[statement.into()]).await.remove(0)
    }

    /// Runs the statements in a transaction that stays open.
    pub(crate) async fn begin(&self, statements: Vec<String>) -> Transaction {
        let mut session = self.pool.session().await.unwrap();
        let begin = if self.dialect() == Dialect::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" };
        for statement in std::iter::once(begin.to_owned()).chain(statements) {
            patiently(&mut session, &[statement]).await;
        }
        Transaction(session)
    }

    /// Returns once this client is waiting for a lock that somebody holds.
    pub(crate) async fn until_blocked(&self, client: &Probe) {
        let waiters = match self.dialect() {
            Dialect::Sqlite | Dialect::DuckDb => None,
            Dialect::Postgres => {
                Some("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
            }
            Dialect::MySql => Some(
                "SELECT 1 FROM information_schema.processlist WHERE db = database() AND id <> connection_id() \
                 AND time > 0 AND (info LIKE 'INSERT%' OR info LIKE '%FOR UPDATE%')",
            ),
        };
        loop {
            let is_blocked = match waiters {
                Some(query) => !self.query(query).await.is_empty(),
                // A file keeps no queue.
                None => client.was_turned_away(),
            };
            if is_blocked {
                return;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Every row of every table, as text.
    pub(crate) async fn dump(&self) -> Vec<String> {
        let (mut lines, tables) = (Vec::new(), self.tables().await);
        let select = |table: &String| format!("SELECT * FROM {}", self.dialect().name(table).unwrap());
        let script: Vec<String> = tables.iter().map(select).collect();
        for (table, rows) in tables.into_iter().zip(patiently(&mut self.pool.session().await.unwrap(), &script).await) {
            let cells = |row: lakecull_sql::Row<'_>| {
                (0..20).map(|column| format!("{:?}", row.cell(column))).collect::<String>()
            };
            lines.extend(rows.iter().map(|row| format!("{table}: {}", cells(row))));
            lines.push(table);
        }
        lines.sort();
        lines
    }

    pub(crate) async fn tables(&self) -> Vec<String> {
        let query = match self.dialect() {
            Dialect::Sqlite => "SELECT name FROM sqlite_master WHERE type = 'table'",
            Dialect::Postgres => "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
            Dialect::MySql => "SHOW TABLES",
            Dialect::DuckDb => "SELECT table_name FROM duckdb_tables()",
        };
        self.query(query).await.iter().map(|row| row.text(0).unwrap().to_owned()).collect()
    }
}

/// An open transaction of the suite's own.
pub(crate) struct Transaction(Session);

impl Transaction {
    pub(crate) async fn commit(mut self) {
        patiently(&mut self.0, &["COMMIT".to_owned()]).await;
    }
}

/// A file does not wait for its lock by itself. One that is never released runs into the check's time limit.
async fn patiently(session: &mut Session, script: &[String]) -> Vec<Rows> {
    loop {
        match session.run(script).await {
            Ok(rows) => return rows,
            Err(error) if error.class() == ErrorClass::Busy => tokio::time::sleep(Duration::from_millis(2)).await,
            Err(error) => panic!("{error}, in {script:?}"),
        }
    }
}
