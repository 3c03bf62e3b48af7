//! Gathers a sheet's cells into rows.

use std::cmp::Reverse;
use std::io::BufReader;
use std::sync::Arc;
use std::vec;

use calamine::{DataRef, Dimensions, XlsxCellReader};
use foldhash::HashSet;
use lakecull_core::{Error, Result};

use super::damaged;
use super::formats::{self, Shown};
use super::markup::{MOST_COLUMNS, Marks, Markup};
use crate::ReadOptions;
use crate::expansion::ExpansionLimit;
use crate::input_file::InputFile;
use crate::text::{CellKind, SheetRow, SheetRows};

type Cells<'a> = XlsxCellReader<'a, BufReader<InputFile>>;

pub(super) struct Rows<'a> {
    /// None after the last cell.
    cells: Option<Cells<'a>>,
    marks: vec::IntoIter<Marks>,
    /// By style.
    formats: Vec<Shown>,
    merges: Merges,
    /// The first cell of the next row.
    next: Option<FilledCell>,
    name: Arc<str>,
    is_1904: bool,
    needs_calculating: bool,
    reads_hidden_rows: Option<bool>,
    skipped_rows: u64,
    /// The hidden rows that were left out since the last filled cell, and the last of them.
    hidden: (u64, Option<u32>),
    limit: ExpansionLimit,
    file_size: u64,
    /// Many cells can name one long string, so this is not bounded by the size of the sheet's XML.
    text_bytes: u64,
}

struct FilledCell {
    row: u32,
    column: usize,
    content: (String, CellKind),
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        cells: Cells<'a>,
        markup: Markup,
        is_1904: bool,
        file_size: u64,
        name: Arc<str>,
        options: &ReadOptions,
    ) -> Self {
        let formats = cells.styles().iter().map(|style| style.number_format.as_ref());
        Self {
            formats: formats
                .map(|format| format.map_or(Shown::General, |format| Shown::by(&format.format_code)))
                .collect(),
            cells: Some(cells),
            marks: markup.cells.into_iter(),
            merges: Merges::new(markup.merged),
            next: None,
            name,
            is_1904,
            needs_calculating: markup.needs_calculating,
            reads_hidden_rows: options.hidden_rows,
            skipped_rows: options.skip_rows.unwrap_or(0),
            hidden: (0, None),
            limit: options.expansion_limit(),
            file_size,
            text_bytes: 0,
        }
    }

    fn next_filled_cell(&mut self) -> Result<Option<FilledCell>> {
        while let Some(cells) = &mut self.cells {
            let next = cells.next_cell_with_style_id().map_err(|error| damaged(error).context(&self.name))?;
            let Some((cell, style)) = next else { break };
            let (row, column) = cell.get_position();
            let marks = self.marks.next().filter(|_| column < MOST_COLUMNS);
            let marks = marks.ok_or_else(|| damaged("a cell lies outside the sheet").context(&self.name))?;
            let content = self.content(cell.get_value(), marks, self.formats.get(style).copied().unwrap_or_default());
            self.text_bytes += content.0.len() as u64;
            self.check_size(self.text_bytes)?;
            match (marks.is_in_hidden_row, self.reads_hidden_rows) {
                _ if content.0.is_empty() || u64::from(row) < self.skipped_rows => {}
                (true, Some(false)) => self.hidden = (self.hidden.0 + u64::from(self.hidden.1 != Some(row)), Some(row)),
                (true, None) => {
                    return Err(Error::invalid(format!(
                        "{}, line {}: the row is hidden or filtered out; use `ReadOptions::hidden_rows(true)` to read \
                         such rows, or `ReadOptions::hidden_rows(false)` to leave them out",
                        self.name,
                        u64::from(row) + 1
                    )));
                }
                _ => return Ok(Some(FilledCell { row, column: column as usize, content })),
            }
        }
        self.cells = None;
        Ok(None)
    }

    fn content(&self, value: &DataRef<'_>, marks: Marks, shown: Shown) -> (String, CellKind) {
        let is_placeholder = match value {
            DataRef::Empty => true,
            DataRef::Float(number) => self.needs_calculating && *number == 0.0,
            DataRef::DateTime(moment) => self.needs_calculating && moment.as_f64() == 0.0,
            DataRef::String(text) => self.needs_calculating && text.is_empty(),
            _ => false,
        };
        if marks.is_formula && is_placeholder {
            return ("=".to_owned(), if marks.is_total { CellKind::Total } else { CellKind::Uncalculated });
        }
        let (text, kind) = match value {
            DataRef::Empty => (String::new(), CellKind::Bare),
            DataRef::String(text) | DataRef::DurationIso(text) => (text.clone(), CellKind::Bare),
            DataRef::SharedString(text) => ((*text).to_owned(), CellKind::Bare),
            DataRef::Bool(true) => ("TRUE".to_owned(), CellKind::Bare),
            DataRef::Bool(false) => ("FALSE".to_owned(), CellKind::Bare),
            DataRef::Int(number) => (number.to_string(), CellKind::Number { is_as_shown: shown == Shown::General }),
            DataRef::Float(number) => formats::number(*number, shown),
            DataRef::DateTime(moment) => formats::moment(moment, shown, self.is_1904),
            DataRef::DateTimeIso(text) => (text.clone(), CellKind::Date { is_as_shown: false }),
            DataRef::Error(error) => (error.to_string(), CellKind::Error),
        };
        (text, if marks.is_total { CellKind::Total } else { kind })
    }
}

impl SheetRows for Rows<'_> {
    fn next_row(&mut self, width: usize) -> Result<Option<SheetRow>> {
        if self.next.is_none() {
            self.next = self.next_filled_cell()?;
        }
        let Some(row) = self.next.as_ref().map(|cell| cell.row) else { return Ok(None) };
        let (mut cells, (hidden_above, _)) = (Vec::new(), std::mem::take(&mut self.hidden));
        while let Some(FilledCell { column, content, .. }) = self.next.take_if(|cell| cell.row == row) {
            cells.resize(cells.len().max(column + 1), Default::default());
            cells[column] = content;
            self.next = self.next_filled_cell()?;
        }
        if self.next.as_ref().is_some_and(|cell| cell.row < row) {
            return Err(damaged("its rows are out of order").context(&self.name));
        }
        self.merges.cover(row, width, &mut cells);
        Ok(Some(SheetRow { line: u64::from(row) + 1, cells, hidden_above }))
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        self.limit.check(self.file_size, bytes).map_err(|error| error.context(&self.name))
    }
}

/// Ranges of merged cells, of which only the first has the value.
struct Merges {
    /// Those that start further down, the next one last.
    waiting: Vec<Dimensions>,
    /// For each column, the last row of its latest range.
    last_rows: Vec<Option<u32>>,
}

impl Merges {
    fn new(mut ranges: Vec<Dimensions>) -> Self {
        ranges.retain(|range| range.start.1 <= range.end.1);
        ranges.sort_unstable_by_key(|range| Reverse(range.start.0));
        Self { waiting: ranges, last_rows: Vec::new() }
    }

    /// Marks the row's cells that a range covers, as far as `width`.
    fn cover(&mut self, row: u32, width: usize, cells: &mut Vec<(String, CellKind)>) {
        let mut first_cells = HashSet::default();
        while let Some(Dimensions { start, end }) = self.waiting.pop_if(|range| range.start.0 <= row) {
            let columns = start.1 as usize..end.1 as usize + 1;
            first_cells.extend((start.0 == row).then_some(columns.start));
            self.last_rows.resize(self.last_rows.len().max(columns.end), None);
            self.last_rows[columns].fill(Some(end.0));
        }
        cells.resize(cells.len().max(width.min(self.last_rows.len())), Default::default());
        for (column, (cell, last_row)) in cells.iter_mut().zip(&self.last_rows).enumerate() {
            if *last_row >= Some(row) && !first_cells.contains(&column) {
                *cell = (String::new(), CellKind::Merged);
            }
        }
    }
}
