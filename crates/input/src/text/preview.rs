//! The first records of a file, under each delimiter that it may have.

use foldhash::HashMap;
use lakecull_core::Result;
use lakecull_core::value::excerpt;

use super::decode::Text;
use super::records::{Record, Records, Splitter};
use crate::{InputFormat, ReadOptions};

/// In order of preference.
const DELIMITERS: [u8; 4] = *b",;\t|";
pub(super) const PREVIEW_RECORDS: usize = 100;

/// The start of a file under one delimiter.
pub(super) struct Preview {
    /// None for plain lines.
    pub(super) delimiter: Option<u8>,
    pub(super) records: Records,
    /// The index of the record that names the columns.
    pub(super) header: Option<usize>,
    pub(super) is_sheet: bool,
}

impl Preview {
    /// One preview for each possible delimiter, the preferred one first. Their records stay pending in the text.
    pub(super) fn all(text: &mut Text, options: &ReadOptions) -> Result<Vec<Self>> {
        let delimiters = if options.format == Some(InputFormat::Lines) {
            vec![None]
        } else {
            let declared = declared_delimiter(text.pending());
            text.skip_lines(declared.is_some().into())?;
            options.delimiter_byte()?.or(declared).map_or_else(|| DELIMITERS.map(Some).into(), |one| vec![Some(one)])
        };
        let mut wanted = PREVIEW_RECORDS;
        loop {
            let previews = delimiters.iter().map(|delimiter| {
                let records = Splitter::new(*delimiter, options).preview(text, wanted)?;
                Ok(Self { delimiter: *delimiter, records, header: None, is_sheet: false })
            });
            let previews = previews.collect::<Result<Vec<_>>>()?;
            let is_enough = |preview: &Self| preview.records.ends_file || preview.filled().nth(1).is_some();
            let found = previews[0].records.len();
            if previews.iter().any(is_enough) {
                return Ok(previews);
            } else if found == wanted && wanted < PREVIEW_RECORDS << 10 {
                wanted *= 4;
            } else if found < wanted && !text.is_complete() {
                drop(previews);
                text.fill()?;
            } else if previews[0].filled().next().is_some() || text.pending().trim().is_empty() {
                return Ok(previews);
            } else {
                let why = "over 100,000 blank lines begin here; pass over them with `ReadOptions::skip_rows`";
                return Err(text.fault(text.line, why));
            }
        }
    }

    /// A sheet's text is read as if tabs divided it, since they say nothing of the decimal separator.
    pub(super) fn of_sheet(records: Records) -> Self {
        Self { delimiter: Some(b'\t'), records, header: None, is_sheet: true }
    }

    /// The records that are not blank, with their indexes.
    pub(super) fn filled(&self) -> impl Iterator<Item = (usize, Record<'_>)> + Clone {
        self.records.iter().enumerate().filter(|(_, record)| record.filled_width() > 0)
    }

    /// The filled records below the header.
    pub(super) fn data(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.filled().filter(|(index, _)| self.header.is_none_or(|header| *index > header)).map(|(_, record)| record)
    }

    /// How many records share the commonest width above 1, and that width; zeros if they are a minority.
    pub(super) fn regularity(&self) -> (usize, usize) {
        let mut counts = HashMap::<usize, usize>::default();
        for (_, record) in self.filled() {
            *counts.entry(record.width).or_default() += 1;
        }
        let commonest = counts.iter().filter(|(width, _)| **width > 1).map(|(width, count)| (*count, *width)).max();
        commonest.filter(|(count, _)| count * 2 >= counts.values().sum()).unwrap_or_default()
    }

    /// A record, for a message.
    pub(super) fn shown(&self, record: Record<'_>) -> String {
        let cells: Vec<&str> = record.cells().take(record.filled_width()).map(|cell| cell.text).collect();
        excerpt(&cells.join(&char::from(self.delimiter.unwrap_or(b',')).to_string()))
    }
}

/// The delimiter in a first line such as `sep=;`, which Excel obeys.
fn declared_delimiter(text: &str) -> Option<u8> {
    let (start, rest) = text.as_bytes().split_at_checked(4)?;
    match rest {
        [delimiter @ (b'\t' | b' ' | b'!' | b'#'..=b'~'), b'\r' | b'\n', ..] if start.eq_ignore_ascii_case(b"sep=") => {
            Some(*delimiter)
        }
        _ => None,
    }
}
