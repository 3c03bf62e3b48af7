use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_lakecull");
pub(crate) const LAKE: &str = "ducklake:sqlite:lake.sqlite";

/// A folder to run commands in.
pub(crate) struct Sandbox(TempDir);

pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{}", self.stderr);
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Sandbox {
    pub(crate) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Table `t` holds the ids below 3,000, in three partitions of a thousand.
    pub(crate) fn with_table() -> Self {
        let sandbox = Self::empty();
        let rows: String = (0..3000).map(|id| format!("{id},{}\n", id / 1000)).collect();
        sandbox.write("rows.csv", &format!("id,part\n{rows}"));
        sandbox.on_table("append", &["--from", "rows.csv", "--create", "--partition-by", "part"]).exits(0);
        sandbox
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path().join(name), text).unwrap();
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Command::new(BINARY).args(arguments).current_dir(self.path()).output().unwrap().into()
    }

    pub(crate) fn on_table(&self, command: &str, flags: &[&str]) -> Ran {
        self.run(&[&[command, LAKE, "t"], flags].concat())
    }

    /// Runs a script that stops at its first failure, with the binary on its path.
    pub(crate) fn shell(&self, script: &str) -> Ran {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).env("PATH", path).current_dir(self.path());
        bash.output().unwrap().into()
    }

    pub(crate) fn count(&self) -> u64 {
        self.on_table("scan", &["--count"]).exits(0).stdout.trim().parse().unwrap()
    }
}
