//! Attaching the file for the length of each transaction.

use std::path::Path;

use async_trait::async_trait;
use lakecull_sql::{Connection, DUCKDB_VACUUM, ErrorClass, RowSink, SqlError};

use crate::rewrite::rewrite;
use crate::shell::Shell;

/// The name under which the file is attached. DuckDB would confuse it with a schema of the same name.
pub(crate) const ALIAS: &str = "lakecull_catalog";
/// The oldest DuckDB that opens lakecull's lakes must open the file too, whichever version creates it.
const STORAGE_VERSION: &str = "v1.5.0";

pub(crate) struct DuckDbConnection {
    path: String,
    /// None if it could not let go of the file and was ended. The next script starts another.
    shell: Option<Shell>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Detached,
    /// Attached for one script that has no transaction.
    Attached,
    InTransaction,
    /// A statement of the transaction failed. DuckDB would answer a COMMIT with success, and roll back.
    Failed,
}

impl DuckDbConnection {
    pub(crate) async fn start(path: String) -> Result<Self, SqlError> {
        Ok(Self { path, shell: Some(Shell::start().await?), state: State::Detached })
    }

    pub(crate) async fn create_file(&mut self) -> Result<(), SqlError> {
        Path::new(&self.path).parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|error| {
            SqlError::new(ErrorClass::Other, format!("cannot create the catalog {}: {error}", self.path))
        })?;
        self.attach(&format!("STORAGE_VERSION '{STORAGE_VERSION}'")).await?;
        self.detach().await;
        Ok(())
    }

    async fn shell(&mut self) -> Result<&mut Shell, SqlError> {
        let shell = match self.shell.take() {
            Some(shell) => shell,
            None => Shell::start().await?,
        };
        Ok(self.shell.insert(shell))
    }

    async fn attach(&mut self, option: &str) -> Result<(), SqlError> {
        let statement = format!("ATTACH {} AS {ALIAS} (TYPE duckdb, {option}); USE {ALIAS}", quoted(&self.path));
        self.shell().await?.execute(&statement).await.map_err(|error| explain(&error, &self.path))?;
        self.state = State::Attached;
        Ok(())
    }

    /// A commit is in the write-ahead log by now, so it stands even if the checkpoint that comes with this fails.
    async fn detach(&mut self) {
        self.state = State::Detached;
        let Some(shell) = &mut self.shell else { return };
        if shell.execute(&format!("USE memory; DETACH {ALIAS}")).await.is_err() {
            self.end_program().await;
        }
    }

    async fn end_program(&mut self) {
        self.state = State::Detached;
        if let Some(shell) = self.shell.take() {
            shell.close().await;
        }
    }

    async fn run_statement(
        &mut self,
        script: &[String],
        index: usize,
        sink: &mut RowSink<'_>,
    ) -> Result<u64, SqlError> {
        let statement = script[index].as_str();
        let ends = matches!(statement, "COMMIT" | "ROLLBACK");
        match self.state {
            State::Detached if statement == "ROLLBACK" => return Ok(0),
            State::Detached => {
                // Attaching to write would create the file anew.
                must_exist(&self.path)?;
                let is_query = |statement: &String| statement.starts_with("SELECT");
                let only_reads = statement.ends_with("READ ONLY") && statement.starts_with("BEGIN")
                    || script[index..].iter().all(is_query);
                self.attach(if only_reads { "READ_ONLY" } else { "READ_WRITE" }).await?;
            }
            State::Failed if statement != "ROLLBACK" => {
                return Err(SqlError::new(ErrorClass::Other, "DuckDB: the transaction has failed already"));
            }
            _ => {}
        }
        if statement == DUCKDB_VACUUM {
            let path = self.path.clone();
            let outcome = rewrite(self.shell().await?, &path).await;
            self.end_program().await;
            return outcome.map(|()| 0);
        }
        let outcome = self.shell().await?.query(statement, &mut |cells| sink(index, cells)).await;
        match (&outcome, self.state) {
            (Err(_), _) if ends => self.end_program().await,
            (Ok(_), _) if ends => self.detach().await,
            (Err(_), State::InTransaction) => self.state = State::Failed,
            (Ok(_), _) if statement.starts_with("BEGIN") => self.state = State::InTransaction,
            _ => {}
        }
        let changes_rows = ["INSERT", "UPDATE", "DELETE"].iter().any(|verb| statement.starts_with(verb));
        outcome.map(|changed| if changes_rows { changed } else { 0 })
    }
}

#[async_trait]
impl Connection for DuckDbConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        let outcome = async {
            let mut affected = Vec::with_capacity(script.len());
            for index in 0..script.len() {
                affected.push(self.run_statement(script, index, sink).await?);
            }
            Ok(affected)
        }
        .await;
        if self.state == State::Attached {
            self.detach().await;
        }
        outcome
    }

    async fn close(mut self: Box<Self>) {
        self.end_program().await;
    }
}

pub(crate) fn must_exist(path: &str) -> Result<(), SqlError> {
    match Path::new(path).try_exists() {
        Ok(false) => {
            Err(SqlError::new(ErrorClass::Missing, format!("there is no catalog file {path}; check the path")))
        }
        _ => Ok(()),
    }
}

/// A path for ATTACH, which takes only a plain literal.
pub(crate) fn quoted(path: &str) -> String {
    format!("'{}'", path.replace('\'', "''"))
}

/// Says what to do about a file that could not be attached.
fn explain(error: &SqlError, path: &str) -> SqlError {
    let message = error.to_string();
    // Windows words it the second way.
    if message.contains("Conflicting lock") || message.contains("already open in") {
        // Nobody is likely to close a file that the caller itself has open, as in a notebook, while the caller waits.
        if message.contains(&format!("(PID {})", std::process::id())) {
            let remedy = "DETACH the lake there first, since a DuckDB file takes one program at a time";
            return SqlError::new(ErrorClass::Other, format!("this process has {path} open in DuckDB; {remedy}"));
        }
        let holder = message.split_once("is held in ").and_then(|(_, rest)| rest.split_inclusive(')').next());
        let holder = holder.unwrap_or("another program");
        return SqlError::new(
            ErrorClass::Busy,
            format!("{path} is open in {holder}, and a DuckDB file takes one program at a time; DETACH the lake there"),
        );
    }
    let is_too_new = message.contains("version number") || message.contains("newer version");
    let remedy = if is_too_new { "; use a duckdb program as new as the one that made the file" } else { "" };
    SqlError::new(error.class(), format!("cannot open the catalog {path}: {message}{remedy}"))
}
