//! Ctrl-C and SIGTERM. The first asks the change to stop and waits for its answer; a second ends the process.

use lakecull::{Cancel, Error, ErrorKind, Result};
use tokio::sync::watch;

use crate::output;

const OUTCOME_UNKNOWN: i32 = 5;

pub(crate) struct Interrupts {
    cancel: Cancel,
    interrupted: watch::Receiver<bool>,
}

impl Interrupts {
    pub(crate) fn listen() -> Result<Self> {
        let mut signals =
            Signals::new().map_err(|error| Error::unavailable(format!("signals cannot be handled: {error}")))?;
        let (cancel, (notify, interrupted)) = (Cancel::new(), watch::channel(false));
        let request = cancel.clone();
        tokio::spawn(async move {
            signals.next().await;
            request.cancel();
            notify.send_replace(true);
            output::warning("stopping; interrupt again to quit without learning the outcome");
            signals.next().await;
            output::error("interrupted twice, so the outcome is unknown; see `lakecull history`");
            std::process::exit(OUTCOME_UNKNOWN);
        });
        Ok(Self { cancel, interrupted })
    }

    pub(crate) fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// Runs work that changes no rows, such as connecting.
    pub(crate) async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut interrupted = self.interrupted.clone();
        tokio::select! {
            result = work => result,
            _ = interrupted.changed() => Err(Error::new(ErrorKind::Cancelled, "stopped on request; nothing was committed")),
        }
    }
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
