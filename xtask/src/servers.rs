//! Database servers for a chore: those that the environment names, or else throwaway containers.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use testcontainers::bollard::models::PortBinding;
use testcontainers::core::{Mount, WaitFor};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

use crate::backend::Backend;

/// How to run a server from its official image, or from one that takes the same variables and arguments.
struct Recipe {
    url_variable: &'static str,
    image_variable: &'static str,
    official_image: &'static str,
    port: u16,
    environment: [(&'static str, &'static str); 2],
    command: &'static str,
    /// Kept in memory.
    data: &'static str,
    /// On standard error. The temporary server that sets up an official image never prints this there.
    ready: &'static str,
    login: &'static str,
}

const POSTGRES: Recipe = Recipe {
    url_variable: "LAKECULL_POSTGRES_URL",
    image_variable: "LAKECULL_POSTGRES_IMAGE",
    official_image: "postgres:18",
    port: 5432,
    environment: [("POSTGRES_PASSWORD", "lakecull-test"), ("POSTGRES_DB", "lakecull")],
    command: "postgres -c max_connections=500 -c fsync=off -c full_page_writes=off",
    data: "/var/lib/postgresql",
    ready: "database system is ready to accept connections",
    login: "postgres://postgres:lakecull-test",
};

const MYSQL: Recipe = Recipe {
    url_variable: "LAKECULL_MYSQL_URL",
    image_variable: "LAKECULL_MYSQL_IMAGE",
    official_image: "mysql:8.4",
    port: 3306,
    environment: [("MYSQL_ROOT_PASSWORD", "lakecull-test"), ("MYSQL_DATABASE", "lakecull")],
    command: "mysqld --max-connections=500 --mysqlx=OFF --skip-log-bin --innodb-flush-log-at-trx-commit=0",
    data: "/var/lib/mysql",
    ready: "port: 3306 ",
    login: "mysql://root:lakecull-test",
};

/// Dropping this removes the containers.
#[derive(Default)]
pub(crate) struct Servers {
    /// Variables that tell the tests which backends to use, and where their servers are.
    pub(crate) environment: Vec<(&'static str, String)>,
    containers: Vec<ContainerAsync<GenericImage>>,
}

impl Servers {
    pub(crate) async fn start(backends: &[Backend]) -> Result<Self> {
        let mut servers = Self::default();
        let ducklake = Backend::DUCKLAKE.into_iter().filter(|backend| backends.contains(backend));
        let names: Vec<_> = ducklake.map(Backend::name).collect();
        if !names.is_empty() {
            servers.environment.push(("LAKECULL_BACKENDS", names.join(",")));
        }
        // Iceberg's SQL catalog is tested on PostgreSQL too.
        if backends.contains(&Backend::Postgres) || backends.contains(&Backend::Iceberg) {
            servers.provide(&POSTGRES).await?;
        }
        if backends.contains(&Backend::Mysql) {
            servers.provide(&MYSQL).await?;
        }
        Ok(servers)
    }

    async fn provide(&mut self, recipe: &Recipe) -> Result<()> {
        let Recipe { url_variable, image_variable, .. } = recipe;
        if variable(url_variable).is_some() {
            return Ok(());
        }
        let image = variable(image_variable).unwrap_or_else(|| recipe.official_image.to_owned());
        eprintln!("starting {image}");
        let container = recipe.start(&image).await.with_context(|| {
            format!(
                "cannot run {image}. Start Docker, or name another image in {image_variable}, or set {url_variable} \
                 to the URL of a running server on which the tests may create databases"
            )
        })?;
        let port = container.get_host_port_ipv4(recipe.port).await?;
        self.environment.push((url_variable, format!("{}@127.0.0.1:{port}/lakecull", recipe.login)));
        self.containers.push(container);
        Ok(())
    }
}

impl Recipe {
    async fn start(&self, image: &str) -> Result<ContainerAsync<GenericImage>> {
        let (name, tag) = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"));
        let port = format!("{}/tcp", self.port);
        let request = GenericImage::new(name, tag)
            .with_exposed_port(self.port.into())
            .with_wait_for(WaitFor::message_on_stderr(self.ready))
            .with_cmd(self.command.split(' '))
            .with_mount(Mount::tmpfs_mount(self.data))
            .with_label("lakecull.xtask", variable("LAKECULL_RUN_ID").unwrap_or_default())
            .with_startup_timeout(Duration::from_secs(180))
            // The password is no secret, so the port is not published beyond this machine.
            .with_host_config_modifier(move |host| {
                let loopback = PortBinding { host_ip: Some("127.0.0.1".to_owned()), host_port: None };
                host.publish_all_ports = Some(false);
                host.port_bindings = Some(HashMap::from([(port.clone(), Some(vec![loopback]))]));
            });
        let request = self.environment.iter().fold(request, |request, (key, value)| request.with_env_var(*key, *value));
        Ok(request.start().await?)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
