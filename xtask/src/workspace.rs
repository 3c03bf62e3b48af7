use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::process::Command;

use crate::process::{Run, command};

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Profile {
    Debug,
    Release,
    ReleaseWithEverything,
}

impl Workspace {
    pub(crate) async fn locate() -> Result<Self> {
        let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).read().await?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let path =
            |key: &str| metadata[key].as_str().map(PathBuf::from).with_context(|| format!("cargo gave no {key}"));
        Ok(Self { root: path("workspace_root")?, target: path("target_directory")? })
    }

    /// Cargo with these words. Select targets with `--workspace`, not `-p`, which rebuilds the dependencies with
    /// other features.
    pub(crate) fn cargo(&self, words: &str) -> Command {
        let mut cargo = cargo();
        cargo.current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target).args(words.split(' '));
        cargo
    }

    /// The binary that `LAKECULL_BIN` names, or else a fresh build: for tests with every feature, for measuring as
    /// users install it. With every feature, the cluster's servers are beside it.
    pub(crate) async fn lakecull(&self, profile: Profile) -> Result<PathBuf> {
        let target = match profile {
            // An example brings in the dev-dependencies, so this shares the features, and the build, of `cargo test`.
            Profile::Debug => "--bins --example datafusion --all-features",
            Profile::Release => "--bin lakecull",
            Profile::ReleaseWithEverything => {
                "--bin lakecull --bin lakecull-scheduler --bin lakecull-executor --all-features"
            }
        };
        match std::env::var_os("LAKECULL_BIN") {
            Some(path) => std::fs::canonicalize(path).context("LAKECULL_BIN names no file"),
            None => Ok(self.build(target, profile).await?.join("lakecull")),
        }
    }

    /// Builds targets and gives the profile's output folder.
    pub(crate) async fn build(&self, targets: &str, profile: Profile) -> Result<PathBuf> {
        let (flag, folder) = if profile == Profile::Debug { ("", "debug") } else { (" --release", "release") };
        self.cargo(&format!("build --workspace {targets}{flag}")).run().await?;
        Ok(self.target.join(folder))
    }
}

fn cargo() -> Command {
    command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}
