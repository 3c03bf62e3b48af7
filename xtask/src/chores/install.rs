//! What a user gets, built and run outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use tokio::process::Command;

use crate::backend::Backend;
use crate::process::{Run, command};
use crate::servers::Servers;
use crate::workspace::Workspace;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SCRATCH_PROGRAM: &str = include_str!("../../../crates/lakecull/examples/postgres.rs");
const UNWANTED: [&str; 6] =
    ["sqlx-sqlite", "libsqlite3-sys", "sqlx-mysql", "datafusion", "ballista-core", "lakecull-catalog-iceberg"];

#[derive(Args, Default)]
pub(crate) struct Install {
    /// Also install the packaged command line with `sql` and `cluster`, and the cluster's servers
    #[arg(long)]
    all_features: bool,
}

impl Install {
    pub(crate) async fn run(self, workspace: &Workspace) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let outside = Outside { workspace, folder: folder.path() };

        // This is the last commit, without whatever has changed since.
        let url = format!("file://{}", workspace.root.display());
        outside.install("from-git").args(["--git", &url, "lakecull-cli"]).run().await?;
        outside.deletes_rows("from-git").await?;

        outside.unpack_packages().await?;
        let packaged = |name: &str| outside.folder.join(format!("{name}-{VERSION}"));
        let features = self.all_features.then_some("--all-features");
        outside.install("packaged").arg("--path").arg(packaged("lakecull-cli")).args(features).run().await?;
        outside.deletes_rows("packaged").await?;
        if self.all_features {
            outside.install("packaged").arg("--path").arg(packaged("lakecull-ballista")).run().await?;
            for server in ["lakecull-scheduler", "lakecull-executor"] {
                command(outside.folder.join("packaged/bin").join(server)).arg("--version").run().await?;
            }
        }
        outside.postgres_alone().await
    }
}

/// A folder that is in no workspace. It shares only the target folder.
struct Outside<'a> {
    workspace: &'a Workspace,
    folder: &'a Path,
}

impl Outside<'_> {
    fn cargo(&self, words: &str) -> Command {
        let mut cargo = self.workspace.cargo(words);
        // As in the workspace, so that the builds here can share their dependencies.
        cargo.current_dir(self.folder).env("CARGO_PROFILE_DEV_DEBUG", "false");
        cargo
    }

    fn install(&self, root: &str) -> Command {
        let mut install = self.cargo("install --debug --locked --root");
        install.arg(self.folder.join(root));
        install
    }

    async fn deletes_rows(&self, root: &str) -> Result<()> {
        let folder = self.folder.join(root);
        fs::write(folder.join("rows.csv"), "id\n1\n2\n3\n")?;
        let lakecull = async |verb: &str, flags: &[&str]| {
            let mut lakecull = command(folder.join("bin/lakecull"));
            lakecull.current_dir(&folder).args([verb, "ducklake:sqlite:lake.sqlite", "t"]).args(flags).read().await
        };
        lakecull("append", &["--from", "rows.csv", "--create"]).await?;
        lakecull("delete", &["--where", "id = 2"]).await?;
        let rows = lakecull("scan", &[]).await?;
        ensure!(rows == "id\n1\n3\n", "the lakecull installed in {root} left these rows: {rows:?}");
        Ok(())
    }

    /// Packages the workspace, and has the unpacked crates stand in for the registry's.
    async fn unpack_packages(&self) -> Result<()> {
        let packages = self.workspace.target.join("package");
        if packages.exists() {
            fs::remove_dir_all(&packages)?;
        }
        // Installing them is the verification, and builds each dependency once.
        let words = "package --workspace --exclude xtask --exclude lakecull-tests --exclude lakecull-python \
                     --no-verify --allow-dirty --locked";
        self.workspace.cargo(words).run().await?;
        let mut patches = String::from("[patch.crates-io]\n");
        for entry in fs::read_dir(&packages)? {
            let file = entry?.path();
            let name = file.file_name().and_then(|name| name.to_str()?.strip_suffix(&format!("-{VERSION}.crate")));
            let Some(name) = name else { continue };
            // Packed files are dated long ago, and Cargo would take the build of an earlier run for theirs.
            command("tar").arg("-xmzf").arg(&file).current_dir(self.folder).read().await?;
            if name != "lakecull-cli" {
                patches += &format!("{name} = {{ path = \"{name}-{VERSION}\" }}\n");
            }
        }
        fs::create_dir(self.folder.join(".cargo"))?;
        fs::write(self.folder.join(".cargo/config.toml"), patches)?;
        for program in ["lakecull-cli", "lakecull-ballista"] {
            // The workspace's versions, less what this package does not need.
            let unpacked = self.folder.join(format!("{program}-{VERSION}"));
            fs::copy(self.workspace.root.join("Cargo.lock"), unpacked.join("Cargo.lock"))?;
            self.cargo("update --workspace --quiet").current_dir(unpacked).run().await?;
        }
        Ok(())
    }

    async fn postgres_alone(&self) -> Result<()> {
        let program = self.scratch_program()?;
        let tree = self.cargo("tree --edges=normal,build --prefix=none").current_dir(&program).read().await?;
        let builds = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
        ensure!(builds("postgres-protocol"), "the feature postgres lacks its driver");
        if let Some(unwanted) = UNWANTED.into_iter().find(|name| builds(name)) {
            bail!("a program with only the feature postgres builds {unwanted}");
        }
        let servers = Servers::start(&[Backend::Postgres]).await?;
        self.cargo("run").current_dir(&program).env("TMPDIR", self.folder).envs(servers.environment.clone()).run().await
    }

    fn scratch_program(&self) -> Result<PathBuf> {
        let program = self.folder.join("scratch");
        fs::create_dir_all(program.join("src"))?;
        let manifest = format!(
            "[package]\nname = \"scratch\"\nedition = \"2024\"\n\n[dependencies]\n\
             lakecull = {{ version = \"{VERSION}\", default-features = false, features = [\"postgres\"] }}\n\
             tokio = {{ version = \"1\", features = [\"macros\", \"rt\"] }}\n"
        );
        fs::write(program.join("Cargo.toml"), manifest)?;
        fs::write(program.join("src/main.rs"), SCRATCH_PROGRAM)?;
        fs::copy(self.workspace.root.join("Cargo.lock"), program.join("Cargo.lock"))?;
        Ok(program)
    }
}
