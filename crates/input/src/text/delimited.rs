//! CSV and plain lines: from records to columns.

use std::sync::Arc;

use arrow::array::ArrayRef;
use lakecull_core::value::excerpt;
use lakecull_core::{Error, Result, Type};

use super::decode::Text;
use super::header::{Head, picks_by_position, positions_without_header};
use super::number::{Number, check_not_rounded};
use super::records::{Cell, Record, Records, Splitter};
use super::spelling::{Spelling, is_numeric};
use crate::names::means;
use crate::source::Sink;
use crate::target::{Chunk, Misfit, Target};

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];

/// What holds for a whole file.
pub(crate) struct Table {
    /// The columns, without unnamed ones that are empty.
    pub(crate) names: Vec<String>,
    /// Where each of them is in a record.
    pub(crate) positions: Vec<usize>,
    /// The other positions within `width`.
    unnamed: Vec<usize>,
    width: usize,
    /// More than `width` if every row ends in a delimiter and the header does not.
    row_width: usize,
    /// Whether any field but the first is read.
    can_shift: bool,
    header_line: Option<u64>,
    delimiter: Option<u8>,
    /// A space after each delimiter belongs to it.
    is_spaced: bool,
    /// Even numbers are quoted, so quotes cannot tell an empty string from NULL.
    quotes_everything: bool,
}

pub(crate) fn read(mut text: Text, target: &Arc<Target>, sink: &mut Sink<'_>) -> Result<()> {
    let table = Arc::new(Table::read(&mut text, target)?);
    let positions: Arc<[Option<usize>]> = table.bind(target).map_err(|error| text.fault(text.line, error))?.into();
    let mut splitter = table.splitter();
    while let Some(records) = splitter.next_job(&mut text)? {
        let (table, target, positions) = (Arc::clone(&table), Arc::clone(target), Arc::clone(&positions));
        sink(Box::new(move || table.convert(&records, &positions, &target)))?;
    }
    Ok(())
}

impl Table {
    pub(crate) fn read(text: &mut Text, target: &Target) -> Result<Self> {
        let head = Head::read(text, target)?;
        let header = head.header.map(|index| head.records.get(index));
        let first = header.or_else(|| head.data().next());
        let width = first.map_or(0, |first| first.width);
        let name = |position| header.map_or("", |header| header.cell(position).text.trim());
        let is_used = |position: &usize| match header {
            Some(_) => !name(*position).is_empty() || head.data().any(|record| !record.cell(*position).is_blank()),
            None => *position < target.fields.len() || head.data().any(|record| record.filled_width() > *position),
        };
        let (positions, unnamed): (Vec<usize>, _) = (0..width).partition(is_used);
        let names = positions.iter().map(|position| match name(*position) {
            "" => format!("column{}", position + 1),
            name => name.to_owned(),
        });
        let is_spaced =
            |first: Record<'_>| first.cells().skip(1).all(|cell| cell.is_quoted || cell.text.starts_with(' '));
        let is_number = |cell: Cell<'_>| cell.text.parse::<f64>().is_ok();
        let key_is_first = match (target.fields.as_slice(), header) {
            ([key], Some(_)) => target.is_keys() && means(name(0), key),
            ([_], None) => target.is_keys() && positions_without_header(target) == [0],
            _ => false,
        };
        Ok(Self {
            names: names.collect(),
            positions,
            unnamed,
            width,
            row_width: head.data().map(|record| record.width).min().unwrap_or(0).max(width),
            can_shift: width > 1 && !key_is_first,
            header_line: header.map(|header| header.line),
            delimiter: head.delimiter,
            is_spaced: first.is_some_and(|first| is_spaced(first) && first.cells().skip(1).any(|cell| !cell.is_quoted)),
            quotes_everything: target.fields.iter().any(|field| field.ty != Type::Varchar)
                && head.data().all(|record| record.cells().all(|cell| cell.is_quoted))
                && head.data().any(|record| record.cells().any(is_number)),
        })
    }

    pub(crate) fn splitter(&self) -> Splitter {
        Splitter::new(self.delimiter)
    }

    pub(crate) fn spelling<'a>(&self, target: &'a Target) -> Spelling<'a> {
        Spelling::new(target, self.delimiter == Some(b';'))
    }

    /// For each of the target's fields, its position in a record.
    fn bind(&self, target: &Target) -> Result<Vec<Option<usize>>> {
        if self.header_line.is_some() {
            let found = target.bind(&self.names)?;
            return Ok(found.into_iter().map(|column| column.map(|column| self.positions[column])).collect());
        }
        let positions = positions_without_header(target);
        let (given, wanted) = (self.names.len(), positions.iter().max().map_or(0, |last| last + 1));
        if self.width == 0 || given == wanted || (picks_by_position(target) && self.width >= wanted) {
            return Ok(positions.into_iter().map(Some).collect());
        }
        Err(Error::invalid(match target.is_keys() {
            true if given > wanted => format!(
                "there are {given} fields and no header, but the key has {wanted}; put each key on a line of its own, \
                 or pick fields by number, as in {}, or pass --input-format lines if each whole line is a key",
                target.rename_flag(0, "1")
            ),
            _ => format!("without a header, a line needs {wanted} fields, not {given}; is it another --delimiter?"),
        }))
    }

    /// The records that hold rows, once each has been checked against the header.
    pub(crate) fn rows<'a>(&self, records: &'a Records, target: &Target) -> Result<Vec<Record<'a>>> {
        let is_row = |record: &Record<'_>| {
            // Quotes make an empty string a value, but an empty key is a blank.
            let is_value = |cell: Cell<'_>| cell.is_quoted && !self.quotes_everything && !target.is_keys();
            record.cells().any(|cell| !cell.is_blank() || is_value(cell)) && Some(record.line) != self.header_line
        };
        let rows: Vec<Record<'a>> = records.iter().filter(is_row).collect();
        rows.iter().try_for_each(|row| self.check(*row, target))?;
        if let Some(last) = rows.last().filter(|_| records.ends_file && self.names.len() > 1) {
            let label = last.cells().find(|cell| !cell.is_blank()).unwrap_or_default();
            let word = label.text.split('(').next().unwrap_or_default().trim().trim_end_matches(':');
            if (!label.is_quoted || self.quotes_everything)
                && TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word))
            {
                return Err(last.fault(format!(
                    "this looks like a row of totals; remove it, or if \"{word}\" is data, move the row up"
                )));
            }
        }
        Ok(rows)
    }

    fn check(&self, row: Record<'_>, target: &Target) -> Result<()> {
        let needed = self.positions.last().map_or(0, |last| last + 1);
        if row.width < needed {
            return Err(row
                .fault(format!("the line has only {} of {needed} fields; is it cut short, or not a row?", row.width)));
        }
        let mut beyond = self.unnamed.iter().copied().chain(self.width..row.width);
        if let Some(position) =
            beyond.find(|position| !row.cell(*position).is_blank()).filter(|_| !picks_by_position(target))
        {
            let whole_lines = if needed == 1 { ", or pass --input-format lines to take each line whole" } else { "" };
            return Err(row.fault(format!(
                "field {}, '{}', belongs to no column; put quotes round a value that holds the delimiter{whole_lines}",
                position + 1,
                excerpt(row.cell(position).text)
            )));
        }
        // The last field being empty hides a delimiter too many from the test above.
        if row.width > self.row_width && self.can_shift {
            return Err(row.fault(format!(
                "the line has {} fields where others have {}; put quotes round a value that holds the delimiter",
                row.width, self.row_width
            )));
        }
        // A second file may have its columns in another order.
        let is_named = |name: &String| row.cells().any(|cell| cell.text.trim().eq_ignore_ascii_case(name));
        if self.header_line.is_some() && target.options.header.is_none() && self.names.iter().all(is_named) {
            return Err(row.fault(
                "this line repeats the header; give each file by itself, or pass --header if only the first is one",
            ));
        }
        Ok(())
    }

    fn convert(&self, records: &Records, positions: &[Option<usize>], target: &Target) -> Result<Chunk> {
        let rows = self.rows(records, target)?;
        let has_header = records.iter().next().is_some_and(|first| Some(first.line) == self.header_line);
        let blank = (records.len() - rows.len() - usize::from(has_header)) as u64;
        if blank > 0
            && !target.is_keys()
            && (self.width == 1 || records.iter().any(|record| record.width > 1 && record.filled_width() == 0))
        {
            target.notes.add(format!("{}: rows without any value were left out", records.place(None)));
        }
        let place = |row: Option<usize>| row.map_or_else(|| records.place(None), |row| rows[row].place());
        let mut chunk = target
            .chunk(positions, rows.len(), place, |field, position| self.column(&rows, position, &field.ty, target))?;
        chunk.blank += blank;
        Ok(chunk)
    }

    fn column(&self, rows: &[Record<'_>], position: usize, ty: &Type, target: &Target) -> Result<ArrayRef, Misfit> {
        let mut values = Vec::with_capacity(rows.len());
        for (index, row) in rows.iter().enumerate() {
            values.push(self.value(*row, position, ty, target).map_err(Misfit::at(index))?);
        }
        self.spelling(target).column(values.iter().copied(), ty)
    }

    /// The text of a cell; none for NULL.
    #[inline]
    pub(crate) fn value<'a>(
        &self,
        row: Record<'a>,
        position: usize,
        ty: &Type,
        target: &Target,
    ) -> Result<Option<&'a str>> {
        let (cell, options) = (row.cell(position), &target.options);
        let is_tight = |end: Option<&u8>| end.is_some_and(u8::is_ascii_graphic);
        let bytes = cell.text.as_bytes();
        let trimmed = if is_tight(bytes.first()) && is_tight(bytes.last()) { cell.text } else { cell.text.trim() };
        let is_text = matches!(ty, Type::Varchar | Type::Blob);
        let is_literal = is_text && cell.is_quoted && !self.quotes_everything;
        if options.is_null(trimmed) && (!is_literal || trimmed.is_empty()) {
            return Ok(None);
        }
        if target.is_keys()
            && is_numeric(ty)
            && !cell.is_quoted
            && options.decimal_separator.is_none()
            && trimmed.contains([' ', ','])
            && Number::split(trimmed).is_some_and(|number| number.may_be_several())
        {
            return Err(Error::invalid(format!(
                "'{}' may be one key or several; put each key on a line of its own, or pass --decimal-separator if \
                 the digits are only grouped",
                excerpt(trimmed)
            )));
        }
        if !is_text || (trimmed.is_empty() && target.is_keys() && !is_literal) {
            return Ok(Some(trimmed).filter(|text| !text.is_empty()));
        }
        let text = match options.trim {
            Some(true) => trimmed,
            None if self.is_spaced && position > 0 && !cell.is_quoted => cell.text.trim_start_matches(' '),
            _ => cell.text,
        };
        if text.len() != trimmed.len() && options.trim.is_none() && !is_literal && self.delimiter.is_some() {
            let doubt = || format!("'{}' has spaces round it", excerpt(text));
            if target.is_keys() {
                return Err(Error::invalid(format!(
                    "{}; pass --trim to remove them, or --no-trim to keep them",
                    doubt()
                )));
            }
            target
                .notes
                .add_once("spaces", || format!("{}: {}, which were kept; --trim removes them", row.place(), doubt()));
        }
        if target.is_keys() && self.delimiter.is_some() && options.trim.is_none() && text.contains(['\n', '\r']) {
            return Err(Error::invalid(format!(
                "'{}' spans lines, as happens after a stray quote; pass --no-trim if it is one key",
                excerpt(text)
            )));
        }
        if target.is_keys()
            && !text.is_ascii()
            && let Some(hidden) = text.chars().find(|letter| is_hard_to_see(*letter))
        {
            target.notes.add_once("hidden", || {
                format!(
                    "{}: '{}' holds U+{:04X}, which is hard to see; a key matches only the very same characters",
                    row.place(),
                    excerpt(text),
                    u32::from(hidden)
                )
            });
        }
        check_not_rounded(trimmed, options)?;
        Ok(Some(text).filter(|text| !text.is_empty() || (is_literal && !target.is_keys())))
    }
}

/// What copying from a web page or from macOS leaves: odd spaces, marks of no width, and accents apart from their letters.
fn is_hard_to_see(letter: char) -> bool {
    matches!(letter, '\u{a0}' | '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{2000}'..='\u{200f}' | '\u{202a}'..='\u{202f}' | '\u{feff}')
}
