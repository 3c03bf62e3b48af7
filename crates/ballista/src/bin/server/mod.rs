//! What the scheduler and the executor have in common.

use std::error::Error;
use std::net::IpAddr;
use std::process::ExitCode;

/// As in a URL, since Ballista joins it to a port as text.
pub(crate) fn as_host(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

pub(crate) fn run(server: impl Future<Output = Result<(), Box<dyn Error>>>) -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info")).init();
    let runtime = tokio::runtime::Runtime::new();
    match runtime.map_err(Box::from).and_then(|runtime| runtime.block_on(server)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
