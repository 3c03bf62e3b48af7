//! Tests of the readers and codecs, on files that they write themselves.

mod batch_sizes;
mod bits;
mod codecs;
mod columns;
mod deletes;
pub(crate) mod fixture;
mod footers;
mod fuzz;
mod key_counts;
mod random;
mod reader;
mod scans;
mod selections;
