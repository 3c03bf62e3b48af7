mod bench;
mod ci;
mod cluster;
mod conformance;
mod differential;
mod features;
mod fuzz;
mod install;
mod interop;
mod lint;
mod spark;
mod stress;
mod wheel;

use anyhow::Result;
use clap::Parser;

use crate::workspace::Workspace;

/// The chores of the lakecull workspace. docs/testing.md says what each needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
pub(crate) enum Chore {
    /// Run the conformance suite on each backend
    Conformance(conformance::Conformance),
    /// Test the binary beside DuckDB and PyIceberg: interop, races, faults and S3
    Interop(interop::Interop),
    /// Delete on a scheduler and two executors over S3, and kill them midway
    Cluster(cluster::Cluster),
    /// Compare random histories with a plain table
    #[command(disable_help_flag = true)]
    Differential(differential::Differential),
    /// Delete from the same files in many processes, and check that no delete is lost
    Stress(stress::Stress),
    /// Feed random input to the parsers
    Fuzz(fuzz::Fuzz),
    /// Measure a release build
    #[command(disable_help_flag = true)]
    Bench(bench::Bench),
    /// Test Iceberg tables beside Spark
    Spark(spark::Spark),
    /// Check that each feature builds alone and brings no other driver
    Features(features::Features),
    /// Install from git and from the packages, and run a program that has only the postgres feature
    Install(install::Install),
    /// Build the Python wheel from a git URL, install it in a clean environment and test it
    Wheel(wheel::Wheel),
    /// Run rustfmt, cargo-deny, clippy, rustdoc, ruff, mypy and actionlint
    Lint,
    /// Run all that CI runs
    Ci,
}

impl Chore {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        match self {
            Self::Conformance(chore) => chore.run(workspace).await,
            Self::Interop(chore) => chore.run(workspace).await,
            Self::Differential(chore) => chore.run(workspace).await,
            Self::Cluster(chore) => chore.run(workspace).await,
            Self::Stress(chore) => chore.run(workspace).await,
            Self::Fuzz(chore) => chore.run(workspace).await,
            Self::Bench(chore) => chore.run(workspace).await,
            Self::Spark(chore) => chore.run(workspace).await,
            Self::Features(chore) => chore.run(workspace).await,
            Self::Install(chore) => chore.run(workspace).await,
            Self::Wheel(chore) => chore.run(workspace).await,
            Self::Lint => lint::run(workspace).await,
            Self::Ci => ci::run(workspace).await,
        }
    }
}
