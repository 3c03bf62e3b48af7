//! How many calls on local files run at once.
//!
//! Each takes a thread. On a fast disk, starting threads costs more than the calls do, so few run at first. A slow disk
//! or a network mount earns more.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use lakecull_core::Result;
use tokio::sync::Semaphore;

use crate::storage::joined;

const FIRST_TURNS: usize = 8;
const MOST_TURNS: usize = 64;
/// Each call that takes this long adds a turn.
const SLOW_CALL: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub(crate) struct Disk {
    free: Semaphore,
    turns: AtomicUsize,
}

impl Default for Disk {
    fn default() -> Self {
        Self { free: Semaphore::new(FIRST_TURNS), turns: AtomicUsize::new(FIRST_TURNS) }
    }
}

impl Disk {
    /// Runs a blocking call when its turn comes.
    pub(crate) async fn call<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let _turn = self.free.acquire().await;
        let timed = || {
            let start = Instant::now();
            (work(), start.elapsed())
        };
        let (outcome, time) = joined(tokio::task::spawn_blocking(timed).await)?;
        self.note(time);
        Ok(outcome)
    }

    fn note(&self, time: Duration) {
        let one_more = |turns| (turns < MOST_TURNS).then_some(turns + 1);
        if time >= SLOW_CALL && self.turns.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok() {
            self.free.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slow_calls_add_turns_and_only_up_to_the_limit() {
        let disk = Disk::default();
        disk.note(SLOW_CALL / 2);
        disk.note(SLOW_CALL);
        assert_eq!(disk.free.available_permits(), FIRST_TURNS + 1);
        (0..100).for_each(|_| disk.note(SLOW_CALL));
        assert_eq!(disk.free.available_permits(), MOST_TURNS);
    }
}
