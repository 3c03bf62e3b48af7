use lakecull_core::{Error, ErrorKind, Result};
use tokio::sync::watch;

/// Asks a change to stop. Clones share one request.
///
/// Unlike dropping the future, this always yields an answer: a change that has not sent its commit removes its files
/// and fails with `Cancelled`; one that has waits for the outcome and reports it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(watch::Sender<bool>);

impl Cancel {
    /// A request that has not been made yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the request.
    pub fn cancel(&self) {
        self.0.send_replace(true);
    }

    /// Whether the request has been made.
    pub fn is_cancelled(&self) -> bool {
        *self.0.borrow()
    }

    /// Runs work that commits nothing. If the request comes first, drops it and fails with `Cancelled`.
    #[doc(hidden)]
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut requests = self.0.subscribe();
        tokio::select! {
            biased;
            _ = requests.wait_for(|cancelled| *cancelled) => Err(stopped()),
            result = work => result,
        }
    }

    /// For long work on another thread, which dropping a future does not stop.
    pub(super) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(stopped()) } else { Ok(()) }
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Cancelled, "stopped on request; nothing was committed")
}
