use anyhow::Result;
use clap::Args;

use crate::backend::Backend;
use crate::process::Run;
use crate::python::Python;
use crate::servers::Servers;
use crate::workspace::{Profile, Workspace};

#[derive(Args)]
pub(crate) struct Bench {
    /// Passed to the benchmark
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl Bench {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let mut bench = Python::prepare(workspace).await?.module("bench");
        let floor = match std::env::var_os("LAKECULL_FLOOR") {
            Some(path) => std::fs::canonicalize(path)?,
            None => workspace.build("--example floor", Profile::Release).await?.join("examples/floor"),
        };
        let mut words = self.arguments.iter().flat_map(|argument| argument.split([',', '=']));
        let needs_everything = words.any(|word| matches!(word, "sql" | "cluster"));
        let profile = if needs_everything { Profile::ReleaseWithEverything } else { Profile::Release };
        bench.env("LAKECULL_BIN", workspace.lakecull(profile).await?).env("LAKECULL_FLOOR", floor);
        let servers = Servers::start(&Backend::named_in(&self.arguments)).await?;
        bench.args(&self.arguments).envs(servers.environment.clone()).run().await
    }
}
