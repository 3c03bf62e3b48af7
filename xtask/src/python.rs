//! Python environments, kept in the target folder.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::process::{Run, command};
use crate::workspace::Workspace;

pub(crate) struct Python {
    interpreter: PathBuf,
    folder: PathBuf,
}

impl Python {
    /// The environment of every suite but Spark's.
    pub(crate) async fn prepare(workspace: &Workspace) -> Result<Self> {
        Self::with_requirements(workspace, "tests", &["requirements.txt"]).await
    }

    /// Makes the environment anew if its requirements have changed. `LAKECULL_PYTHON` names one to use as it is.
    pub(crate) async fn with_requirements(workspace: &Workspace, name: &str, files: &[&str]) -> Result<Self> {
        let folder = workspace.root.join("tests/python");
        if let Some(interpreter) = std::env::var_os("LAKECULL_PYTHON") {
            return Ok(Self { interpreter: interpreter.into(), folder });
        }
        let environment = workspace.target.join("python").join(name);
        let python = Self { interpreter: environment.join("bin/python"), folder };
        let read = |file: &&str| fs::read_to_string(python.folder.join(file)).context(format!("cannot read {file}"));
        let wanted = files.iter().map(read).collect::<Result<String>>()?;
        let stamp = environment.join("installed.txt");
        if !python.interpreter.exists() || fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
            let created = command("python3").args(["-m", "venv", "--clear"]).arg(&environment).run().await;
            created.context("this needs Python 3.11 or later, with its venv module, as `python3`")?;
            let requirements = files.iter().flat_map(|file| ["--requirement", file]);
            python.module("pip install --quiet --disable-pip-version-check").args(requirements).run().await?;
            fs::write(stamp, wanted)?;
        }
        Ok(python)
    }

    /// The `duckdb` program itself. The one on the environment's `PATH` is a script, which doubles the time to start.
    pub(crate) async fn duckdb(&self) -> Result<PathBuf> {
        let folder =
            command(&self.interpreter).args(["-c", "import duckdb_cli; print(*duckdb_cli.__path__)"]).read().await?;
        Ok(PathBuf::from(folder.trim_end()).join("duckdb"))
    }

    /// `python -m` with these words, in `tests/python`, with the environment's programs on the `PATH`.
    pub(crate) fn module(&self, words: &str) -> Command {
        let mut python = command(&self.interpreter);
        python.current_dir(&self.folder).arg("-m").args(words.split(' '));
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let folders = self.interpreter.parent().map(PathBuf::from).into_iter().chain(std::env::split_paths(&inherited));
        python.env("PATH", std::env::join_paths(folders).unwrap_or(inherited));
        python
    }
}
