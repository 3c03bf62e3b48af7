//! A Ballista scheduler with lakecull's codec.

mod server;

use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use clap::Parser;
use lakecull_ballista::Address;

/// A Ballista scheduler for `lakecull delete --cluster`. It needs no access to storage or to the catalog.
///
/// It asks nobody for a password, so keep it on a trusted network. RUST_LOG sets what it logs.
#[derive(Parser)]
#[command(name = "lakecull-scheduler", version, max_term_width = 110)]
struct Args {
    /// The address to listen on; 0.0.0.0 for all
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind_host: IpAddr,
    /// The port for clients and executors
    #[arg(long, value_name = "PORT", default_value_t = Address::DEFAULT_PORT)]
    bind_port: u16,
    /// Give an executor's tasks to others when it has been silent for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(15..))]
    executor_timeout: u32,
}

fn main() -> ExitCode {
    let args = Args::parse();
    server::run(async move {
        let config = SchedulerConfig {
            bind_host: server::as_host(args.bind_host),
            bind_port: args.bind_port,
            executor_timeout_seconds: args.executor_timeout.into(),
            no_executors_grace_period_seconds: args.executor_timeout.into(),
            // The client asks for this itself, once it has fetched the results.
            finished_job_data_clean_up_interval_seconds: 3600,
            expire_dead_executor_interval_seconds: 1,
            // One task keeps an executor's every core busy, so tasks are spread before they are stacked.
            task_distribution: TaskDistributionPolicy::RoundRobin,
            enable_embedded_flight_proxy: true,
            override_physical_codec: Some(lakecull_ballista::codec()),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let address = SocketAddr::new(args.bind_host, args.bind_port);
        let served = start_server(cluster, address, Arc::new(config)).await;
        Ok(served.map_err(|error| format!("cannot serve on {address}: {error}"))?)
    })
}
