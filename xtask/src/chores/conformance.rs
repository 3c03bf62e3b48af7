use anyhow::Result;
use clap::Args;

use crate::backend::{Backend, Selection};
use crate::process::Run;
use crate::python::Python;
use crate::servers::Servers;
use crate::workspace::Workspace;

/// Each transaction on a DuckDB file opens it anew, so `ci` runs only these groups there.
const DUCKDB_SAMPLE: [&str; 3] = ["delete::", "claim::", "reclaim::together"];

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
    #[arg(skip)]
    samples_duckdb: bool,
}

impl Conformance {
    /// What is left after `cargo test --workspace`.
    pub(crate) fn after_cargo_test() -> Self {
        Self { only_ignored: true, samples_duckdb: true, ..Self::default() }
    }

    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        for &backend in self.backends.or(&Backend::ALL) {
            let servers = Servers::start(&[backend]).await?;
            let mut test = workspace.cargo("test --workspace --test conformance --");
            test.arg(if self.only_ignored { "--ignored" } else { "--include-ignored" });
            // A filter matches anywhere in a name, and every backend has a group `beside_duckdb`.
            let module = if backend == Backend::Duckdb { "duckdb_file" } else { backend.name() };
            let is_sampled = backend == Backend::Duckdb && self.samples_duckdb;
            let prefixes = if is_sampled { &DUCKDB_SAMPLE[..] } else { &[self.prefix.as_str()] };
            test.args(prefixes.iter().map(|prefix| format!("{module}::{prefix}")));
            if backend == Backend::Duckdb && std::env::var_os("LAKECULL_DUCKDB").is_none() {
                test.env("LAKECULL_DUCKDB", Python::prepare(workspace).await?.duckdb().await?);
            }
            test.envs(servers.environment.clone()).run_some_tests().await?;
        }
        Ok(())
    }
}
