use anyhow::Result;
use clap::Args;

use crate::backend::{Backend, Selection};
use crate::process::Run;
use crate::servers::Servers;
use crate::workspace::Workspace;

#[derive(Args, Default)]
pub(crate) struct Conformance {
    #[command(flatten)]
    backends: Selection,
    /// Only tests whose name, after the backend's, starts like this
    #[arg(default_value = "")]
    prefix: String,
    /// Leave out the tests that `cargo test` runs
    #[arg(long)]
    only_ignored: bool,
}

impl Conformance {
    /// What is left after `cargo test --workspace`.
    pub(crate) fn after_cargo_test() -> Self {
        Self { only_ignored: true, ..Self::default() }
    }

    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        for &backend in self.backends.or(&Backend::ALL) {
            let servers = Servers::start(&[backend]).await?;
            let mut test = workspace.cargo("test --workspace --test conformance --");
            test.arg(if self.only_ignored { "--ignored" } else { "--include-ignored" });
            test.arg(format!("{}::{}", backend.name(), self.prefix));
            test.envs(servers.environment.clone()).run_some_tests().await?;
        }
        Ok(())
    }
}
