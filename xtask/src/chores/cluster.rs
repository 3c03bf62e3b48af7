use anyhow::Result;
use clap::Args;

use crate::process::Run;
use crate::python::Python;
use crate::workspace::{Profile, Workspace};

#[derive(Args, Default)]
pub(crate) struct Cluster {
    /// Passed to pytest
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Cluster {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let mut pytest = Python::prepare(workspace).await?.module("pytest cluster");
        pytest.env("LAKECULL_BIN", workspace.lakecull(Profile::Debug).await?).env("LAKECULL_BACKENDS", "sqlite");
        pytest.args(&self.arguments).run().await
    }
}
