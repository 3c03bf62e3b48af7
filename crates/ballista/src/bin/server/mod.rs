//! What the scheduler and the executor have in common.

use std::error::Error;
use std::net::IpAddr;
use std::process::ExitCode;

use clap::Args;

/// Predicates are read recursively.
const STACK_BYTES: usize = 8 << 20;

#[derive(Args)]
pub(crate) struct Host {
    /// The address to listen on; 0.0.0.0 for all
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub(crate) bind_host: IpAddr,
    /// The name by which the rest of the cluster reaches this machine [default: the address to listen on]
    #[arg(long, value_name = "HOST")]
    external_host: Option<String>,
}

impl Host {
    /// As in a URL, since Ballista joins it to a port as text.
    pub(crate) fn bound(&self) -> String {
        if self.bind_host.is_ipv6() { format!("[{}]", self.bind_host) } else { self.bind_host.to_string() }
    }

    pub(crate) fn external(&self) -> Result<String, &'static str> {
        match &self.external_host {
            Some(host) => Ok(host.clone()),
            None if self.bind_host.is_unspecified() => Err("say with --external-host how others reach this machine"),
            None => Ok(self.bound()),
        }
    }
}

pub(crate) fn run(server: impl Future<Output = Result<(), Box<dyn Error>>>) -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info")).init();
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    match runtime.map_err(Box::from).and_then(|runtime| runtime.block_on(server)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
