//! The `lakecull` command line: arguments and printing only.

mod age;
mod args;
mod change;
mod compact;
mod erase;
mod flags;
mod input;
mod inspect;
mod matching;
mod merge;
mod output;
mod progress;
mod reclaim;
mod report;
mod signals;
mod sql;
mod update;
mod usage;
mod warnings;

use std::process::ExitCode;

use clap::CommandFactory;
use lakecull::{Error, ErrorKind};

use crate::args::{Cli, Command};

fn main() -> ExitCode {
    lakecull::silence_decoder_panics();
    let command = args::parse().command;
    let json = command.prints_json();
    if let Err(error) = usage::check(&command) {
        return complain(&error, (2, "usage"), json);
    }
    warnings::show();
    let runtime = match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return fail(&Error::unavailable(format!("threads could not be started: {error}")), json),
    };
    let outcome = runtime.block_on(run(command));
    // A read of standard input that nobody wants any more would otherwise keep the process alive.
    runtime.shutdown_background();
    outcome.unwrap_or_else(|error| fail(&error, json))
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
        Command::Sql(args) => sql::run(args).await?,
        Command::Scan(args) => inspect::scan(args).await?,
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

fn fail(error: &Error, json: bool) -> ExitCode {
    let class = match error.kind() {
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
    };
    complain(error, class, json)
}

fn complain(error: &Error, (status, kind): (u8, &str), json: bool) -> ExitCode {
    let message = flags::for_options(&error.to_string());
    output::error(&message);
    if json {
        let object = serde_json::json!({
            "error": { "kind": kind, "message": message, "files_left": error.files_left() },
        });
        // The status and standard error have already said it.
        let _ = output::line(&object.to_string());
    }
    ExitCode::from(status)
}
