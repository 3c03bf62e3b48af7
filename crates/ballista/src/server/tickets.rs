//! Has Ballista bring the shares of one job to executors.

use std::time::Duration;

use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::execute_query_result::Result as Submitted;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{
    CancelJobParams, ExecuteQueryParams, GetJobStatusParams, KeyValuePair, RemoveSessionParams,
};
use ballista_core::version::insert_version_header;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tonic::Request;

use super::{Outcome, plan};
use crate::wire::Id;

/// Ballista hears that a task has ended a moment after the client has its reply.
const LAST_REPORTS: Duration = Duration::from_secs(5);

pub(super) type Ballista = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

pub(super) struct Tickets {
    ballista: Ballista,
    job: Id,
    /// Ballista's own jobs.
    submitted: Vec<String>,
}

impl Tickets {
    pub(super) fn new(ballista: Ballista, job: Id) -> Self {
        Self { ballista, job, submitted: Vec::new() }
    }

    /// A failure is only logged, since shares that do not start are given tickets again.
    pub(super) async fn issue(&mut self, shares: &[u32]) {
        match self.submit(shares).await {
            Ok(submitted) => self.submitted.push(submitted),
            Err(error) => log::error!("Ballista refused job {}: {error}", self.job),
        }
    }

    /// Ends those of Ballista's jobs that still wait, whether for an executor or for a report that was lost.
    pub(super) async fn withdraw(&mut self) {
        for job_id in std::mem::take(&mut self.submitted) {
            let status =
                self.ballista.get_job_status(Request::new(GetJobStatusParams { job_id: job_id.clone() })).await;
            let status = status.ok().and_then(|status| status.into_inner().status?.status);
            if matches!(status, Some(Status::Queued(_) | Status::Running(_))) {
                let _ = SchedulerGrpc::cancel_job(&self.ballista, Request::new(CancelJobParams { job_id })).await;
            }
        }
    }

    pub(super) async fn close(mut self) {
        tokio::time::sleep(LAST_REPORTS).await;
        self.withdraw().await;
        let _ =
            self.ballista.remove_session(Request::new(RemoveSessionParams { session_id: self.job.to_string() })).await;
    }

    async fn submit(&self, shares: &[u32]) -> Outcome<String> {
        let one_share_each =
            KeyValuePair { key: BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK.into(), value: Some("1".into()) };
        let mut request = Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan::encode(self.job, shares)?)),
            settings: vec![one_share_each],
            session_id: self.job.to_string(),
            operation_id: self.job.to_string(),
        });
        insert_version_header(request.metadata_mut());
        match self.ballista.execute_query(request).await?.into_inner().result {
            Some(Submitted::Success(job)) => Ok(job.job_id),
            refusal => Err(format!("{refusal:?}").into()),
        }
    }
}
