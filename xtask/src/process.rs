//! Running a program, where failure is an error.

use std::ffi::OsStr;
use std::process::{ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // `cargo run` sets these for xtask. Some build scripts watch them, and would rebuild on each switch to plain cargo.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command.kill_on_drop(true);
    command
}

pub(crate) trait Run {
    async fn run(&mut self) -> Result<()>;

    /// Its standard output, unprinted.
    async fn read(&mut self) -> Result<String>;

    /// Runs `cargo test`, which counts a filter that matches nothing as success.
    async fn run_some_tests(&mut self) -> Result<()>;
}

impl Run for Command {
    async fn run(&mut self) -> Result<()> {
        let started = announce(self);
        let status = self.status().await.with_context(|| format!("cannot start `{}`", describe(self)))?;
        eprintln!("({:.0?})", started.elapsed());
        check(self, status)
    }

    async fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().await;
        let output = output.with_context(|| format!("cannot start `{}`", describe(self)))?;
        check(self, output.status)?;
        Ok(String::from_utf8(output.stdout)?)
    }

    async fn run_some_tests(&mut self) -> Result<()> {
        let started = announce(self);
        let mut child = self.stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no pipe from cargo")?).split(b'\n');
        let mut any_passed = false;
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line);
            println!("{line}");
            any_passed |= reports_a_pass(&line);
        }
        let status = child.wait().await?;
        eprintln!("({:.0?})", started.elapsed());
        check(self, status)?;
        ensure!(any_passed, "`{}` ran no test", describe(self));
        Ok(())
    }
}

fn reports_a_pass(line: &str) -> bool {
    line.strip_prefix("test result: ok. ").is_some_and(|counts| !counts.starts_with("0 passed"))
}

fn announce(command: &Command) -> Instant {
    eprintln!("$ {}", describe(command));
    Instant::now()
}

fn check(command: &Command, status: ExitStatus) -> Result<()> {
    ensure!(status.success(), "`{}` failed ({status})", describe(command));
    Ok(())
}

/// Without the environment, where URLs hold passwords.
fn describe(command: &Command) -> String {
    let command = command.as_std();
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_filtered_everything_out_is_no_pass() {
        assert!(reports_a_pass("test result: ok. 10 passed; 0 failed; 0 ignored"));
        assert!(!reports_a_pass("test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 90 filtered out"));
    }
}
