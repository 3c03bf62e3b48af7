//! The calls to a scheduler. Ballista's own client cannot cancel a job, nor tell which of its results are lost.

use std::collections::{HashMap, HashSet};
use std::error::Error as StdError;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ballista_core::client::BallistaClient;
use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::execute_query_result::Result as Submitted;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobStatusParams, KeyValuePair, PartitionLocation,
    RemoveSessionParams,
};
use ballista_core::version::insert_version_header;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Result};
use tonic::client::GrpcService;
use tonic::codegen::http;
use tonic::transport::{Channel, Endpoint};
use uuid::Uuid;

use crate::{Address, plan, wire};

const MESSAGE_BYTES: usize = 16 << 20;
/// How long one call may take.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a job may have no status: a connection can break, and a job is unlisted for a moment as it starts.
const UNHEARD_PATIENCE: Duration = Duration::from_secs(10);
/// How long a job waits for an executor to come back. Ballista itself fails only jobs that had one.
const UNSTAFFED_PATIENCE: Duration = Duration::from_secs(60);
const POLL_PAUSES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));
const RESULTS_FETCHED_AT_ONCE: usize = 16;

/// The outcome of a job that has succeeded.
#[derive(Default)]
pub(crate) struct Fetched {
    /// The reply of each task that could be fetched.
    pub(crate) replies: HashMap<u64, Vec<u8>>,
    /// Why some other could not.
    pub(crate) trouble: Option<String>,
}

/// A connection to a scheduler.
#[derive(Clone)]
pub(crate) struct Client {
    address: Address,
    channel: Channel,
    grpc: SchedulerGrpcClient<Channel>,
}

impl Client {
    /// Fails if the scheduler has no executor, since a job would then wait for ever.
    pub(crate) async fn connect(address: &Address) -> Result<Self> {
        let unreachable = |error: tonic::transport::Error| {
            let remedy = "check that lakecull-scheduler runs there";
            Error::unavailable(format!("cannot reach the scheduler at {address}: {}; {remedy}", root_cause(&error)))
        };
        let endpoint = Endpoint::new(format!("http://{}:{}", address.host(), address.port())).map_err(unreachable)?;
        let channel = endpoint.connect_timeout(PATIENCE).timeout(PATIENCE).connect().await.map_err(unreachable)?;
        let grpc = SchedulerGrpcClient::new(channel.clone()).max_decoding_message_size(MESSAGE_BYTES);
        let mut client = Self { address: address.clone(), channel, grpc };
        if client.has_executor().await.map_err(unreachable)? { Ok(client) } else { Err(client.unstaffed()) }
    }

    /// Runs a plan of so many tasks.
    pub(crate) async fn run(&mut self, plan: Vec<u8>, tasks: usize) -> Result<Fetched> {
        let mut job = self.submit(plan).await?;
        let results = self.wait_for(&mut job).await?;
        self.fetch_all(results, tasks).await
    }

    async fn has_executor(&mut self) -> Result<bool, tonic::transport::Error> {
        let mut probe = http::Request::new(tonic::body::Body::empty());
        *probe.uri_mut() = http::Uri::from_static("/readyz");
        std::future::poll_fn(|context| self.channel.poll_ready(context)).await?;
        Ok(self.channel.call(probe).await?.status() != http::StatusCode::SERVICE_UNAVAILABLE)
    }

    async fn submit(&mut self, plan: Vec<u8>) -> Result<Job> {
        let session = Uuid::new_v4().to_string();
        let one_ticket_each =
            KeyValuePair { key: BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK.into(), value: Some("1".into()) };
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan)),
            settings: vec![one_ticket_each],
            session_id: session.clone(),
            operation_id: session.clone(),
        });
        insert_version_header(request.metadata_mut());
        let response = self.grpc.execute_query(request).await.map_err(|status| self.lost(status.message()))?;
        match response.into_inner().result {
            Some(Submitted::Success(job)) => Ok(Job { client: self.clone(), id: job.job_id, session, running: true }),
            refusal => Err(Error::unsupported(format!(
                "the scheduler at {} refused the job ({refusal:?}); it must be a lakecull-scheduler",
                self.address
            ))),
        }
    }

    async fn wait_for(&mut self, job: &mut Job) -> Result<Vec<PartitionLocation>> {
        let started = Instant::now();
        let (mut last_heard, mut last_staffed) = (started, started);
        loop {
            let response = self.grpc.get_job_status(GetJobStatusParams { job_id: job.id.clone() }).await;
            match response.map(|response| response.into_inner().status.and_then(|status| status.status)) {
                Ok(Some(Status::Successful(done))) => {
                    job.running = false;
                    return Ok(done.partition_location);
                }
                Ok(Some(Status::Failed(failed))) => {
                    job.running = false;
                    let error = wire::failure_in(&failed.error).unwrap_or_else(|| Error::unavailable(failed.error));
                    return Err(error.context(format!("the scan on {} failed, so nothing was committed", self.address)));
                }
                Ok(Some(Status::Queued(_) | Status::Running(_))) => last_heard = Instant::now(),
                _ if last_heard.elapsed() < UNHEARD_PATIENCE => {}
                Ok(None) => return Err(self.lost("it has forgotten the job")),
                Err(status) => return Err(self.lost(&root_cause(&status))),
            }
            if last_staffed.elapsed() > POLL_PAUSES.1 {
                match self.has_executor().await {
                    Ok(true) => last_staffed = Instant::now(),
                    Ok(false) if last_staffed.elapsed() > UNSTAFFED_PATIENCE => return Err(self.unstaffed()),
                    Ok(false) | Err(_) => {}
                }
            }
            tokio::time::sleep((started.elapsed() / 32).clamp(POLL_PAUSES.0, POLL_PAUSES.1)).await;
        }
    }

    /// Ballista also lists the results of lost executors, before those that replace them. Asking for one can take
    /// until the timeout, so the last come first, and an executor that has failed once is not asked again.
    async fn fetch_all(&mut self, results: Vec<PartitionLocation>, tasks: usize) -> Result<Fetched> {
        let (host, port) = (self.address.host(), self.address.port());
        // The scheduler passes results on, so the client need not be able to reach the executors.
        let proxy = BallistaClient::try_new(host, port, MESSAGE_BYTES, false, None, 1, 0, 0, 0).await;
        let proxy = proxy.map_err(|error| self.lost(&error.to_string()))?;
        let failed = Mutex::new(HashSet::new());
        let failed = || failed.lock().unwrap_or_else(PoisonError::into_inner);
        let fetches = results.into_iter().rev().filter_map(|result| {
            let executor = result.executor_meta.as_ref().map(|executor| executor.id.clone());
            let proxy = (!failed().contains(&executor)).then(|| proxy.clone())?;
            Some(async move { (executor, fetch(proxy, result).await) })
        });
        let mut fetches = stream::iter(fetches).buffer_unordered(RESULTS_FETCHED_AT_ONCE).boxed();
        let mut fetched = Fetched::default();
        while fetched.replies.len() < tasks
            && let Some((executor, outcome)) = fetches.next().await
        {
            match outcome {
                Ok(replies) => fetched.replies.extend(replies),
                Err(error) => {
                    failed().insert(executor);
                    fetched.trouble = Some(error.to_string());
                    self.has_executor().await.map_err(|error| self.lost(&root_cause(&error)))?;
                }
            }
        }
        Ok(fetched)
    }

    fn unstaffed(&self) -> Error {
        let address = &self.address;
        let remedy = format!("start one with `lakecull-executor --scheduler {address}`");
        Error::unavailable(format!("the scheduler at {address} has no executor, so nothing was committed; {remedy}"))
    }

    fn lost(&self, cause: &str) -> Error {
        let remedy = "nothing was committed, so run the delete again once it is back";
        Error::unavailable(format!("lost the scheduler at {} ({cause}); {remedy}", self.address))
    }
}

/// The replies in one result, all or none.
async fn fetch(
    mut proxy: BallistaClient,
    result: PartitionLocation,
) -> Result<HashMap<u64, Vec<u8>>, Box<dyn StdError + Send + Sync>> {
    let layout = result.layout();
    let (executor, partition) = result.executor_meta.zip(result.partition_id).ok_or("a result has no location")?;
    let (port, partition) = (u16::try_from(executor.port)?, partition.into());
    let request =
        proxy.fetch_partition_proxied(&executor.id, &partition, result.file_id, layout, &executor.host, port, true);
    let mut batches = tokio::time::timeout(PATIENCE, request).await??;
    let mut replies = HashMap::<u64, Vec<u8>>::new();
    while let Some(batch) = tokio::time::timeout(PATIENCE, batches.try_next()).await?? {
        for (task, piece) in plan::pieces(&batch).ok_or("a result has other columns than a reply")? {
            replies.entry(task).or_default().extend_from_slice(piece);
        }
    }
    Ok(replies)
}

fn root_cause(error: &(dyn StdError + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().map(ToString::to_string).unwrap_or_default()
}

/// A submitted job. Dropping it asks the cluster to stop it and to free what it holds.
///
/// Nothing depends on the request arriving: once the lease has ended, the job's next task fails, and the job with it.
struct Job {
    client: Client,
    id: String,
    session: String,
    running: bool,
}

impl Drop for Job {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (mut grpc, running) = (self.client.grpc.clone(), self.running);
        let (job_id, session_id) = (self.id.clone(), self.session.clone());
        runtime.spawn(async move {
            if running {
                grpc.cancel_job(CancelJobParams { job_id }).await?;
            } else {
                grpc.clean_job_data(CleanJobDataParams { job_id, ..Default::default() }).await?;
            }
            grpc.remove_session(RemoveSessionParams { session_id }).await
        });
    }
}
