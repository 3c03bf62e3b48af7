//! The parent's side of a connection.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_sql::{Cell, Connection, ErrorClass, RowSink, SqlError};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::process::Helper;
use super::wire::{BUFFER_BYTES, Reply, Request, Value, decode, frame};

pub(crate) async fn open(command: Arc<[OsString]>, path: &Path, create: bool) -> Result<Box<dyn Connection>, SqlError> {
    let request = Request::Open { path: Cow::Borrowed(path), create };
    loop {
        let idle = Helper::take_idle();
        let is_new = idle.is_none();
        let mut remote = idle
            .map_or_else(|| Helper::start(&command), Ok)
            .and_then(|helper| Remote::new(helper, path))
            .map_err(|error| unusable(&command, &error.to_string()))?;
        let answer = remote.exchange(&request, &mut |_, _| ()).await;
        match answer {
            Ok(Ok(_)) => return Ok(Box::new(remote)),
            Ok(Err(refusal)) => return Err(refusal),
            Err(error) if is_new => {
                let cause = remote.helper.take().and_then(Helper::last_words).unwrap_or_else(|| error.to_string());
                return Err(unusable(&command, &cause));
            }
            // It died while it was idle.
            Err(_) => {}
        }
    }
}

fn unusable(command: &[OsString], cause: &str) -> SqlError {
    let program = command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    let message = format!(
        "a SQLite catalog is opened by a helper process, and {program} failed to run one: {cause}; let this process \
         start that program, or use the lakecull command"
    );
    SqlError::new(ErrorClass::Other, message)
}

/// It has closed by the time it is dropped, so that the host finds the catalog free after a call.
struct Remote {
    helper: Option<Helper>,
    stream: BufReader<UnixStream>,
    path: PathBuf,
    /// Whether every request has been answered in full.
    is_at_rest: bool,
}

impl Remote {
    fn new(helper: Helper, path: &Path) -> io::Result<Self> {
        let stream = BufReader::with_capacity(BUFFER_BYTES, helper.stream()?);
        Ok(Self { helper: Some(helper), stream, path: path.to_owned(), is_at_rest: true })
    }

    /// The outer error is of the way to the helper, and the inner one is SQLite's.
    async fn exchange(
        &mut self,
        request: &Request<'_>,
        sink: &mut RowSink<'_>,
    ) -> io::Result<Result<Vec<u64>, SqlError>> {
        if !std::mem::replace(&mut self.is_at_rest, false) {
            return Err(io::Error::other("an earlier request was interrupted"));
        }
        let mut bytes = frame(request)?;
        self.stream.get_mut().write_all(&bytes).await?;
        let outcome = loop {
            let length = self.stream.read_u64_le().await?;
            bytes.resize(usize::try_from(length).map_err(io::Error::other)?, 0);
            self.stream.read_exact(&mut bytes).await?;
            match decode::<Reply<'_>>(&bytes)? {
                Reply::Row { statement, values } => {
                    let cells: Vec<Cell<'_>> = values.into_iter().map(Value::cell).collect();
                    sink(statement, &cells);
                }
                Reply::Done(affected) => break Ok(affected),
                Reply::Failed { class, message } => break Err(SqlError::new(class, message)),
            }
        };
        self.is_at_rest = true;
        Ok(outcome)
    }
}

#[async_trait]
impl Connection for Remote {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        let answer = self.exchange(&Request::Run(Cow::Borrowed(script)), sink).await;
        answer.map_err(|error| {
            SqlError::new(ErrorClass::Lost, format!("the helper process for {} was lost: {error}", self.path.display()))
        })?
    }

    async fn close(self: Box<Self>) {}
}

impl Drop for Remote {
    fn drop(&mut self) {
        // In the middle of a request the helper is ended instead, so that nothing commits later.
        if let Some(helper) = self.helper.take()
            && self.is_at_rest
        {
            helper.release();
        }
    }
}
