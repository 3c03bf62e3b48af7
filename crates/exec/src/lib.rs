//! The scans, writes and commit loop of lakecull. This crate knows files, and no catalog.

pub mod input;
pub mod ops;
pub mod read;
pub mod write;

/// The result of a spawned task, whose panic goes on in the caller.
pub(crate) fn joined<T>(task: Result<lakecull_core::Result<T>, tokio::task::JoinError>) -> lakecull_core::Result<T> {
    match task.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(lakecull_core::Error::new(lakecull_core::ErrorKind::Cancelled, "the runtime shut down")),
    }
}
