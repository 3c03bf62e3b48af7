//! A Ballista executor with lakecull's codec.

mod server;

use std::num::NonZeroU16;
use std::process::ExitCode;
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use clap::Parser;
use lakecull_ballista::Address;

/// Well within the shortest timeout that the scheduler takes.
const HEARTBEAT_SECONDS: u64 = 1;
/// Clients and the scheduler have results removed. This is for those that both have forgotten.
const CLEANUP_SECONDS: u64 = 3600;

/// A Ballista executor for `lakecull delete --cluster`. It scans data files and writes delete files.
///
/// It needs the table's storage, set up by the same environment variables as lakecull, and never the catalog. It asks
/// nobody for a password, so keep it on a trusted network. RUST_LOG sets what it logs.
#[derive(Parser)]
#[command(name = "lakecull-executor", version, max_term_width = 110)]
struct Args {
    /// The scheduler to work for, which must be running
    #[arg(long, value_name = "df://HOST:PORT")]
    scheduler: String,
    #[command(flatten)]
    host: server::Host,
    /// The port from which the scheduler fetches results
    #[arg(long, value_name = "PORT", default_value_t = 50051)]
    bind_port: u16,
    /// The port to which the scheduler sends tasks
    #[arg(long, value_name = "PORT", default_value_t = 50052)]
    bind_grpc_port: u16,
    /// How many tasks run at once. Each can use every core
    #[arg(long, value_name = "N", default_value = "2")]
    tasks: NonZeroU16,
    /// Where results wait to be fetched [default: a temporary folder]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<String>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    server::run(async move {
        let scheduler: Address = args.scheduler.parse()?;
        let config = ExecutorProcessConfig {
            scheduler_host: scheduler.host().to_owned(),
            scheduler_port: scheduler.port(),
            external_host: Some(args.host.external()?),
            bind_host: args.host.bound(),
            port: args.bind_port,
            grpc_port: args.bind_grpc_port,
            vcores: args.tasks.get().into(),
            work_dir: args.work_dir,
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            job_data_clean_up_interval_seconds: CLEANUP_SECONDS,
            override_physical_codec: Some(lakecull_ballista::codec()),
            ..ExecutorProcessConfig::default()
        };
        let worked = start_executor_process(Arc::new(config)).await;
        Ok(worked.map_err(|error| format!("cannot work for the scheduler at {scheduler}: {error}"))?)
    })
}
