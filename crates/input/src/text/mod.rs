//! Text files as people save them. Rows, keys and type inference all read through here.

mod date;
mod decode;
mod delimited;
mod header;
mod number;
mod records;
mod spelling;

pub(super) use date::DateFormat;
pub(super) use decode::Text;
pub(super) use delimited::{Table, read};
pub(super) use records::{Records, Splitter};
pub(super) use spelling::Spelling;
