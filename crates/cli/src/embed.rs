//! Runs a command for another program in the same process, so that Python and the shell share every option and report.
//!
//! A call prints nothing but a progress bar and handles no signal. It has its own runtime and connections, and ends
//! them before it answers, so a process may fork between calls.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use clap::CommandFactory;
use lakecull::{Cancel, Error, Input, Result, Rows};
use tokio::runtime::Runtime;

use crate::args::{Cli, Command};
use crate::host::{Host, Streams};
use crate::{flags, usage, warnings};

/// That of a program's main thread, since predicates are walked recursively.
const STACK_BYTES: usize = 8 << 20;
/// After a failure, a thread may still be waiting for input that never comes.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(2);

/// A command to run.
pub struct Call {
    /// The words after the program's name. `@FILE` has no meaning in them. Beside `--catalog`, LAKE is a NUL.
    pub arguments: Vec<OsString>,
    /// Read in place of the files that the arguments name.
    pub input: Option<Input>,
    /// Prefixes such as `s3://`, each with its `object_store` settings.
    pub storage_options: Vec<(String, Vec<(String, String)>)>,
    /// Whether a terminal gets a progress bar.
    pub shows_progress: bool,
    /// Asks the command to stop.
    pub cancel: Cancel,
}

/// What a running call has to say.
pub enum Event {
    /// What would have gone to standard error.
    Warning(String),
    /// The last event.
    Done(Box<Result<Answer, Failure>>),
}

/// The result of a command that has run to its end.
pub struct Answer {
    /// What would have gone to standard output.
    pub output: String,
    /// False where the output reports trouble, such as an incomplete erasure.
    pub succeeded: bool,
    /// The rows of a query, and the runtime that reads them.
    pub rows: Option<(Rows, Runtime)>,
}

/// An error, as `--json` gives it.
pub struct Failure {
    /// Such as `conflict` or `usage`.
    pub kind: &'static str,
    /// It names the library's options as keyword arguments.
    pub message: String,
    /// Files that could not be removed.
    pub files_left: Vec<String>,
}

impl Failure {
    fn usage(message: &str) -> Self {
        Self { kind: "usage", message: flags::for_options(message), files_left: Vec::new() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = flags::for_options(&error.to_string());
        Self { kind: crate::class(&error).1, message, files_left: error.files_left().to_vec() }
    }
}

/// Each command's long flags, and whether each takes a value.
pub fn commands() -> BTreeMap<String, BTreeMap<String, bool>> {
    let flag = |flag: &clap::Arg| Some((flag.get_long()?.to_owned(), flag.get_action().takes_values()));
    let flags = |command: &clap::Command| command.get_arguments().filter_map(flag).collect();
    Cli::command().get_subcommands().map(|command| (command.get_name().to_owned(), flags(command))).collect()
}

/// Starts the command on a new thread. If that panics, the events end without [`Event::Done`].
pub fn start(call: Call) -> std::io::Result<Receiver<Event>> {
    static FIRST_CALL: Once = Once::new();
    FIRST_CALL.call_once(|| {
        lakecull::silence_decoder_panics();
        warnings::show();
    });
    let Call { arguments, input, storage_options, shows_progress, cancel } = call;
    let (events, receiver) = mpsc::channel();
    let streams = Mutex::new(Streams { input, ..Streams::default() });
    let host = Arc::new(Host { events, cancel, is_listening: false.into(), shows_progress, storage_options, streams });
    std::thread::Builder::new().name("lakecull".to_owned()).stack_size(STACK_BYTES).spawn(move || {
        host.adopt_this_thread();
        let result = parse(arguments).and_then(|command| Ok(answer(command, &host)?));
        drop(host.streams().input.take());
        // It fails only if the caller has stopped waiting.
        let _ = host.events.send(Event::Done(Box::new(result)));
    })?;
    Ok(receiver)
}

fn parse(arguments: Vec<OsString>) -> Result<Command, Failure> {
    // Nothing stands in for LAKE by itself, or the caller's address could be taken for a table of `LAKECULL_LAKE`.
    let arguments: Vec<OsString> = std::iter::once("lakecull".into()).chain(arguments).collect();
    let command = crate::args::parse(&arguments).map_err(|error| Failure::usage(&error.to_string()))?.command;
    usage::check(&command).map_err(|error| Failure::usage(&error.to_string()))?;
    Ok(command)
}

fn answer(command: Command, host: &Arc<Host>) -> Result<Answer> {
    let adopter = Arc::clone(host);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .on_thread_start(move || adopter.adopt_this_thread())
        .build()
        .map_err(|error| Error::unavailable(format!("threads could not be started: {error}")))?;
    let status = runtime.block_on(until_cancelled(command, host));
    let Streams { output, rows, .. } = std::mem::take(&mut *host.streams());
    let rows = match rows {
        Some(rows) => Some((rows, runtime)),
        None => {
            runtime.shutdown_timeout(LONGEST_SHUTDOWN);
            None
        }
    };
    Ok(Answer { output: String::from_utf8_lossy(&output).into_owned(), succeeded: status? == ExitCode::SUCCESS, rows })
}

/// A command that does not listen for signals is one that is safe to end anywhere.
async fn until_cancelled(command: Command, host: &Host) -> Result<ExitCode> {
    let mut work = Box::pin(crate::run(command));
    match host.cancel.unless_cancelled(async { Ok(work.as_mut().await) }).await {
        Ok(finished) => finished,
        Err(_) if host.is_listening.load(Ordering::Relaxed) => work.await,
        Err(stopped) => Err(stopped),
    }
}
