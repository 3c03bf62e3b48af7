//! The threads that decode, one per core, and tasks that end with their owner.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll};

use futures::future::try_join_all;
use lakecull_core::{Error, ErrorKind, Result};
use lakecull_storage::joined;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

/// Predicates are walked recursively.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will come back as an error that names a damaged file.
///
/// The Parquet library panics on some damaged pages. A program's panic hook can ask this, and then print nothing.
pub fn panic_becomes_error() -> bool {
    DECODING.get()
}

/// The number of jobs that run at once.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
    *CORES
}

/// Queues work on the file at `location`. A panic, which damaged bytes can cause in a decoder, becomes an error.
///
/// A job reads local bytes only once it runs, so a long queue holds no buffers.
pub(crate) fn decode<T: Send + 'static>(location: &str, work: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
    let location = location.to_owned();
    compute(move || decoding(&location, work))
}

/// Runs a decoder of the file at `location` on this thread, and turns its panic into an error.
pub(crate) fn decoding<T>(location: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_decoding = DECODING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    DECODING.set(was_decoding);
    outcome.unwrap_or_else(|panic| Err(damaged(location, panic_message(&*panic))))
}

/// The error for a file whose bytes contradict its format or its catalog entry.
pub(crate) fn damaged(location: &str, cause: impl Display) -> Error {
    Error::corrupt(format!("{location} is damaged: {cause}; restore it from a backup"))
}

/// Applies `work` to each item on up to `threads` cores. Items start in order, and the results keep that order.
pub(crate) async fn map_on_cores<T: Send + 'static, U: Send + 'static>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> Result<U> + Send + Sync + 'static,
) -> Result<Vec<U>> {
    let threads = threads.clamp(1, cores()).min(items.len());
    let shared = Arc::new((Mutex::new(items.into_iter().enumerate()), work));
    let jobs = (0..threads).map(|_| {
        let shared = Arc::clone(&shared);
        compute(move || {
            let (waiting, work) = &*shared;
            let taken = std::iter::from_fn(|| waiting.lock().unwrap_or_else(PoisonError::into_inner).next());
            taken.map(|(index, item)| Ok((index, work(item)?))).collect::<Result<Vec<_>>>()
        })
    });
    let mut results: Vec<_> = try_join_all(jobs).await?.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Queues work that waits for nothing. However much is queued, it takes one thread per core.
pub fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
    Task(match &Pool::of_this_process().runtime {
        Some(pool) => pool.spawn_blocking(work),
        None => tokio::task::spawn_blocking(work),
    })
}

/// Only the blocking pool of this runtime is used. Unlike the caller's, it is no larger than the machine, so a thread that
/// finishes one job takes the next without waking anyone.
struct Pool {
    process: u32,
    runtime: Option<Runtime>,
    /// A forked process has none of its parent's threads, so it adds a pool of its own.
    after_fork: OnceLock<Box<Pool>>,
}

impl Pool {
    fn of_this_process() -> &'static Self {
        static FIRST: LazyLock<Pool> = LazyLock::new(Pool::new);
        let mut pool = &*FIRST;
        while pool.after_fork.get().is_some() || pool.process != std::process::id() {
            pool = pool.after_fork.get_or_init(|| Box::new(Self::new()));
        }
        pool
    }

    fn new() -> Self {
        let mut builder = Builder::new_current_thread();
        builder.max_blocking_threads(cores()).thread_name("lakecull-decode").thread_stack_size(STACK_BYTES);
        Self { process: std::process::id(), runtime: builder.build().ok(), after_fork: OnceLock::new() }
    }
}

/// Starts a future that makes progress even while its owner is busy with something else.
pub(crate) fn spawn<T: Send + 'static>(future: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
    Task(tokio::spawn(future))
}

/// Waits for a share of a budget. It comes back when the permit is dropped.
pub(crate) async fn reserve(budget: Arc<Semaphore>, share: u32) -> Result<OwnedSemaphorePermit> {
    budget.acquire_many_owned(share).await.map_err(|_| Error::new(ErrorKind::Cancelled, "the work has stopped"))
}

/// Work under way. Dropping it cancels what has not started.
#[derive(Debug)]
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|task| joined(task)?)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("its decoder failed")
}
