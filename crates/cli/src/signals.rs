//! Ctrl-C and SIGTERM. The first asks the change to stop and waits for its answer; a second ends the process.

use std::time::{Duration, Instant};

use lakecull::{Cancel, Error, Result};

use crate::{host, output};

const OUTCOME_UNKNOWN: i32 = 5;
/// `timeout` signals both its child and their process group, and that is one request.
const ECHO: Duration = Duration::from_millis(500);

/// The request that the first signal makes.
pub(crate) fn listen() -> Result<Cancel> {
    if let Some(host) = host::current() {
        return Ok(host.listen());
    }
    let mut signals =
        Signals::new().map_err(|error| Error::unavailable(format!("signals cannot be handled: {error}")))?;
    let cancel = Cancel::new();
    let request = cancel.clone();
    tokio::spawn(async move {
        signals.next().await;
        request.cancel();
        output::warning("stopping; interrupt again to quit without learning the outcome");
        let first = Instant::now();
        while first.elapsed() < ECHO {
            signals.next().await;
        }
        output::error("interrupted twice, so the outcome is unknown; see `lakecull history`");
        std::process::exit(OUTCOME_UNKNOWN);
    });
    Ok(cancel)
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
