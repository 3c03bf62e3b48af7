use std::fs;

use anyhow::{Result, ensure};
use clap::Args;

use crate::backend::Backend;
use crate::process::Run;
use crate::workspace::Workspace;

/// Features of `lakecull`, each with the crate that it alone may bring.
const DRIVERS: [(&str, &str); 7] = [
    ("sqlite", "sqlx-sqlite"),
    ("postgres", "postgres-protocol"),
    ("mysql", "sqlx-mysql"),
    ("duckdb", "lakecull-catalog-duckdb"),
    ("iceberg", "lakecull-catalog-iceberg"),
    ("sql", "lakecull-datafusion"),
    ("cluster", "lakecull-ballista"),
];

#[derive(Args, Default)]
pub(crate) struct Features {
    /// The features to check; by default, each backend's
    features: Vec<String>,
}

impl Features {
    pub(crate) async fn run(mut self, workspace: &Workspace) -> Result<()> {
        let lock = fs::read_to_string(workspace.root.join("Cargo.lock"))?;
        let duckdb = lock
            .lines()
            .find(|line| line.starts_with("name = ") && line.contains("duckdb") && !line.contains("lakecull"));
        ensure!(duckdb.is_none(), "Cargo.lock holds a DuckDB crate: {}", duckdb.unwrap_or_default());
        if self.features.is_empty() {
            self.features = Backend::ALL.map(|backend| backend.name().to_owned()).into();
        }
        for feature in &self.features {
            let alone = format!("--package lakecull --no-default-features --features={feature}");
            let tree = workspace.cargo(&format!("tree {alone} --edges=normal --prefix=none")).read().await?;
            let brings = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
            for (owner, driver) in DRIVERS {
                let present = brings(driver);
                let verb = if present { "brings" } else { "lacks" };
                ensure!(present == (owner == feature), "the feature {feature} {verb} the crate {driver}");
            }
            let needs_datafusion = feature == "sql";
            ensure!(needs_datafusion || !brings("datafusion"), "the feature {feature} brings DataFusion");
            workspace.cargo(&format!("check {alone}")).run().await?;
        }
        Ok(())
    }
}
