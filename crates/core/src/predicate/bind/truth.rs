//! Sets of SQL's three truth values. A single one is an `Option<bool>`, with None for NULL.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TruthSet {
    pub(super) true_: bool,
    pub(super) false_: bool,
    pub(super) null: bool,
}

impl TruthSet {
    fn when(wanted: impl Fn(Option<bool>) -> bool) -> Self {
        Self { true_: wanted(Some(true)), false_: wanted(Some(false)), null: wanted(None) }
    }

    pub(super) fn only(truth: Option<bool>) -> Self {
        Self::when(|other| other == truth)
    }

    pub(super) fn has(self, truth: Option<bool>) -> bool {
        match truth {
            Some(true) => self.true_,
            Some(false) => self.false_,
            None => self.null,
        }
    }

    /// What is wanted of `x` when this is wanted of `function(x)`.
    pub(super) fn through(self, function: impl Fn(Option<bool>) -> Option<bool>) -> Self {
        Self::when(|truth| self.has(function(truth)))
    }

    pub(super) fn negated(self) -> Self {
        self.through(|truth| truth.map(|truth| !truth))
    }
}
