//! Text files and sheets as people save them. Rows, keys and type inference all read through here.

mod decode;
mod delimited;
mod documents;
mod escapes;
mod grid;
mod header;
mod preview;
mod records;
mod sheet_values;
mod title;
mod totals;

pub(crate) use decode::{BYTE_ORDER_MARK, Text, unreadable};
pub use delimited::needs_csv_quotes;
pub(crate) use delimited::read;
pub(crate) use documents::Documents;
pub(crate) use grid::{Grid, SheetRow, SheetRows};
#[cfg(test)]
pub(crate) use records::Splitter;
pub(crate) use records::{CellKind, Records};
