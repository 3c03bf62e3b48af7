//! Records under a header, from a text file or from a workbook's sheet.

use std::collections::VecDeque;
use std::sync::Arc;

use lakecull_core::Result;

use super::decode::Text;
use super::delimited::CsvFile;
use super::header;
use super::preview::{PREVIEW_RECORDS, Preview};
use super::records::{CellKind, Records, RecordsBuilder, Splitter};
use crate::target::Target;

pub(crate) struct Grid<'a> {
    pub(crate) file: CsvFile,
    /// Gives a task's worth of records, from the header on; none at the end.
    pub(crate) next_records: Box<dyn FnMut() -> Result<Option<Records>> + 'a>,
}

/// A sheet's row that has a value.
#[derive(Clone)]
pub(crate) struct SheetRow {
    /// Its number in the sheet.
    pub(crate) line: u64,
    pub(crate) cells: Vec<(String, CellKind)>,
    /// How many rows were left out since the row before, because they are hidden.
    pub(crate) hidden_above: u64,
}

/// The rows of a sheet, in order.
pub(crate) trait SheetRows {
    /// Empty cells beyond `width` may be left out.
    fn next_row(&mut self, width: usize) -> Result<Option<SheetRow>>;

    /// Fails if the records that the rows have become take too many bytes.
    fn check_size(&self, bytes: u64) -> Result<()>;
}

impl<'a> Grid<'a> {
    pub(crate) fn of_text(mut text: Text, target: &Target) -> Result<Self> {
        let preview = header::choose(Preview::all(&mut text, &target.options)?, target)?;
        if let Some(index) = preview.header {
            text.skip_lines(preview.records.get(index).line - text.line)?;
        }
        let file = CsvFile::new(&preview, text.line, target);
        let (mut splitter, most) = (Splitter::new(preview.delimiter, &target.options), target.task_rows);
        Ok(Self { file, next_records: Box::new(move || splitter.next_records(&mut text, most)) })
    }

    /// The sheet's header, titles and totals are judged as in the CSV file that it could be saved as.
    pub(crate) fn of_sheet(mut rows: impl SheetRows + 'a, name: Arc<str>, target: &Target) -> Result<Self> {
        let mut waiting = VecDeque::new();
        while waiting.len() < PREVIEW_RECORDS
            && let Some(row) = rows.next_row(usize::MAX)?
        {
            waiting.push_back(row);
        }
        let width = waiting.iter().map(SheetRow::filled_width).max().unwrap_or(0);
        // A table may start in any column, but a key's number counts from column A.
        let margin =
            waiting.iter().map(SheetRow::margin).min().filter(|_| !header::picks_by_position(target)).unwrap_or(0);
        let first_line = waiting.front().map_or(1, |row| row.line);
        let (mut start, mut layout) =
            (RecordsBuilder::default(), Layout { margin, width, line: first_line, keeps_gaps: false });
        for row in &waiting {
            while !layout.push(row, &mut start) {}
        }
        let preview = Preview::of_sheet(start.finish(&name, waiting.len() < PREVIEW_RECORDS)?);
        let preview = header::choose(vec![preview], target)?;
        let line = preview.header.map_or(first_line, |index| preview.records.get(index).line);
        waiting.retain(|row| row.line >= line);

        let mut layout = Layout { margin, width, line, keeps_gaps: target.options.keep_blank_rows == Some(true) };
        let (most, mut bytes) = (target.task_rows, 0);
        let next_records = move || {
            let mut records = RecordsBuilder::default();
            while !records.is_full(most) {
                let next = if waiting.is_empty() { rows.next_row(width)? } else { waiting.pop_front() };
                let Some(row) = next else { break };
                if !layout.push(&row, &mut records) {
                    waiting.push_front(row);
                }
            }
            bytes += records.bytes() as u64;
            rows.check_size(bytes)?;
            Ok(Some(records.finish(&name, false)?).filter(|records| records.len() > 0))
        };
        Ok(Self { file: CsvFile::new(&preview, line, target), next_records: Box::new(next_records) })
    }
}

impl SheetRow {
    fn margin(&self) -> usize {
        self.cells.iter().take_while(|(text, _)| text.is_empty()).count()
    }

    fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|(text, _)| !text.is_empty()).map_or(0, |last| last + 1)
    }
}

/// Fills in the cells and rows that a sheet does not store.
struct Layout {
    /// The empty columns left of the table.
    margin: usize,
    /// The margin and the table.
    width: usize,
    /// The row that comes next.
    line: u64,
    /// Whether each empty row becomes a record, and not only the first of a run.
    keeps_gaps: bool,
}

impl Layout {
    /// Adds one record: an empty row that precedes this one, or else this one. Returns true for the latter.
    fn push(&mut self, row: &SheetRow, records: &mut RecordsBuilder) -> bool {
        let is_next = self.line + row.hidden_above >= row.line;
        let (cells, width) =
            if is_next { (&row.cells[..], self.width.max(row.filled_width())) } else { (&[][..], self.width) };
        // A value in the margin goes last, where it is refused as belonging to no column.
        let stray = Some(row.margin()).filter(|first| is_next && *first < self.margin.min(row.filled_width()));
        for position in (self.margin..width).chain(stray) {
            let (text, kind) = cells.get(position).map_or(("", CellKind::Bare), |(text, kind)| (text, *kind));
            records.push_cell(text.as_bytes(), kind);
        }
        let line = if is_next { row.line } else { self.line };
        records.end_record(line);
        self.line = if is_next || self.keeps_gaps { line + 1 } else { row.line };
        is_next
    }
}
