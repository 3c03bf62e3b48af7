use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use deadpool::managed::{self, Metrics, Object, PoolError, RecycleError, RecycleResult};
use lakecull_core::{Error, Result};

use crate::{Connection, Connector, Dialect, ErrorClass, IfMissing, RowSink, Rows, SqlError};

const MAX_CONNECTIONS: usize = 16;
/// A connection that has been idle for longer is pinged before it is handed out.
const TRUSTED_FOR: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// Connections to one database, opened as they are needed. Cloning is cheap.
#[derive(Clone)]
pub struct Pool(managed::Pool<Manager>);

impl Pool {
    /// An empty pool.
    pub fn new(connector: Arc<dyn Connector>, if_missing: IfMissing) -> Result<Self> {
        let pool = managed::Pool::builder(Manager { connector, if_missing }).max_size(MAX_CONNECTIONS).build();
        pool.map(Self).map_err(|error| Error::unavailable(format!("cannot set up a connection pool: {error}")))
    }

    /// The kind of database.
    pub fn dialect(&self) -> Dialect {
        self.0.manager().connector.dialect()
    }

    /// See [`Connector::address`].
    pub fn address(&self) -> &str {
        self.0.manager().connector.address()
    }

    /// The files that a SQLite database has or may have, and none for another kind.
    ///
    /// Only SQLite may open them: closing one drops the locks that this process holds on it.
    pub fn sqlite_files(&self) -> Vec<String> {
        if self.dialect() != Dialect::Sqlite {
            return Vec::new();
        }
        let path = Dialect::file_of(self.address()).unwrap_or(self.address());
        // On Unix, SQLite keeps its journal beside the target of a link.
        let path = if cfg!(unix) { std::fs::canonicalize(path) } else { std::path::absolute(path) };
        let Ok(path) = path else { return Vec::new() };
        ["", "-journal", "-wal", "-shm"].iter().map(|ending| format!("{}{ending}", path.display())).collect()
    }

    /// A connection with no transaction open.
    pub async fn session(&self) -> Result<Session, SqlError> {
        match self.0.get().await {
            Ok(pooled) => Ok(Session { pooled: Some(pooled), in_transaction: false }),
            Err(PoolError::Backend(error)) => Err(error),
            Err(error) => Err(SqlError::new(ErrorClass::Lost, error.to_string())),
        }
    }

    /// Closes the connections that are not in use, since what broke one has probably broken them all.
    pub fn discard_idle(&self) {
        self.0.retain(|_, _| false);
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.address()).finish()
    }
}

struct Manager {
    connector: Arc<dyn Connector>,
    if_missing: IfMissing,
}

struct Pooled {
    connection: Box<dyn Connection>,
    /// When its last script ended; none while one is under way, or once the connection has failed.
    idle_since: Option<Instant>,
}

impl managed::Manager for Manager {
    type Type = Pooled;
    type Error = SqlError;

    async fn create(&self) -> Result<Pooled, SqlError> {
        Ok(Pooled { connection: self.connector.connect(self.if_missing).await?, idle_since: Some(Instant::now()) })
    }

    async fn recycle(&self, pooled: &mut Pooled, _: &Metrics) -> RecycleResult<SqlError> {
        if pooled.idle_since.is_some_and(|since| since.elapsed() < TRUSTED_FOR) {
            return Ok(());
        }
        let ping = ["SELECT 1".to_owned()];
        match tokio::time::timeout(PING_TIMEOUT, pooled.connection.run(&ping, &mut |_, _| ())).await {
            Ok(answer) => answer.map(drop).map_err(RecycleError::Backend),
            Err(_) => Err(RecycleError::message("no answer")),
        }
    }
}

/// A connection on loan from a [`Pool`].
///
/// It notices the statements that start with `BEGIN` or `START TRANSACTION`, and those that are exactly `COMMIT` or
/// `ROLLBACK`. If it is dropped inside a transaction or in the middle of a script, its connection is closed rather
/// than returned, so that no lock outlives it.
pub struct Session {
    pooled: Option<Object<Manager>>,
    in_transaction: bool,
}

impl Session {
    /// Runs a script in one round trip, and returns what each statement gave.
    pub async fn run(&mut self, script: &[String]) -> Result<Vec<Rows>, SqlError> {
        let mut results = vec![Rows::default(); script.len()];
        let affected = self
            .stream(script, &mut |statement, cells| {
                if let Some(rows) = results.get_mut(statement) {
                    rows.push(cells);
                }
            })
            .await?;
        results.iter_mut().zip(affected).for_each(|(rows, affected)| rows.affected = affected);
        Ok(results)
    }

    /// Runs one statement.
    pub async fn query(&mut self, statement: impl Into<String>) -> Result<Rows, SqlError> {
        Ok(self.run(&[statement.into()]).await?.pop().unwrap_or_default())
    }

    /// Like [`run`](Self::run), but hands each row over as it arrives. See [`Connection::run`].
    pub async fn stream(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        if script.is_empty() {
            return Ok(Vec::new());
        }
        let Some(pooled) = self.pooled.as_mut().filter(|pooled| pooled.idle_since.is_some()) else {
            return Err(SqlError::new(ErrorClass::Lost, "the connection to the catalog was interrupted"));
        };
        let begins = |statement: &String| statement.starts_with("BEGIN") || statement.starts_with("START TRANSACTION");
        let ends = |statement: &String| statement == "COMMIT" || statement == "ROLLBACK";
        self.in_transaction |= script.iter().any(begins);
        pooled.idle_since = None;
        let outcome = pooled.connection.run(script, sink).await;
        if !matches!(&outcome, Err(error) if error.class() == ErrorClass::Lost) {
            pooled.idle_since = Some(Instant::now());
        }
        let affected = outcome?;
        if affected.len() != script.len() {
            pooled.idle_since = None;
            return Err(SqlError::new(ErrorClass::Lost, "the catalog's answer was cut short"));
        }
        if script.iter().rev().take_while(|statement| !begins(statement)).any(ends) {
            self.in_transaction = false;
        }
        Ok(affected)
    }

    /// Rolls back the open transaction, if any. If that fails, closes the connection, which has the same effect.
    pub async fn rollback(mut self) {
        if self.in_transaction {
            // SQLite has no ROLLBACK that tolerates a BEGIN that failed; a savepoint opens a transaction if need be.
            let is_sqlite = self.pool().is_some_and(|pool| pool.dialect() == Dialect::Sqlite);
            let script = ["SAVEPOINT undone".to_owned(), "ROLLBACK".to_owned()];
            let _ = tokio::time::timeout(PING_TIMEOUT, self.run(&script[usize::from(!is_sqlite)..])).await;
        }
        if let Some(unfit) = self.take_if_unfit() {
            let _ = tokio::time::timeout(PING_TIMEOUT, unfit.connection.close()).await;
        }
    }

    fn pool(&self) -> Option<Pool> {
        Object::pool(self.pooled.as_ref()?).map(Pool)
    }

    fn take_if_unfit(&mut self) -> Option<Pooled> {
        self.pooled.take_if(|pooled| self.in_transaction || pooled.idle_since.is_none()).map(Object::take)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.take_if_unfit();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("in_transaction", &self.in_transaction).finish_non_exhaustive()
    }
}
