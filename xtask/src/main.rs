//! The chores of the workspace: `cargo xtask --help` lists them.

mod backend;
mod chores;
mod process;
mod python;
mod servers;
mod workspace;

use anyhow::{Result, bail};
use clap::Parser;

use crate::chores::Chore;
use crate::workspace::Workspace;

#[tokio::main]
async fn main() -> Result<()> {
    let chore = Chore::parse();
    let workspace = Workspace::locate().await?;
    // Dropping the chore removes its containers and ends its processes, which dying of the signal would not.
    tokio::select! {
        result = chore.run(&workspace) => result,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}
