use anyhow::Result;
use clap::Args;

use crate::backend::Backend;
use crate::process::Run;
use crate::python::Python;
use crate::servers::Servers;
use crate::workspace::{Profile, Workspace};

#[derive(Args)]
pub(crate) struct Differential {
    /// Passed to the generator, such as --seed, --runs, --seconds and --backend
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub(crate) arguments: Vec<String>,
}

impl Differential {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let mut generator = Python::prepare(workspace).await?.module("differential");
        generator.args(&self.arguments).env("LAKECULL_BIN", workspace.lakecull(Profile::Debug).await?);
        let servers = Servers::start(&Backend::named_in(&self.arguments)).await?;
        generator.envs(servers.environment.clone()).run().await
    }
}
