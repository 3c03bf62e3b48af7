//! How far a compressed file may expand.

use lakecull_core::{Error, Result};

/// Ordinary exports shrink to a fifth or a tenth, and deflate cannot do better than a thousandth.
pub(crate) const DEFAULT_RATIO: u64 = 200;
/// Any file may expand by this much, since it costs little.
const ALLOWANCE: u64 = 32 << 20;

/// The most times its own size that a file may expand to.
#[derive(Clone, Copy)]
pub(crate) struct ExpansionLimit(pub(crate) u64);

impl ExpansionLimit {
    /// Whether `unpacked` bytes are within the limit even without the allowance.
    pub(crate) fn is_ordinary(self, packed: u64, unpacked: u64) -> bool {
        unpacked <= packed.saturating_mul(self.0)
    }

    pub(crate) fn check(self, packed: u64, unpacked: u64) -> Result<()> {
        if self.is_ordinary(packed, unpacked.saturating_sub(ALLOWANCE)) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "it expands past the limit of {} times its size plus 32 MiB; if you trust it, raise that with \
             `ReadOptions::max_expansion`",
            self.0
        )))
    }
}
