//! Waiting for a busy catalog.

use std::time::{Duration, Instant};

use lakecull_core::{Error, Result};
use lakecull_sql::{Dialect, ErrorClass, Pool, SqlError};

/// Decides whether a transaction that failed before its commit is tried again, and when.
pub(crate) struct Backoff<'a> {
    pool: &'a Pool,
    lock_wait: Duration,
    started: Instant,
    tries: u32,
    transient_errors: u32,
    warned: bool,
}

impl<'a> Backoff<'a> {
    /// A connection may have gone stale, and a flush may drop a table under a reader. Neither happens often in a row.
    const MAX_TRANSIENT_ERRORS: u32 = 3;

    pub(crate) fn new(pool: &'a Pool, lock_wait: Duration) -> Self {
        Self { pool, lock_wait, started: Instant::now(), tries: 0, transient_errors: 0, warned: false }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.lock_wait.saturating_sub(self.started.elapsed())
    }

    /// A server that cannot be reached is reported at once.
    pub(crate) async fn after_connecting(&mut self, error: SqlError) -> Result<()> {
        if error.class() == ErrorClass::Busy { self.after(error.into()).await } else { Err(error.into()) }
    }

    /// Returns when it is time to try again, or with the error to report.
    pub(crate) async fn after(&mut self, error: Error) -> Result<()> {
        match SqlError::class_of(&error) {
            Some(ErrorClass::Busy | ErrorClass::Duplicate) if self.time_left().is_zero() => {
                let remedy = match self.pool.dialect() {
                    // Its own message names the program and the remedy.
                    Dialect::DuckDb => "",
                    _ => "; end the transaction that another program has open on it, and run again",
                };
                Err(error.context(format_args!("gave up after waiting {:.0?} for the catalog{remedy}", self.lock_wait)))
            }
            Some(ErrorClass::Busy | ErrorClass::Duplicate) => {
                tokio::time::sleep(self.pause(&error)).await;
                Ok(())
            }
            Some(class @ (ErrorClass::Lost | ErrorClass::Missing))
                if self.transient_errors < Self::MAX_TRANSIENT_ERRORS =>
            {
                self.transient_errors += 1;
                if class == ErrorClass::Lost {
                    self.pool.discard_idle();
                }
                Ok(())
            }
            _ => Err(error),
        }
    }

    /// A file has no queue for its lock, so the longer a process has waited, the more often it tries. That keeps
    /// newcomers from starving it. Newcomers try seldom, or a crowd of them would take the CPU from the lock's holder.
    fn pause(&mut self, obstacle: &Error) -> Duration {
        self.tries += 1;
        let waited = self.started.elapsed();
        if waited > Duration::from_secs(5) && !std::mem::replace(&mut self.warned, true) {
            match self.pool.dialect() {
                Dialect::DuckDb => tracing::warn!("waiting for the catalog: {obstacle}"),
                _ => tracing::warn!("waiting for another program to end its transaction on {}", self.pool.address()),
            }
        }
        let longest_micros = match waited.as_millis() {
            _ if self.tries <= 3 => 2_000 << self.tries,
            0..1_000 => 60_000,
            1_000..3_000 => 30_000,
            3_000..10_000 => 12_000,
            _ => 4_000,
        };
        Duration::from_micros(fastrand::u64(0..longest_micros))
    }
}
