//! The `lakecull-scheduler` and `lakecull-executor` programs.

mod board;
mod executor;
mod gate;
mod plan;
mod progress;
mod scheduler;
mod tickets;
mod worker;

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

/// Storage and the operations log the paths of files, and a partition's folder may be named after an erased value.
const DEFAULT_LOGGING: &str = "info,lakecull_exec=off,lakecull_storage=off,object_store=off";
/// Predicates are walked recursively.
const STACK_BYTES: usize = 8 << 20;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// Runs a scheduler, by the arguments of this process.
pub fn scheduler() -> ExitCode {
    run(scheduler::serve(scheduler::Args::parse()))
}

/// Runs an executor, by the arguments of this process.
pub fn executor() -> ExitCode {
    run(executor::work(executor::Args::parse()))
}

fn run(server: impl Future<Output = Outcome>) -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or(DEFAULT_LOGGING)).init();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    match runtime.map_err(Box::from).and_then(|runtime| runtime.block_on(server)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
