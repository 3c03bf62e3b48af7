//! The scheduler's flags and its one port.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use clap::Parser;
use tokio::net::TcpListener;

use super::Outcome;
use super::board::Board;
use super::gate::{self, Entrance};
use super::plan::Codec;
use super::tickets::Ballista;
use crate::access::SECRET_VARIABLE;
use crate::wire::{self, CALL_PATH};
use crate::{Access, Address};

/// The only call of Ballista's that is served. Through the others, a caller could have executors run any plan.
const POLL_WORK_PATH: &str = "/ballista.protobuf.SchedulerGrpc/PollWork";
/// A busy executor polls every five seconds.
const LEAST_BALLISTA_TIMEOUT: u64 = 15;
const SHORTEST_SECRET: usize = 16;

/// A Ballista scheduler for `lakecull --cluster`. It needs no access to storage or to the catalog.
///
/// If LAKECULL_CLUSTER_SECRET is set, clients and executors must have the same. Beyond loopback it needs that and TLS,
/// or --insecure. RUST_LOG sets what it logs.
#[derive(Parser)]
#[command(name = "lakecull-scheduler", version, max_term_width = 110)]
pub(super) struct Args {
    /// The address to listen on; 0.0.0.0 for all
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind_host: IpAddr,
    /// The port for clients and executors
    #[arg(long, value_name = "PORT", default_value_t = Address::DEFAULT_PORT)]
    bind_port: u16,
    /// Speak TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS or without a secret. Whoever reaches the port can then use the executors'
    /// storage credentials
    #[arg(long)]
    insecure: bool,
    /// Run a task again when nothing has been heard of it for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(3..))]
    executor_timeout: u32,
}

pub(super) async fn serve(args: Args) -> Outcome {
    let (access, address) = (Access::from_environment(), SocketAddr::new(args.bind_host, args.bind_port));
    if access.secret.as_ref().is_some_and(|secret| secret.len() < SHORTEST_SECRET) {
        return Err(format!("{SECRET_VARIABLE} could be guessed; give it {SHORTEST_SECRET} characters or more").into());
    }
    let is_protected = access.secret.is_some() && args.tls_cert.is_some();
    if !(is_protected || args.bind_host.is_loopback() || args.insecure) {
        return Err(format!(
            "whoever reaches {address} could use the executors' storage credentials; give --tls-cert and --tls-key and \
             set {SECRET_VARIABLE}, or on a network that you trust give --insecure"
        )
        .into());
    }
    let tls = args.tls_cert.zip(args.tls_key).map(|(chain, key)| gate::acceptor(&chain, &key)).transpose()?;
    let listener = TcpListener::bind(address).await.map_err(|error| format!("cannot serve on {address}: {error}"))?;

    let timeout = u64::from(args.executor_timeout);
    let ballista = start_ballista(timeout.max(LEAST_BALLISTA_TIMEOUT)).await?;
    let routes = Router::new()
        .route(CALL_PATH, post(answer).layer(DefaultBodyLimit::disable()))
        .route_service(POLL_WORK_PATH, SchedulerGrpcServer::new(ballista.clone()))
        .layer(from_fn_with_state(access.authorization().map(Arc::<str>::from), gate::admit))
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(readiness))
        .with_state(Arc::new(Board::new(ballista, Duration::from_secs(timeout))));
    log::info!("listening on {address}{}", if tls.is_some() { " with TLS" } else { "" });
    Ok(axum::serve(Entrance::new(listener, tls), routes).await?)
}

async fn start_ballista(timeout_seconds: u64) -> Outcome<Ballista> {
    let config = SchedulerConfig {
        // Executors fetch their tasks, so they need no port.
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        // Ballista would still dial one to stop it or its tasks.
        override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("executors take no calls".into()))),
        executor_timeout_seconds: timeout_seconds,
        no_executors_grace_period_seconds: timeout_seconds,
        expire_dead_executor_interval_seconds: 1,
        finished_job_data_clean_up_interval_seconds: 1,
        finished_job_state_clean_up_interval_seconds: 60,
        override_physical_codec: Some(Arc::new(Codec::new(None))),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    Ok(create_scheduler(cluster, Arc::new(config)).await?)
}

async fn answer(State(board): State<Arc<Board>>, call: Bytes) -> Result<Vec<u8>, StatusCode> {
    let answer = async { board.answer(wire::decode(call)?).await };
    answer.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn readiness(State(board): State<Arc<Board>>) -> (StatusCode, String) {
    let executors = board.executors();
    let status = if executors == 0 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (status, format!("has {executors} executors and {} jobs\n", board.jobs()))
}
