//! Cuts text into records and cells, remembering lines and quotes.

use std::sync::Arc;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use lakecull_core::{Error, Result};

use super::decode::{BYTE_ORDER_MARK, Text, line_breaks, past_line_break};
use super::escapes;
use crate::ReadOptions;

/// A task's records end at whichever of these comes first.
const MOST_RECORDS: usize = 16_384;
const MOST_BYTES: usize = 2 << 20;
const MOST_CELLS: usize = 20_000;
const NEVER_CLOSES: &str = "a quote opens here and never closes; use `ReadOptions::quotes(false)` if quotes are plain \
                            text, or `ReadOptions::backslash_escapes` if backslashes escape them";
const TEXT_AFTER_QUOTE: &str = "text follows a closing quote; write a quote inside a quoted value twice, or use \
                                `ReadOptions::backslash_escapes` if backslashes escape it, or \
                                `ReadOptions::quotes(false)` if quotes are plain text";

/// Consecutive records of one file. A blank line is a record of one empty cell.
pub(crate) struct Records {
    pub(super) name: Arc<str>,
    text: String,
    index: Index,
    /// Whether nothing follows.
    pub(super) ends_file: bool,
}

#[derive(Default)]
struct Index {
    /// Where each cell ends in the text, and its kind.
    cells: Vec<(usize, CellKind)>,
    /// Where each record ends among the cells, and its first line.
    records: Vec<(usize, u64)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    records: &'a Records,
    first: usize,
    pub(super) width: usize,
    pub(super) line: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cell<'a> {
    pub(crate) text: &'a str,
    pub(crate) kind: CellKind,
}

/// How a cell was written. Those from `Number` on are found only in workbooks.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum CellKind {
    #[default]
    Bare,
    Quoted,
    /// `\N` among backslash escapes.
    Null,
    /// The text has a point and no grouping. The cell's format may show it in another way.
    Number {
        is_as_shown: bool,
    },
    /// The text is in ISO 8601.
    Date {
        is_as_shown: bool,
    },
    /// Such as `#N/A`.
    Error,
    /// A formula without a value.
    Uncalculated,
    /// A formula that sums up its own column.
    Total,
    /// Covered by the first cell of a merged range.
    Merged,
}

/// Collects records for a task.
#[derive(Default)]
pub(super) struct RecordsBuilder {
    text: Vec<u8>,
    index: Index,
}

impl RecordsBuilder {
    #[inline]
    pub(super) fn push_cell(&mut self, text: &[u8], kind: CellKind) {
        self.text.extend_from_slice(text);
        self.index.cells.push((self.text.len(), kind));
    }

    pub(super) fn end_record(&mut self, line: u64) {
        self.index.records.push((self.index.cells.len(), line));
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + self.index.cells.len() * 8
    }

    pub(super) fn is_full(&self, most_records: usize) -> bool {
        self.index.records.len() >= most_records.min(MOST_RECORDS) || self.bytes() >= MOST_BYTES
    }

    /// Leaves the builder empty.
    pub(super) fn finish(&mut self, name: &Arc<str>, ends_file: bool) -> Result<Records> {
        let Self { text, index } = std::mem::take(self);
        let text = String::from_utf8(text).map_err(|error| Error::invalid(format!("{name}: {error}")))?;
        Ok(Records { name: Arc::clone(name), text, index, ends_file })
    }
}

impl Records {
    pub(crate) fn len(&self) -> usize {
        self.index.records.len()
    }

    pub(super) fn get(&self, index: usize) -> Record<'_> {
        let first = index.checked_sub(1).map_or(0, |previous| self.index.records[previous].0);
        let (end, line) = self.index.records[index];
        Record { records: self, first, width: end - first, line }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The file, with the line of a record.
    pub(crate) fn location(&self, index: Option<usize>) -> String {
        index.map_or_else(|| self.name.to_string(), |index| self.get(index).location())
    }
}

impl<'a> Record<'a> {
    /// Empty beyond the record's end.
    #[inline]
    pub(crate) fn cell(self, position: usize) -> Cell<'a> {
        if position >= self.width {
            return Cell::default();
        }
        let cells = &self.records.index.cells;
        let start = (self.first + position).checked_sub(1).map_or(0, |previous| cells[previous].0);
        let (end, kind) = cells[self.first + position];
        Cell { text: &self.records.text[start..end], kind }
    }

    pub(super) fn cells(self) -> impl DoubleEndedIterator<Item = Cell<'a>> + ExactSizeIterator + Clone {
        (0..self.width).map(move |position| self.cell(position))
    }

    /// The width without the blank cells at the end; 0 for a blank row.
    pub(super) fn filled_width(self) -> usize {
        self.cells().rposition(|cell| !cell.is_blank()).map_or(0, |last| last + 1)
    }

    pub(crate) fn location(self) -> String {
        format!("{}, line {}", self.records.name, self.line)
    }

    pub(super) fn fault(self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}: {why}", self.location()))
    }
}

impl<'a> Cell<'a> {
    /// The text without the spaces round it, and without the byte order mark that joining files leaves before it.
    #[inline]
    pub(crate) fn trimmed(self) -> &'a str {
        let is_tight = |end: Option<&u8>| end.is_some_and(u8::is_ascii_graphic);
        if is_tight(self.text.as_bytes().first()) && is_tight(self.text.as_bytes().last()) {
            return self.text;
        }
        if self.is_quoted() { self.text.trim() } else { self.text.trim_start_matches(BYTE_ORDER_MARK).trim() }
    }

    /// The text as a column's name. Quotes keep its spaces, since a table's column can have them too.
    pub(super) fn name(self) -> &'a str {
        if self.is_quoted() && !self.is_blank() { self.text } else { self.trimmed() }
    }

    pub(super) fn is_quoted(self) -> bool {
        self.kind == CellKind::Quoted
    }

    pub(super) fn is_quoted_or_empty(self) -> bool {
        self.is_quoted() || self.text.is_empty()
    }

    pub(super) fn is_blank(self) -> bool {
        self.trimmed().is_empty()
    }
}

enum Step {
    /// The bytes and the lines that the record took.
    Record(usize, u64),
    NeedsMore,
    Fault(&'static str),
}

/// Reads records with one delimiter; with none, whole lines.
pub(crate) struct Splitter {
    csv: Option<(u8, Reader)>,
    has_quotes: bool,
    has_escapes: bool,
    records: RecordsBuilder,
}

impl Splitter {
    pub(crate) fn new(delimiter: Option<u8>, options: &ReadOptions) -> Self {
        let csv = delimiter.map(|delimiter| (delimiter, ReaderBuilder::new().delimiter(delimiter).build()));
        let (has_quotes, has_escapes) = (csv.is_some() && !options.ignore_quotes, options.backslash_escapes);
        Self { csv, has_quotes, has_escapes, records: RecordsBuilder::default() }
    }

    pub(super) fn of_lines() -> Self {
        Self::new(None, &ReadOptions::default())
    }

    /// A task's worth of records, and no more than `most`; none at the end of the file.
    pub(crate) fn next_records(&mut self, text: &mut Text, most: usize) -> Result<Option<Records>> {
        while !self.records.is_full(most) {
            match self.record(text.pending().as_bytes(), text.line, text.is_complete()) {
                Step::Record(bytes, lines) => text.consume(bytes, lines),
                Step::NeedsMore if !text.is_complete() => text.fill()?,
                Step::NeedsMore => break,
                Step::Fault(why) => return Err(text.fault(text.line, why)),
            }
        }
        let records = self.records.finish(&text.name, text.is_complete() && text.pending().is_empty())?;
        Ok((records.len() > 0).then_some(records))
    }

    /// Up to `count` of the pending records, which stay pending. A malformed line stands as a record of one cell,
    /// since it may be a title, or be malformed only under this delimiter.
    pub(super) fn preview(&mut self, text: &Text, count: usize) -> Result<Records> {
        let (mut rest, mut line) = (text.pending().as_bytes(), text.line);
        while self.records.index.records.len() < count {
            let mut step = self.record(rest, line, text.is_complete());
            if let Step::Fault(_) = step {
                step = self.whole_line(rest, line, text.is_complete());
            }
            let Step::Record(bytes, lines) = step else { break };
            (rest, line) = (&rest[bytes..], line + lines);
        }
        self.records.finish(&text.name, text.is_complete() && rest.is_empty())
    }

    fn record(&mut self, input: &[u8], line: u64, is_complete: bool) -> Step {
        // A byte order mark from joined files must not hide a quote. Before anything else it may be part of a value.
        let hides_quote = self.has_quotes && input.starts_with("\u{feff}\"".as_bytes());
        let start = if hides_quote { BYTE_ORDER_MARK.len_utf8() } else { 0 };
        let kept = (self.records.text.len(), self.records.index.cells.len());
        let step = self.delimited(&input[start..], line, is_complete);
        if let Step::Record(bytes, lines) = step {
            return Step::Record(start + bytes, lines);
        }
        self.records.text.truncate(kept.0);
        self.records.index.cells.truncate(kept.1);
        step
    }

    fn whole_line(&mut self, input: &[u8], line: u64, is_complete: bool) -> Step {
        let Some(end) = memchr::memchr2(b'\n', b'\r', input) else { return Step::NeedsMore };
        let Some(length) = past_line_break(input, end, is_complete) else { return Step::NeedsMore };
        self.records.push_cell(&input[..end], CellKind::Bare);
        self.records.end_record(line);
        Step::Record(length, 1)
    }

    fn delimited(&mut self, input: &[u8], line: u64, is_complete: bool) -> Step {
        let Some((delimiter, reader)) = &mut self.csv else { return self.whole_line(input, line, is_complete) };
        let (mut at, mut lines) = (0, 1);
        for _ in 0..MOST_CELLS {
            let spaces = input[at..].iter().take_while(|byte| **byte == b' ' && *byte != delimiter).count();
            let is_quoted = self.has_quotes && input.get(at + spaces) == Some(&b'"');
            let value = &mut self.records.text;
            let kind = if self.has_escapes {
                let start = if is_quoted { at + spaces + 1 } else { at };
                let (length, kind) =
                    match escapes::read_field(&input[start..], *delimiter, is_quoted, self.has_quotes, value) {
                        Ok(Some(field)) => field,
                        Ok(None) if !is_complete || input.is_empty() => return Step::NeedsMore,
                        Ok(None) => return Step::Fault("the file ends inside quotes or after a backslash"),
                        Err(why) => return Step::Fault(why),
                    };
                lines += line_breaks(&input[start..start + length]);
                at = start + length;
                // An empty line is padding more often than it is a row with an empty string.
                if at == 0 && input[at] != *delimiter { CellKind::Bare } else { kind }
            } else if is_quoted {
                let start = at + spaces;
                let Some(length) = unquote(reader, &input[start..], value) else {
                    return if is_complete { Step::Fault(NEVER_CLOSES) } else { Step::NeedsMore };
                };
                let raw = &input[start..start + length];
                let closed = raw.trim_ascii_end();
                // The reader accepts a stray quote, and would take the lines up to the next one for a single value.
                if !is_well_quoted(closed) {
                    return Step::Fault(TEXT_AFTER_QUOTE);
                }
                value.truncate(value.len() - (raw.len() - closed.len()));
                lines += line_breaks(raw);
                at = start + length;
                CellKind::Quoted
            } else {
                let Some(length) = memchr::memchr3(*delimiter, b'\n', b'\r', &input[at..]) else {
                    return Step::NeedsMore;
                };
                value.extend_from_slice(&input[at..at + length]);
                at += length;
                CellKind::Bare
            };
            self.records.index.cells.push((value.len(), kind));
            if input[at] != *delimiter {
                let Some(length) = past_line_break(input, at, is_complete) else { return Step::NeedsMore };
                self.records.end_record(line);
                return Step::Record(length, lines);
            }
            at += 1;
        }
        Step::Fault("the line has more than 20,000 fields")
    }
}

/// Appends the value of the quoted cell that starts the input. Returns the cell's length, if it ends there.
fn unquote(reader: &mut Reader, input: &[u8], value: &mut Vec<u8>) -> Option<usize> {
    // Without this test, a quote that never closes would have all that follows it copied.
    memchr::memchr(b'"', &input[1..])?;
    reader.reset();
    let (mut at, mut piece) = (0, [0; 256]);
    while at < input.len() {
        let (result, read, written) = reader.read_field(&input[at..], &mut piece);
        at += read;
        value.extend_from_slice(&piece[..written]);
        if let ReadFieldResult::Field { .. } = result {
            return Some(at - 1);
        }
    }
    None
}

fn is_well_quoted(cell: &[u8]) -> bool {
    let [b'"', inner @ .., b'"'] = cell else { return false };
    let mut quotes = memchr::memchr_iter(b'"', inner);
    while let Some(quote) = quotes.next() {
        if quotes.next() != Some(quote + 1) {
            return false;
        }
    }
    true
}
