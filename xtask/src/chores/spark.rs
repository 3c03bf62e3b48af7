use anyhow::Result;
use clap::Args;

use crate::process::Run;
use crate::python::Python;
use crate::workspace::{Profile, Workspace};

#[derive(Args)]
pub(crate) struct Spark {
    /// Passed to pytest
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Spark {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let requirements = ["requirements.txt", "iceberg/spark/requirements.txt"];
        let mut pytest =
            Python::with_requirements(workspace, "spark", &requirements).await?.module("pytest iceberg/spark");
        pytest.args(&self.arguments).env("LAKECULL_BIN", workspace.lakecull(Profile::Debug).await?).run().await
    }
}
