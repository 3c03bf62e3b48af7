//! A Ballista executor with lakecull's codec.

mod server;

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use clap::Parser;
use lakecull_ballista::Address;
use tempfile::TempDir;
use tonic::transport::Endpoint;

/// A third of the shortest timeout that the scheduler takes. After five that fail, Ballista ends the executor.
const HEARTBEAT_SECONDS: u64 = 5;
/// Clients and the scheduler have results removed. This is for those that both have forgotten.
const CLEANUP_SECONDS: u64 = 3600;
const PATIENCE: Duration = Duration::from_secs(60);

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
    /// The address to listen on; 0.0.0.0 for all
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind_host: IpAddr,
    /// The name by which the scheduler reaches this machine [default: the address to listen on]
    #[arg(long, value_name = "HOST", required_if_eq_any = [("bind_host", "0.0.0.0"), ("bind_host", "::")])]
    external_host: Option<String>,
    /// The port from which the scheduler fetches results
    #[arg(long, value_name = "PORT", default_value_t = 50051)]
    bind_port: u16,
    /// The port to which the scheduler sends tasks
    #[arg(long, value_name = "PORT", default_value_t = 50052)]
    bind_grpc_port: u16,
    /// How many tasks run at once. Each can use every core
    #[arg(long, value_name = "N", default_value = "2")]
    tasks: NonZeroU16,
    /// Where to make a folder for results that wait to be fetched [default: the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<PathBuf>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    server::run(async move {
        let scheduler: Address = args.scheduler.parse()?;
        // Ballista removes every folder inside the one that it is given.
        let parent = args.work_dir.unwrap_or_else(std::env::temp_dir);
        let own = TempDir::with_prefix_in("lakecull-executor-", &parent).map_err(|error| {
            format!("cannot make a folder in {}: {error}; give another --work-dir", parent.display())
        })?;
        // Ballista would report tasks to the name that the scheduler gives itself, and if that is wrong, to nobody.
        let endpoint = Endpoint::new(format!("http://{}:{}", scheduler.host(), scheduler.port()))?;
        let endpoint = endpoint.connect_timeout(PATIENCE).timeout(PATIENCE);
        let config = ExecutorProcessConfig {
            scheduler_host: scheduler.host().to_owned(),
            scheduler_port: scheduler.port(),
            external_host: Some(args.external_host.unwrap_or_else(|| server::as_host(args.bind_host))),
            bind_host: server::as_host(args.bind_host),
            port: args.bind_port,
            grpc_port: args.bind_grpc_port,
            vcores: args.tasks.get().into(),
            work_dir: Some(own.path().to_str().ok_or("--work-dir is not UTF-8")?.to_owned()),
            override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(endpoint.clone()))),
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            job_data_clean_up_interval_seconds: CLEANUP_SECONDS,
            override_physical_codec: Some(lakecull_ballista::codec()),
            ..ExecutorProcessConfig::default()
        };
        let worked = start_executor_process(Arc::new(config)).await;
        Ok(worked.map_err(|error| format!("cannot work for the scheduler at {scheduler}: {error}"))?)
    })
}
