//! Giving space back: expiry and cleanup. Neither adds a snapshot, so neither goes through the commit loop.
//!
//! `survey` finds the files that nothing needs, `cleanup` chooses among them by age, and `remover` is the only code
//! that removes a file which a snapshot once named.

mod cleanup;
mod expire;
mod remover;
mod survey;

pub use cleanup::{CleanupReport, Orphans, RemovedFile};
pub use expire::ExpireReport;
pub(super) use remover::FileRemover;
