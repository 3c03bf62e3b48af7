use anyhow::Result;
use clap::Args;

use crate::backend::{Backend, Selection};
use crate::process::Run;
use crate::python::Python;
use crate::servers::Servers;
use crate::workspace::{Profile, Workspace};

#[derive(Args, Default)]
pub(crate) struct Interop {
    #[command(flatten)]
    backends: Selection,
    /// Only these folders or files of tests/python
    #[arg(long, value_delimiter = ',')]
    suite: Vec<String>,
    /// Passed to pytest
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Interop {
    pub(crate) fn on(backend: Vec<Backend>) -> Self {
        Self { backends: Selection { backend }, ..Self::default() }
    }

    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let backends = self.backends.or(&Backend::ALL);
        let mut pytest = Python::prepare(workspace).await?.module("pytest --ignore=iceberg/spark");
        if self.suite.is_empty() && backends.iter().any(|backend| Backend::DUCKLAKE.contains(backend)) {
            pytest.args(["interop", "races", "s3"]);
        }
        if self.suite.is_empty() && backends.contains(&Backend::Duckdb) {
            pytest.arg("duckdb_file");
        }
        if self.suite.is_empty() && backends.contains(&Backend::Iceberg) {
            pytest.arg("iceberg");
        }
        pytest.args(&self.suite).args(&self.arguments).env("LAKECULL_BIN", workspace.lakecull(Profile::Debug).await?);
        let servers = Servers::start(backends).await?;
        pytest.envs(servers.environment.clone()).run().await
    }
}
