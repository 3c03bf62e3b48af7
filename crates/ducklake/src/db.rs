//! The catalog's database: its table names and its transactions.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use lakecull_core::{Error, Result};
use lakecull_sql::{Connector, Dialect, ErrorClass, IfMissing, Pool, Session, SqlError};

use crate::backoff::Backoff;
use crate::format::live_between;
use crate::half_commits::HalfCommits;
use crate::options::Options;
use crate::script::{Results, Script, Slot};

/// The connections to one catalog, and how SQL is written for it.
#[derive(Debug)]
pub(crate) struct Db {
    pub(crate) pool: Pool,
    pub(crate) dialect: Dialect,
    pub(crate) options: Options,
    pub(crate) half_commits: HalfCommits,
    /// The quoted schema and a dot, or nothing.
    qualifier: String,
}

/// What a step inside a transaction returns. It borrows the transaction for `'t`.
pub(crate) type Step<'t, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 't>>;

impl Db {
    pub(crate) fn new(connector: Arc<dyn Connector>, if_missing: IfMissing, mut options: Options) -> Result<Self> {
        let dialect = connector.dialect();
        let qualifier = match (dialect, options.metadata_schema.as_deref()) {
            (Dialect::Sqlite, None | Some("main")) | (Dialect::MySql | Dialect::DuckDb, None) => String::new(),
            (Dialect::Sqlite, Some(_)) => return Err(Error::invalid("a SQLite catalog has no metadata schema")),
            (_, schema) => format!("{}.", dialect.name(schema.unwrap_or("public"))?),
        };
        match &mut options.data_path {
            Some(path) if path.is_empty() => return Err(Error::invalid("the data path is empty")),
            Some(path) if !path.ends_with('/') => path.push('/'),
            _ => {}
        }
        Ok(Self {
            pool: Pool::new(connector, if_missing)?,
            dialect,
            options,
            half_commits: HalfCommits::default(),
            qualifier,
        })
    }

    /// The path of a catalog that is a file.
    pub(crate) fn file(&self) -> Option<&str> {
        let address = self.pool.address();
        matches!(self.dialect, Dialect::Sqlite | Dialect::DuckDb).then(|| Dialect::file_of(address).unwrap_or(address))
    }

    /// One of the format's fixed tables, by its name less the common prefix.
    pub(crate) fn table(&self, name: &str) -> String {
        format!("{}ducklake_{name}", self.qualifier)
    }

    /// A table whose name was read from the catalog.
    pub(crate) fn named_table(&self, name: &str) -> Result<String> {
        Ok(format!("{}{}", self.qualifier, self.dialect.name(name)?))
    }

    /// A query that gives a row if a fixed table exists. Simply trying it would abort a PostgreSQL transaction.
    pub(crate) fn probe(&self, name: &str) -> Result<String> {
        Ok(match self.dialect {
            Dialect::Sqlite => format!("SELECT 1 FROM sqlite_master WHERE name = 'ducklake_{name}'"),
            Dialect::Postgres => {
                format!("SELECT 1 WHERE to_regclass({}) IS NOT NULL", self.dialect.text(&self.table(name))?)
            }
            Dialect::MySql => format!(
                "SELECT 1 FROM information_schema.tables WHERE {} AND table_name = 'ducklake_{name}'",
                self.in_mysql_database()?
            ),
            Dialect::DuckDb => format!(
                "SELECT 1 FROM duckdb_tables() WHERE {} AND table_name = 'ducklake_{name}'",
                self.in_duckdb_schema()?
            ),
        })
    }

    /// A query for the column names of a table whose name was read from the catalog, in their order.
    pub(crate) fn column_names(&self, table: &str) -> Result<String> {
        let name = self.dialect.text(table)?;
        Ok(match self.dialect {
            Dialect::Sqlite => format!("SELECT name FROM pragma_table_info({name}) ORDER BY cid"),
            Dialect::Postgres => format!(
                "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass({}) AND attnum > 0 \
                 AND NOT attisdropped ORDER BY attnum",
                self.dialect.text(&self.named_table(table)?)?
            ),
            Dialect::MySql => format!(
                "SELECT column_name FROM information_schema.columns WHERE {} AND table_name = {name} \
                 ORDER BY ordinal_position",
                self.in_mysql_database()?
            ),
            Dialect::DuckDb => format!("SELECT column_name FROM (DESCRIBE {})", self.named_table(table)?),
        })
    }

    /// The condition on `duckdb_tables()` for the tables of this lake's schema.
    pub(crate) fn in_duckdb_schema(&self) -> Result<String> {
        let schema = self.dialect.text(self.options.metadata_schema.as_deref().unwrap_or("main"))?;
        Ok(format!("lower(schema_name) = lower({schema})"))
    }

    fn in_mysql_database(&self) -> Result<String> {
        let database = self.dialect.text_or_null(self.options.metadata_schema.as_deref())?;
        Ok(format!("table_schema = COALESCE({database}, DATABASE())"))
    }

    /// The present time, as SQL.
    pub(crate) fn now(&self) -> String {
        match self.dialect {
            Dialect::Sqlite | Dialect::DuckDb => Utc::now().format("'%Y-%m-%d %H:%M:%S%.6f+00'").to_string(),
            Dialect::Postgres => "clock_timestamp()".to_owned(),
            Dialect::MySql => "UTC_TIMESTAMP(6)".to_owned(),
        }
    }

    /// Starts the clock on one operation's wait for the catalog.
    pub(crate) fn backoff(&self) -> Backoff<'_> {
        Backoff::new(&self.pool, self.options.lock_wait)
    }

    /// Runs `work` on one unchanging view of the catalog, again from the start if the database was busy.
    pub(crate) async fn read<'a, T>(
        &'a self,
        work: impl for<'t> Fn(&'t mut Transaction<'a>) -> Step<'t, T>,
    ) -> Result<T> {
        let mut backoff = self.backoff();
        loop {
            let mut reader = match self.pool.session().await {
                Ok(session) => Transaction { db: self, session, opening: self.read_opening(), is_read_only: true },
                Err(error) => {
                    backoff.after_connecting(error).await?;
                    continue;
                }
            };
            let outcome = work(&mut reader).await;
            reader.session.rollback().await;
            match outcome {
                Ok(value) => return Ok(value),
                Err(error) => backoff.after(error).await?,
            }
        }
    }

    /// Gives up on a round trip that outlasts any wait for a lock, as one over a silently broken network would.
    pub(crate) async fn within_deadline<T>(&self, round_trip: impl Future<Output = Result<T>>) -> Result<T> {
        let deadline = self.options.lock_wait.saturating_add(LONGEST_SCRIPT);
        tokio::time::timeout(deadline, round_trip).await.unwrap_or_else(|_| {
            Err(SqlError::new(ErrorClass::Lost, format!("the catalog gave no answer within {deadline:.0?}")).into())
        })
    }

    fn read_opening(&self) -> Vec<String> {
        match self.dialect {
            Dialect::Sqlite => vec!["BEGIN".to_owned()],
            Dialect::DuckDb => vec!["BEGIN TRANSACTION READ ONLY".to_owned()],
            Dialect::Postgres => vec![
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".to_owned(),
                postgres_settings(self.options.lock_wait, self.options.claim_limit),
            ],
            Dialect::MySql => vec![
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ".to_owned(),
                "START TRANSACTION READ ONLY".to_owned(),
            ],
        }
    }

    /// A transaction that will write. Once its first script has run, it has its turn among lakecull's writers.
    pub(crate) fn writer(&self, session: Session, wait: Duration) -> Result<Transaction<'_>> {
        let idle = self.options.claim_limit;
        let opening = match self.dialect {
            // DuckDB waits for an exclusive lock when it starts, whereas a reserved one would fail its commit.
            Dialect::Sqlite => vec!["BEGIN EXCLUSIVE".to_owned()],
            // The connection locks the whole file.
            Dialect::DuckDb => vec!["BEGIN".to_owned()],
            // The snapshot's key alone would let all waiters race for the next id. A lock serves them in order.
            Dialect::Postgres => vec![
                "BEGIN ISOLATION LEVEL READ COMMITTED".to_owned(),
                postgres_settings(wait, idle),
                format!(
                    "SELECT pg_advisory_xact_lock({QUEUE_LOCK}, hashtext({}))",
                    self.dialect.text(&self.qualifier)?
                ),
            ],
            Dialect::MySql => vec![
                format!(
                    "SET SESSION innodb_lock_wait_timeout = {0}, lock_wait_timeout = {0}, wait_timeout = {1}",
                    wait.as_secs().clamp(1, MAX_SECONDS),
                    idle.as_secs().min(MAX_SECONDS) + 1
                ),
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED".to_owned(),
                "START TRANSACTION".to_owned(),
                format!("SELECT 1 FROM {} WHERE `key` = 'version' FOR UPDATE", self.table("metadata")),
            ],
        };
        Ok(Transaction { db: self, session, opening, is_read_only: false })
    }

    /// Shortens the wait for locks once the claim is held, since every other writer then waits too.
    pub(crate) fn shorten_lock_wait(&self) -> Option<String> {
        match self.dialect {
            Dialect::Sqlite | Dialect::DuckDb => None,
            Dialect::Postgres => Some(format!("SELECT set_config('lock_timeout', '{WAIT_UNDER_CLAIM}s', true)")),
            Dialect::MySql => Some(format!("SET SESSION innodb_lock_wait_timeout = {WAIT_UNDER_CLAIM}")),
        }
    }
}

const LONGEST_SCRIPT: Duration = Duration::from_secs(60);
/// In seconds. PostgreSQL takes one to notice a deadlock.
const WAIT_UNDER_CLAIM: u32 = 2;
/// The first half of the advisory lock's key: "cull" in ASCII.
const QUEUE_LOCK: u32 = 0x6375_6c6c;
/// The longest timeout that every server takes.
const MAX_SECONDS: u64 = 2_000_000;

/// Settings that end with the transaction, so that a pooler never hands them to another client.
fn postgres_settings(lock_wait: Duration, idle: Duration) -> String {
    let millis = |time: Duration| time.as_millis().clamp(1, u128::from(MAX_SECONDS) * 1000);
    format!(
        "SELECT set_config('lock_timeout', '{}', true), set_config('idle_in_transaction_session_timeout', '{}', true), \
         set_config('extra_float_digits', '3', true), set_config('jit', 'off', true)",
        millis(lock_wait),
        millis(idle)
    )
}

/// A transaction, which opens with its first script.
#[derive(Debug)]
pub(crate) struct Transaction<'a> {
    pub(crate) db: &'a Db,
    pub(crate) session: Session,
    /// The statements that begin the transaction, until they have been sent.
    opening: Vec<String>,
    is_read_only: bool,
}

impl<'a> Transaction<'a> {
    /// Carries on with a write transaction that is open.
    pub(crate) fn resume(db: &'a Db, session: Session) -> Self {
        Self { db, session, opening: Vec::new(), is_read_only: false }
    }

    pub(crate) async fn run(&mut self, script: Script) -> Result<Results> {
        self.db.within_deadline(script.run(&mut self.session, std::mem::take(&mut self.opening))).await
    }

    /// Runs the last script of a read, and saves a round trip by ending the transaction with it.
    pub(crate) async fn run_last(&mut self, mut script: Script) -> Result<Results> {
        if self.is_read_only {
            script.add("ROLLBACK");
        }
        self.run(script).await
    }

    /// Makes [`run_last`](Self::run_last) leave a read open, so that several loads see one state of the catalog.
    pub(crate) fn keep_open(&mut self) {
        self.is_read_only = false;
    }

    /// Runs a script of one statement.
    pub(crate) async fn ask(&mut self, statement: String) -> Result<(Results, Slot)> {
        let mut script = Script::default();
        let slot = script.add(statement);
        Ok((self.run(script).await?, slot))
    }
}

/// The condition for rows of a fixed table that are live at a snapshot, or at the newest.
pub(crate) fn live_at(snapshot: Option<i64>) -> String {
    live_between("begin_snapshot", "end_snapshot", snapshot)
}

/// A number or boolean as SQL.
pub(crate) fn or_null(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "NULL".to_owned(), |value| value.to_string())
}

/// The next value of one of the catalog's counters.
pub(crate) fn advance(counter: i64, by: u64) -> Result<i64> {
    counter
        .checked_add_unsigned(by)
        .ok_or_else(|| Error::corrupt("one of the catalog's counters has reached its limit"))
}
