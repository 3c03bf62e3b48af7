//! The `lakecull` command line: arguments and printing only.

mod args;
mod change;
mod compact;
mod describe;
pub mod embed;
mod erase;
mod flags;
mod host;
mod input;
mod inspect;
mod matching;
mod merge;
mod output;
mod progress;
mod reclaim;
mod report;
mod run;
mod scan;
mod signals;
mod sql;
mod stand_in;
mod update;
mod usage;
mod warnings;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::CommandFactory;
use lakecull::{Error, ErrorKind};

use crate::args::{Cli, Command};

/// Runs the program, whose name is the first of the arguments. It handles signals, and may end the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    lakecull::silence_decoder_panics();
    let arguments = stand_in::with_placeholder(arguments);
    let command = match args::parse(&arguments) {
        Ok(parsed) => parsed.command,
        Err(error) => return misused(&error, &arguments),
    };
    let json = command.prints_json();
    if let Err(error) = usage::check(&command) {
        return complain(&error, (2, "usage"), json);
    }
    warnings::show();
    let runtime = match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return fail(&Error::unavailable(format!("threads could not be started: {error}")), json),
    };
    let is_job = matches!(command, Command::Run(_));
    let outcome = runtime.block_on(run(command));
    // A read of standard input that nobody wants any more would otherwise keep the process alive.
    runtime.shutdown_background();
    match outcome {
        Ok(status) => status,
        // After status 1 a job may have changed other tables, so one that has not started gets its own.
        Err(error) if is_job && error.kind() == ErrorKind::InvalidInput => complain(&error, (2, class(&error).1), json),
        Err(error) => fail(&error, json),
    }
}

async fn run(command: Command) -> lakecull::Result<ExitCode> {
    match command {
        Command::Delete(args) => change::delete(args).await?,
        Command::Erase(args) => return erase::run(args).await,
        Command::Overwrite(args) => change::overwrite(args).await?,
        Command::Update(args) => update::update(args).await?,
        Command::Merge(args) => merge::merge(args).await?,
        Command::Dedupe(args) => merge::dedupe(args).await?,
        Command::Append(args) => change::append(args).await?,
        Command::Undo(args) => change::undo(args).await?,
        Command::Compact(args) => compact::compact(args).await?,
        Command::Repair(args) => compact::repair(args).await?,
        Command::Expire(args) => reclaim::expire(args).await?,
        Command::Cleanup(args) => reclaim::cleanup(args).await?,
        Command::Run(args) => return run::run(args).await,
        Command::Sql(args) => sql::run(args).await?,
        Command::Tables(args) => return describe::tables(args).await,
        Command::Describe(args) => describe::describe(args).await?,
        Command::Scan(args) => scan::run(args).await?,
        Command::History(args) => inspect::history(args).await?,
        Command::Check(args) => return inspect::check(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lakecull", &mut script);
            output::write(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints what clap has to say, which may be the help or the version.
fn misused(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    let text = error.to_string();
    let text = text.trim_start_matches("error: ");
    let has_control_code = |argument: &OsString| {
        argument != stand_in::PLACEHOLDER && argument.to_string_lossy().contains(char::is_control)
    };
    if error.use_stderr() && arguments.iter().any(has_control_code) {
        // clap would repeat the argument to the terminal as it is.
        output::error(text);
    } else {
        // There is nowhere left to report that this failed.
        let _ = error.print();
    }
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    if arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json") {
        // The cause is the first paragraph. Tips and the usage follow it.
        let cause = text.split("\n\n").next().unwrap_or(text);
        print_failure("usage", &cause.split_whitespace().collect::<Vec<_>>().join(" "), &[]);
    }
    ExitCode::from(2)
}

fn fail(error: &Error, json: bool) -> ExitCode {
    complain(error, class(error), json)
}

/// An error's exit status, and its kind in JSON.
fn class(error: &Error) -> (u8, &'static str) {
    match error.kind() {
        ErrorKind::Conflict => (3, "conflict"),
        ErrorKind::Guard => (4, "guard"),
        ErrorKind::CommitUnknown => (5, "commit_unknown"),
        ErrorKind::InvalidInput => (1, "invalid_input"),
        ErrorKind::NotFound => (1, "not_found"),
        ErrorKind::Unsupported => (1, "unsupported"),
        ErrorKind::Unavailable => (1, "unavailable"),
        ErrorKind::Corrupt => (1, "corrupt"),
        ErrorKind::Cancelled => (1, "cancelled"),
        _ => (1, "other"),
    }
}

fn complain(error: &Error, (status, kind): (u8, &str), json: bool) -> ExitCode {
    let message = flags::for_options(&error.to_string());
    output::error(&message);
    if json {
        print_failure(kind, &message, error.files_left());
    }
    ExitCode::from(status)
}

fn print_failure(kind: &str, message: &str, files_left: &[String]) {
    let object = serde_json::json!({ "error": { "kind": kind, "message": message, "files_left": files_left } });
    // The status and standard error have already said it.
    let _ = output::line(&object.to_string());
}
