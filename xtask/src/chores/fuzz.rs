use anyhow::Result;
use clap::Args;

use crate::process::Run;
use crate::workspace::Workspace;

#[derive(Args)]
pub(crate) struct Fuzz {
    /// How long each test with `fuzz` in its name runs
    #[arg(long, default_value_t = 120)]
    seconds: u32,
    /// Only tests whose name holds this
    #[arg(default_value = "fuzz")]
    filter: String,
}

impl Fuzz {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let mut test = workspace.cargo("test --workspace --tests --");
        test.arg(self.filter).env("LAKECULL_FUZZ_SECONDS", self.seconds.to_string()).run_some_tests().await
    }
}
