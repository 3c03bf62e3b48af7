//! Text files as people save them. Rows, keys and type inference all read through here.

mod decode;
mod delimited;
mod header;
mod preview;
mod records;
mod title;
mod totals;

pub(crate) use decode::{BYTE_ORDER_MARK, Text, unreadable};
pub use delimited::needs_csv_quotes;
pub(crate) use delimited::{CsvFile, read};
pub(crate) use records::{Records, Splitter};
