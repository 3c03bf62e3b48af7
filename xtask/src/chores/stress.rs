use anyhow::{Result, ensure};
use clap::Args;

use crate::backend::{Backend, Selection};
use crate::process::Run;
use crate::python::Python;
use crate::servers::Servers;
use crate::workspace::{Profile, Workspace};

#[derive(Args)]
pub(crate) struct Stress {
    #[command(flatten)]
    pub(crate) backends: Selection,
    /// Make 96 deletes with a debug build, not 2,000 with a release build
    #[arg(long)]
    pub(crate) short: bool,
}

impl Stress {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let backends = self.backends.or(&Backend::DUCKLAKE);
        ensure!(
            backends.iter().all(|one| Backend::DUCKLAKE.contains(one)),
            "the load test is for sqlite, postgres and mysql"
        );
        // A debug build cannot append 20 times a second beside the deletes, and its appends would only pile up.
        let (command, profile) = match self.short {
            true => ("stress --deletes=96 --appenders=4", Profile::Debug),
            false => ("stress", Profile::Release),
        };
        let mut stress = Python::prepare(workspace).await?.module(command);
        stress.env("LAKECULL_BIN", workspace.lakecull(profile).await?);
        let servers = Servers::start(backends).await?;
        stress.envs(servers.environment.clone()).run().await
    }
}
