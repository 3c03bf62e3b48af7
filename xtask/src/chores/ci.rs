use anyhow::Result;

use super::cluster::Cluster;
use super::conformance::Conformance;
use super::differential::Differential;
use super::features::Features;
use super::install::Install;
use super::interop::Interop;
use super::lint;
use super::stress::Stress;
use super::wheel::Wheel;
use crate::backend::{Backend, Selection};
use crate::process::Run;
use crate::workspace::Workspace;

pub(crate) async fn run(workspace: &Workspace) -> Result<()> {
    lint::run(workspace).await?;
    workspace.cargo("test --workspace").run_some_tests().await?;
    workspace.cargo("run --example datafusion --all-features").run().await?;
    Conformance::after_cargo_test().run(workspace).await?;
    // One pytest keeps only one core busy. Each side has servers of its own.
    let ducklake = Interop::on([&Backend::DUCKLAKE[..], &[Backend::Duckdb]].concat()).run(workspace);
    let others = async {
        Interop::on(vec![Backend::Iceberg]).run(workspace).await?;
        Cluster::default().run(workspace).await
    };
    tokio::try_join!(ducklake, others)?;
    let seeded_minute = ["--seed=1", "--runs=100000", "--seconds=60"];
    Differential { arguments: seeded_minute.map(String::from).into() }.run(workspace).await?;
    Stress { backends: Selection::default(), short: true }.run(workspace).await?;
    // These build the dependencies again, with fewer features.
    workspace.cargo("run -p lakecull --example quickstart").run().await?;
    Features::default().run(workspace).await?;
    Install::default().run(workspace).await?;
    // This reuses the dependencies of the command line that was just installed.
    Wheel::default().run(workspace).await
}
