//! The answer that each kind of test gives about a set of rows.

/// The outcomes that a test could have among some rows.
///
/// A missing fact can only add an outcome, so it may cost a scan but never changes which rows match.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outcomes {
    /// The condition may be TRUE for some row.
    pub(super) may_match: bool,
    /// It may be FALSE or NULL for some row.
    pub(super) may_fail: bool,
}

impl Outcomes {
    pub(super) const EITHER: Self = Self { may_match: true, may_fail: true };

    pub(super) fn negated(self) -> Self {
        Self { may_match: self.may_fail, may_fail: self.may_match }
    }

    /// Adds the outcome for one kind of row, such as the NULLs, if such a row may occur.
    pub(super) fn allow(&mut self, may_occur: bool, matches: bool) {
        self.may_match |= may_occur && matches;
        self.may_fail |= may_occur && !matches;
    }
}
