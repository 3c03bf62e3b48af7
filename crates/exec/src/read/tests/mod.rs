//! Tests of the readers and codecs, on files that they write themselves.

mod bits;
mod codecs;
mod columns;
mod deletes;
mod fixture;
mod footers;
mod fuzz;
mod random;
mod reader;
mod scans;
