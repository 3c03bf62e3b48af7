use anyhow::Result;

use crate::process::{Run, command};
use crate::python::Python;
use crate::workspace::Workspace;

/// The quickest checks come first.
pub(crate) async fn run(workspace: &Workspace) -> Result<()> {
    workspace.cargo("fmt --all --check").run().await?;
    command("actionlint").current_dir(&workspace.root).run().await?;
    workspace.cargo("deny check --deny warnings licenses bans sources").run().await?;
    let python = Python::prepare(workspace).await?;
    for check in ["ruff check", "ruff format --check", "mypy"] {
        python.module(check).run().await?;
    }
    // The Python package has its settings in the root's pyproject.toml.
    for check in ["ruff check crates/python", "ruff format --check crates/python", "mypy"] {
        python.module(check).current_dir(&workspace.root).run().await?;
    }
    workspace.cargo("clippy --workspace --all-targets --all-features -- -D warnings").run().await?;
    workspace.cargo("doc --workspace --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings").run().await
}
