//! The `duckdb` program as a child process that takes one statement at a time.

use std::io::{self, PipeReader};
use std::process::Stdio;

use lakecull_sql::{Cell, ErrorClass, SqlError};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::output::Line;

const PROGRAM_VARIABLE: &str = "LAKECULL_DUCKDB";
const INSTALL: &str = "install DuckDB's command line, 1.5 or later (`pip install duckdb-cli` does), and put it on the \
                       PATH or name it in LAKECULL_DUCKDB";

/// Nothing is downloaded, and no catalog row is spilled to a temporary file.
const SETTINGS: &str = "SET errors_as_json = true; SET autoinstall_known_extensions = false; \
                        SET autoload_known_extensions = false; SET temp_directory = ''; SET threads = 1";
/// The text of an instant would otherwise follow the user's locale.
const TIME_SETTINGS: &str = "SET TimeZone = 'UTC'; SET Calendar = 'gregorian'";

/// Dropping it ends the program's input, at which the program rolls back and exits.
///
/// It is never killed: `duckdb` may be a script, as PyPI's is, and killing that would leave the real program running.
pub(crate) struct Shell {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// The line that ends each answer. It is random, so that no message can imitate it.
    end: String,
}

impl Shell {
    pub(crate) async fn start() -> Result<Self, SqlError> {
        let program = std::env::var_os(PROGRAM_VARIABLE).filter(|name| !name.is_empty()).unwrap_or("duckdb".into());
        let unusable = |cause: &dyn std::fmt::Display| {
            let program = program.display();
            let message =
                format!("a catalog in a DuckDB file needs the program {program}, which failed: {cause}; {INSTALL}");
            SqlError::new(ErrorClass::Other, message)
        };
        let mut shell = Self::spawn(Command::new(&program)).map_err(|error| unusable(&error))?;
        shell.execute(SETTINGS).await.map_err(|error| unusable(&error))?;
        // A build without the ICU extension lacks these settings, and knows only UTC.
        let _ = shell.execute(TIME_SETTINGS).await;
        Ok(shell)
    }

    fn spawn(mut command: Command) -> io::Result<Self> {
        // With one pipe for both streams, an error arrives in its place among the answers.
        let (output, writer) = io::pipe()?;
        command.args(["-batch", "-no-init", "-jsonlines", "-cmd", ".changes on"]);
        // DuckDB 2.0 can cut its results short for a coding agent.
        command.env("DUCKDB_AGENT_MODE", "0");
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        // Ctrl-C goes to the terminal's whole process group, and must not interrupt a commit.
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.spawn()?;
        let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = BufReader::with_capacity(1 << 16, asynchronous(output)?);
        Ok(Self { child, input, output, end: format!("end-{:032x}", fastrand::u128(..)) })
    }

    /// Runs a statement whose rows do not matter.
    pub(crate) async fn execute(&mut self, statement: &str) -> Result<(), SqlError> {
        self.query(statement, &mut |_| ()).await.map(drop)
    }

    /// Runs a statement, and returns how many rows the last INSERT, UPDATE or DELETE changed.
    pub(crate) async fn query(
        &mut self,
        statement: &str,
        sink: &mut (dyn FnMut(&[Cell<'_>]) + Send),
    ) -> Result<u64, SqlError> {
        // The program takes a line that starts with a dot for a command, such as `.shell`. So a statement is one line,
        // and starts with a word. `Dialect::text` spells out the line breaks in values.
        if statement.contains(['\n', '\r', '\0']) || !statement.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(SqlError::new(ErrorClass::Other, "DuckDB cannot be sent a name or path with a line break"));
        }
        // If the program has gone, its last words say more than the broken pipe does.
        let _ = self.input.write_all(format!("{statement};\n.print {}\n", self.end).as_bytes()).await;

        let (mut text, mut notes, mut changed, mut failure) = (Vec::new(), String::new(), None, None);
        loop {
            text.clear();
            if !self.output.read_until(b'\n', &mut text).await.is_ok_and(|length| length > 0) {
                return Err(SqlError::new(ErrorClass::Lost, format!("the duckdb program ended early{notes}")));
            }
            if text.trim_ascii() == self.end.as_bytes() {
                break;
            }
            match Line::read(text.trim_ascii(), sink) {
                Line::Row => {}
                Line::Done { changed: rows } => changed = Some(rows),
                Line::Failure(error) => failure = Some(error),
                Line::Note(note) if notes.is_empty() => notes = format!(": {note}"),
                // These may quote the statement, and with it a file's key.
                Line::Note(_) => {}
            }
        }
        match (failure, changed) {
            (Some(error), _) => Err(error),
            (None, Some(changed)) => Ok(changed),
            (None, None) => Err(SqlError::new(ErrorClass::Other, format!("DuckDB failed{notes}"))),
        }
    }

    /// Returns once the program has exited, and so let go of every file.
    pub(crate) async fn close(self) {
        let Self { mut child, input, mut output, .. } = self;
        drop(input);
        let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
        let _ = child.wait().await;
    }
}

fn asynchronous(pipe: PipeReader) -> io::Result<ChildStdout> {
    #[cfg(unix)]
    let pipe = std::os::fd::OwnedFd::from(pipe);
    #[cfg(windows)]
    let pipe = std::os::windows::io::OwnedHandle::from(pipe);
    ChildStdout::from_std(pipe.into())
}
