//! The executor's flags, and its life from greeting the scheduler to stopping.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_core::utils::default_config_producer;
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::executor_process::{ExecutorProcessConfig, structure_executor_metadata};
use ballista_executor::health::ExecutorHealth;
use clap::Parser;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use lakecull_core::Error;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tower::ServiceExt;

use super::Outcome;
use super::plan::Codec;
use super::worker::Worker;
use crate::access::{ROOT_VARIABLE, SECRET_VARIABLE};
use crate::link::Link;
use crate::wire::{Call, Id};
use crate::{Access, Address};

const HELLO_EVERY: Duration = Duration::from_secs(1);
/// An executor ends when it has not reached the scheduler for this long.
const PATIENCE: Duration = Duration::from_secs(25);
const MESSAGE_BYTES: usize = 16 << 20;

/// A Ballista executor for `lakecull --cluster`. It scans and rewrites data files, and writes delete files.
///
/// It needs the table's storage, set up by the same environment variables as lakecull, and never the catalog. Beyond
/// loopback it needs the cluster's secret in LAKECULL_CLUSTER_SECRET and the scheduler's certificate in the file that
/// LAKECULL_CLUSTER_CA names, or --insecure. RUST_LOG sets what it logs.
#[derive(Parser)]
#[command(name = "lakecull-executor", version, max_term_width = 110)]
pub(super) struct Args {
    /// The scheduler to work for, which must be running
    #[arg(long, value_name = "df://HOST:PORT")]
    scheduler: String,
    /// How many tasks run at once. Each can use every core
    #[arg(long, value_name = "N", default_value = "2")]
    tasks: NonZeroU16,
    /// Work beyond loopback without TLS or without a secret. Whoever can pose as the scheduler can then use this
    /// executor's storage credentials
    #[arg(long)]
    insecure: bool,
    /// Where to make a folder for Ballista's own files, which hold no data [default: the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<PathBuf>,
    /// Accept and close connections on this port, for a supervisor's probe. Nothing is read or sent
    #[arg(long, value_name = "PORT")]
    bind_port: Option<u16>,
    /// The address of that port; 0.0.0.0 for all
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind_host: IpAddr,
    /// Ignored, since the scheduler never calls an executor
    #[arg(long, hide = true)]
    external_host: Option<String>,
    /// Ignored too
    #[arg(long, hide = true)]
    bind_grpc_port: Option<u16>,
}

pub(super) async fn work(args: Args) -> Outcome {
    let (scheduler, access): (Address, _) = (args.scheduler.parse()?, Access::from_environment());
    let is_protected = access.secret.is_some() && access.root_certificate.is_some();
    if !(is_protected || (scheduler.is_loopback() && args.bind_host.is_loopback()) || args.insecure) {
        return Err(format!(
            "beyond loopback, others could use this executor's storage credentials; set {SECRET_VARIABLE} and \
             {ROOT_VARIABLE} for TLS, or on a network that you trust give --insecure"
        )
        .into());
    }
    // Ballista removes folders inside the one that it is given.
    let parent = args.work_dir.unwrap_or_else(std::env::temp_dir);
    let folder = TempDir::with_prefix_in("lakecull-executor-", &parent)
        .map_err(|error| format!("cannot make a folder in {}: {error}; give another --work-dir", parent.display()))?;
    let work_dir = folder.path().to_str().ok_or("--work-dir is not UTF-8")?;

    let (link, id) = (Link::new(&scheduler, &access)?, Id::fresh());
    link.greet::<usize>(&Call::Hello { executor: None }).await?;
    let worker = Arc::new(Worker::new(link.clone()));
    log::info!("working for the scheduler at {scheduler}");
    // The signals come first, so that they are listened for before anybody can know of this executor.
    let outcome: Outcome = tokio::select! {
        biased;
        signal = tokio::signal::ctrl_c() => signal.map_err(Box::from),
        signal = ballista_executor::terminate::sig_term() => signal.map_err(Box::from),
        Err(error) = answer_probes(args.bind_port.map(|port| SocketAddr::new(args.bind_host, port))) => Err(error),
        outcome = take_tickets(&link, id, Arc::clone(&worker), args.tasks, work_dir) => outcome,
        lost = keep_in_touch(&link, id) => Err(lost.into()),
    };
    worker.stop().await;
    let _ = tokio::time::timeout(HELLO_EVERY, link.call_once::<()>(&Call::Goodbye { executor: id })).await;
    outcome
}

async fn take_tickets(link: &Link, id: Id, worker: Arc<Worker>, tasks: NonZeroU16, work_dir: &str) -> Outcome {
    // The scheduler wants a host for each executor, although it calls none.
    let identity = ExecutorProcessConfig {
        executor_id: id.to_string(),
        external_host: Some("executor.invalid".to_owned()),
        ..ExecutorProcessConfig::default()
    };
    let executor = Executor::new_basic(
        structure_executor_metadata(&Arc::new(identity), tasks.get().into()),
        work_dir,
        Arc::new(|_| Ok(Arc::new(RuntimeEnv::default()))),
        Arc::new(default_config_producer),
        tasks.get().into(),
    );
    let codec = BallistaCodec::<LogicalPlanNode, PhysicalPlanNode>::new(
        Arc::new(BallistaLogicalExtensionCodec::default()),
        Arc::new(Codec::new(Some(worker))),
    );
    let channel = link.channel.clone().map_request(|request| link.signed(request));
    let scheduler = SchedulerGrpcClient::new(channel).max_decoding_message_size(MESSAGE_BYTES);
    Ok(poll_loop(scheduler, Arc::new(executor), codec, None, None, ExecutorHealth::new()).await?)
}

async fn keep_in_touch(link: &Link, id: Id) -> Error {
    let mut heard = Instant::now();
    loop {
        match link.call_once::<usize>(&Call::Hello { executor: Some(id) }).await {
            Ok(_) => heard = Instant::now(),
            Err(error) if heard.elapsed() > PATIENCE => return link.lost(&error.to_string()),
            Err(_) => {}
        }
        tokio::time::sleep(HELLO_EVERY).await;
    }
}

async fn answer_probes(address: Option<SocketAddr>) -> Outcome<Infallible> {
    let Some(address) = address else { return std::future::pending().await };
    let mut port = TcpListener::bind(address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    loop {
        axum::serve::Listener::accept(&mut port).await;
    }
}
