//! What `pip install` gives, built from a git URL and tested outside the checkout.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::backend::Backend;
use crate::process::{Run, command};
use crate::python::Python;
use crate::servers::Servers;
use crate::workspace::Workspace;

const PIP: &str = "pip --disable-pip-version-check";

#[derive(Args, Default)]
pub(crate) struct Wheel {
    /// Passed to pytest
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Wheel {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        shares_the_command_lines_build(workspace).await?;
        let python =
            Python::with_requirements(workspace, "wheel", &["requirements.txt", "wheel/requirements.txt"]).await?;
        let folder = tempfile::tempdir()?;
        let [repository, wheels, bare] = ["repository", "wheels", "bare"].map(|name| folder.path().join(name));

        commit_working_tree(workspace, &repository).await?;
        python
            .module(&format!("{PIP} wheel --verbose --no-cache-dir --wheel-dir"))
            .arg(&wheels)
            .arg(format!("git+file://{}", repository.display()))
            .env("CARGO_TARGET_DIR", &workspace.target)
            .env("MATURIN_PEP517_ARGS", "--profile dev --locked --compression-method stored")
            .run()
            .await?;

        python.module("venv").arg(&bare).run().await?;
        let mut install = command(bare.join("bin/python"));
        install.arg("-m").args(PIP.split(' ')).args(["install", "--no-index", "lakecull", "--find-links"]).arg(&wheels);
        install.current_dir(folder.path()).run().await?;

        let library = fs::read_dir(bare.join("lib"))?.next().context("the new environment has no library")??.path();
        let servers = Servers::start(&[Backend::Sqlite, Backend::Postgres]).await?;
        let mut pytest = python.module("pytest wheel");
        pytest.args(&self.arguments).envs(servers.environment.clone()).env("PYTHONPATH", library.join("site-packages"));
        pytest.run().await
    }
}

/// A repository whose one commit is the checkout as it is now, uncommitted changes included.
async fn commit_working_tree(workspace: &Workspace, repository: &Path) -> Result<()> {
    command("git").args(["init", "--quiet", "--bare"]).arg(repository).run().await?;
    for words in ["add --all", "-c user.name=xtask -c user.email=xtask@localhost commit --quiet --no-gpg-sign -m wheel"]
    {
        let mut git = command("git");
        git.current_dir(&workspace.root).env("GIT_DIR", repository).env("GIT_WORK_TREE", &workspace.root);
        git.args(words.split(' ')).run().await?;
    }
    Ok(())
}

/// If PyO3 turns on one more feature of a crate beneath Arrow, everything above that crate is built a second time.
async fn shares_the_command_lines_build(workspace: &Workspace) -> Result<()> {
    let crates = async |package: &str| -> Result<BTreeSet<String>> {
        let words = format!("tree {package} --edges=normal,build --prefix=none --format={{p}}[{{f}}]");
        let tree = workspace.cargo(&words).read().await?;
        Ok(tree.lines().map(|line| line.trim_end_matches(" (*)").to_owned()).collect())
    };
    let (ours, wheels) = (crates("-p lakecull-cli").await?, crates("-p lakecull-python --features=extension").await?);
    let differing: Vec<_> = ours.difference(&wheels).collect();
    ensure!(differing.is_empty(), "the wheel has other features of {differing:?}; add them in crates/cli/Cargo.toml");
    Ok(())
}
