//! Conditions as a table's history records them.
//!
//! The history outlives the rows that a delete removes, so `mask` hides the literals that may identify a person.
//! `recorded` reads such a text back, for an undo that must know which rows a later change may have matched.

mod literals;
mod mask;
mod recorded;

pub use self::recorded::RecordedCondition;
