//! CSV, plain lines and sheets: from records to columns.

use std::sync::Arc;

use arrow::array::ArrayRef;
use foldhash::HashSet;
use lakecull_core::value::{excerpt, to_array};
use lakecull_core::{Error, Field, Result, Type, Value};

use super::decode::BYTE_ORDER_MARK;
use super::grid::Grid;
use super::header::{picks_by_position, positions_without_header};
use super::preview::Preview;
use super::records::{Cell, CellKind, Record, Records};
use super::sheet_values;
use super::totals::{Totals, is_totals_label};
use crate::conventions::{Answer, Convention, Conventions, Question};
use crate::names::{Match, folded};
use crate::part::{Chunk, Part};
use crate::target::Target;
use crate::task::Sink;
use crate::values::{BarePoint, Number, ValueError, ValueParser, is_numeric, looks_rounded, rounded};

const NULLS_OR_PADDING: &str = "this empty line may be a row of NULLs or only padding; use \
                                `ReadOptions::keep_blank_rows(true)` or `ReadOptions::keep_blank_rows(false)`";
const TRIM_OR_NOT: &str = "use `ReadOptions::trim(true)` to remove that, or `ReadOptions::trim(false)` to keep it";

/// What holds for a whole file.
pub(crate) struct CsvFile {
    /// What messages call it.
    name: Arc<str>,
    /// The columns, without unnamed ones that are empty.
    pub(crate) names: Vec<String>,
    /// Where each of them is in a record.
    pub(crate) positions: Vec<usize>,
    /// The other positions within `width`.
    unnamed: Vec<usize>,
    width: usize,
    /// More than `width` if every row ends in a delimiter and the header does not.
    row_width: usize,
    /// Whether a stray delimiter could move a value that is read. It cannot move a key in the first field.
    can_shift: bool,
    /// The line of the header, or of the first row if there is none.
    first_line: u64,
    has_header: bool,
    header_is_quoted: bool,
    delimiter: Option<u8>,
    is_sheet: bool,
    /// A space after each delimiter belongs to it.
    is_spaced: bool,
    /// Even numbers are quoted, so quotes do not show that a value is meant literally.
    quotes_everything: bool,
}

/// Returns whether the file has rows.
pub(crate) fn read(Grid { file, mut next_records }: Grid<'_>, part: &Arc<Part>, sink: &mut Sink<'_>) -> Result<bool> {
    let target = &part.target;
    let file = Arc::new(file);
    let matches: Arc<[Match]> = file.bind(part).map_err(|error| file.fault(error))?.into();
    let mut has_rows = false;
    let mut totals = file.totals(&matches, target);
    let (refuses_gaps, mut gap) = (file.refuses_gaps(&matches, target), None);
    while let Some(records) = next_records()? {
        // These checks span tasks, so they run here, where the records pass in order.
        for record in records.iter() {
            if file.is_row(record, target) {
                if let Some(refusal) = gap {
                    return Err(refusal);
                }
                has_rows = true;
                totals.add(record);
            } else if refuses_gaps && file.could_be_all_null(record) {
                gap = gap.or_else(|| Some(record.fault(NULLS_OR_PADDING)));
            }
        }
        let (file, part, matches) = (Arc::clone(&file), Arc::clone(part), Arc::clone(&matches));
        sink(Arc::new(move |conventions: &Conventions| file.convert(&records, &matches, &part, conventions)))?;
    }
    totals.check_last_row()?;
    Ok(has_rows)
}

impl CsvFile {
    pub(super) fn new(preview: &Preview, first_line: u64, target: &Target) -> Self {
        let header = preview.header.map(|index| preview.records.get(index));
        let data: Vec<Record<'_>> = preview.data().collect();
        let first = header.or(data.first().copied());
        let width = first.map_or(0, |first| first.width);
        let name = |position| header.map_or("", |header| header.cell(position).name());
        let widest = data.iter().map(|record| record.filled_width()).max().unwrap_or(0);
        let is_used = |position: &usize| match header {
            Some(_) => !name(*position).is_empty() || data.iter().any(|record| !record.cell(*position).is_blank()),
            None => *position < target.fields.len().max(widest),
        };
        let (positions, unnamed): (Vec<usize>, _) = (0..width).partition(is_used);
        let names = positions.iter().map(|position| match name(*position) {
            "" => format!("column{}", position + 1),
            name => name.to_owned(),
        });
        let is_spaced = |first: Record<'_>| {
            let mut unquoted = first.cells().skip(1).filter(|cell| !cell.is_quoted()).peekable();
            unquoted.peek().is_some() && unquoted.all(|cell| cell.text.starts_with(' '))
        };
        let key_is_first = match (target.fields.len(), header) {
            (1, Some(_)) => target.is_keys() && target.field_named(name(0)).is_some(),
            (1, None) => target.is_keys() && positions_without_header(target) == [0],
            _ => false,
        };
        let mut cells = data.iter().flat_map(|record| record.cells());
        Self {
            name: Arc::clone(&preview.records.name),
            names: names.collect(),
            positions,
            unnamed,
            width,
            row_width: data.iter().map(|record| record.width).min().unwrap_or(0).max(width),
            can_shift: width > 1 && !key_is_first && !preview.is_sheet,
            first_line,
            has_header: header.is_some(),
            header_is_quoted: header.is_some_and(|header| header.cell(0).is_quoted()),
            delimiter: preview.delimiter,
            is_sheet: preview.is_sheet,
            is_spaced: !preview.is_sheet && first.is_some_and(is_spaced),
            quotes_everything: target.fields.iter().any(|field| field.ty != Type::Varchar)
                && cells.clone().chain(header.iter().flat_map(|header| header.cells())).all(Cell::is_quoted_or_empty)
                && cells.any(|cell| cell.text.parse::<f64>().is_ok()),
        }
    }

    /// A fault in the header, or in the first row if there is none.
    pub(crate) fn fault(&self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}, line {}: {why}", self.name, self.first_line))
    }

    /// The target's fields that the file has, with their positions in a record.
    fn bind(&self, part: &Part) -> Result<Vec<Match>> {
        if self.has_header {
            let matches = part.bind(&self.names)?.into_iter();
            return Ok(matches.map(|found| Match { position: self.positions[found.position], ..found }).collect());
        }
        let target = &part.target;
        let positions = positions_without_header(target);
        let (given, wanted) = (self.names.len(), positions.iter().max().map_or(0, |last| last + 1));
        if self.width == 0 || given == wanted || (picks_by_position(target) && self.width >= wanted) {
            return Ok(positions.into_iter().enumerate().map(|(field, position)| Match { field, position }).collect());
        }
        let in_file: Vec<usize> = (0..target.fields.len()).filter(|field| !part.has_folder(*field)).collect();
        if given == in_file.len() && !picks_by_position(target) {
            return Ok(in_file.into_iter().enumerate().map(|(position, field)| Match { field, position }).collect());
        }
        Err(Error::invalid(if target.is_keys() && given > wanted {
            format!(
                "there are {given} fields and no header, but the key has {wanted}; put each key on a line of its own, \
                 or pick fields by number, as in {}, or use `ReadOptions::format(InputFormat::Lines)` if each whole \
                 line is a key",
                target.rename_option(0, "1")
            )
        } else {
            format!(
                "without a header, a line needs {wanted} fields, not {given}; `ReadOptions::delimiter` names another \
                 delimiter"
            )
        }))
    }

    fn totals<'a>(&self, matches: &[Match], target: &'a Target) -> Totals<'a> {
        let is_key = |position| target.is_keys() && matches.iter().any(|found| found.position == position);
        // A row of totals needs one column for its label and another for a sum.
        let positions = if self.positions.len() > 1 { &self.positions[..] } else { &[] };
        let columns = positions.iter().map(|position| (*position, is_key(*position)));
        let quotes_mark_data = !(self.quotes_everything || self.is_sheet || target.options.ignore_quotes);
        Totals::new(columns, quotes_mark_data, &target.options)
    }

    /// Whether an empty row above a filled one is refused. Leaving out a row of NULLs would lose a stored row in an
    /// overwrite, and in a single column every NULL is written as an empty line.
    fn refuses_gaps(&self, matches: &[Match], target: &Target) -> bool {
        !target.is_keys()
            && target.options.keep_blank_rows.is_none()
            && (target.replaces_rows() || self.positions.len() == 1)
            && matches.iter().all(|found| target.fields[found.field].nullable)
    }

    fn is_header(&self, record: Record<'_>) -> bool {
        self.has_header && record.line == self.first_line
    }

    fn is_row(&self, record: Record<'_>, target: &Target) -> bool {
        if self.is_header(record) {
            return false;
        }
        if record.cells().any(|cell| !cell.is_blank()) {
            return true;
        }
        // Quotes make a row of empty values, unless the file puts them round every field. An empty key is only a blank.
        let mut cells = self.positions.iter().map(|position| record.cell(*position));
        let is_quoted = cells.clone().any(|cell| cell.is_quoted())
            && (!self.quotes_everything || cells.any(|cell| !cell.is_quoted()));
        let is_kept = target.options.keep_blank_rows == Some(true) && self.could_be_all_null(record);
        !target.is_keys() && (is_quoted || is_kept)
    }

    /// Whether the record is what CSV writers make of a row of NULLs.
    fn could_be_all_null(&self, record: Record<'_>) -> bool {
        record.width >= self.width.max(1) && record.cells().all(|cell| cell.text.is_empty())
    }

    /// The records that hold rows, once each has been checked against the header.
    pub(crate) fn rows<'a>(&self, records: &'a Records, target: &Target) -> Result<Vec<Record<'a>>> {
        let rows: Vec<Record<'a>> = records.iter().filter(|record| self.is_row(*record, target)).collect();
        for row in &rows {
            self.check_width(*row, target)?;
            if self.has_header && target.options.header.is_none() && self.repeats_header(*row) {
                return Err(row.fault(
                    "this line repeats the header; give each file by itself, or use `ReadOptions::header(true)` if \
                     only the first is one",
                ));
            }
        }
        Ok(rows)
    }

    fn check_width(&self, row: Record<'_>, target: &Target) -> Result<()> {
        let needed = self.positions.last().map_or(0, |last| last + 1);
        if row.width < needed {
            return Err(row
                .fault(format!("the line has only {} of {needed} fields; is it cut short, or not a row?", row.width)));
        }
        let mut beyond = self.unnamed.iter().copied().chain(self.width..row.width);
        if let Some(position) =
            beyond.find(|position| !row.cell(*position).is_blank()).filter(|_| !picks_by_position(target))
        {
            let remedy = match needed {
                _ if self.is_sheet => "name its column in the header, or clear the cell",
                1 => {
                    "put quotes round a value that holds the delimiter, or use \
                     `ReadOptions::format(InputFormat::Lines)` to take each line whole"
                }
                _ => "put quotes round a value that holds the delimiter",
            };
            let text = excerpt(row.cell(position).text);
            return Err(row.fault(format!("field {}, '{text}', belongs to no column; {remedy}", position + 1)));
        }
        // If the last field is empty, the test above does not see a delimiter too many.
        if row.width > self.row_width && self.can_shift {
            return Err(row.fault(format!(
                "the line has {} fields where others have {}; put quotes round a value that holds the delimiter",
                row.width, self.row_width
            )));
        }
        Ok(())
    }

    /// Whether the row is the header of a second file, which may have its columns in another order.
    fn repeats_header(&self, row: Record<'_>) -> bool {
        let has_name = |name: &String| row.cells().any(|cell| cell.trimmed().eq_ignore_ascii_case(name.trim()));
        if !self.names.first().is_some_and(has_name) || (row.cell(0).is_quoted() && !self.header_is_quoted) {
            return false;
        }
        let texts: HashSet<String> = row.cells().map(|cell| folded(cell.trimmed())).collect();
        self.names.iter().all(|name| texts.contains(&folded(name)))
    }

    fn convert(&self, records: &Records, matches: &[Match], part: &Part, conventions: &Conventions) -> Result<Chunk> {
        let target = &part.target;
        let rows = self.rows(records, target)?;
        let blank = records.len() - rows.len() - usize::from(self.is_header(records.get(0)));
        if blank > 0 && !target.is_keys() && target.options.keep_blank_rows.is_none() {
            self.check_blank_rows(records, matches, target)?;
        }
        let point = match self.delimiter {
            Some(b',') if self.width > 1 => BarePoint::Decimal,
            Some(b';') => BarePoint::Unclear,
            _ => BarePoint::LikelyDecimal,
        };
        let parser = ValueParser::new(target, conventions, point);
        let location = |row: Option<usize>| row.map_or_else(|| records.location(None), |row| rows[row].location());
        let mut chunk = part.chunk(matches, rows.len(), conventions, location, |field, position| {
            self.column(&rows, position, field, &parser)
        })?;
        chunk.blank += blank as u64;
        Ok(chunk)
    }

    /// Spreadsheets pad their data with empty rows. A row of NULLs looks the same, unless it can have `""` in a column
    /// that is not text.
    fn check_blank_rows(&self, records: &Records, matches: &[Match], target: &Target) -> Result<()> {
        let is_doubtful = |record: &Record<'_>| !self.is_row(*record, target) && self.could_be_all_null(*record);
        let Some(blank) = records.iter().find(is_doubtful) else { return Ok(()) };
        let mut fields = matches.iter().map(|found| &target.fields[found.field]);
        if fields.all(|field| field.nullable && is_text(&field.ty)) {
            return Err(blank.fault(NULLS_OR_PADDING));
        }
        let name = records.location(None);
        target
            .notes
            .add(format!("{name}: rows without any value were left out; `ReadOptions::keep_blank_rows` keeps them"));
        Ok(())
    }

    fn column(
        &self,
        rows: &[Record<'_>],
        position: usize,
        field: &Field,
        parser: &ValueParser<'_>,
    ) -> Result<ArrayRef, ValueError> {
        if self.is_sheet {
            let values = rows.iter().enumerate().map(|(index, row)| {
                let of_text = || {
                    self.text(*row, position, field, parser)?.map_or(Ok(Value::Null), |text| parser.value(text, field))
                };
                sheet_values::value(row.cell(position), field, parser)
                    .unwrap_or_else(of_text)
                    .map_err(ValueError::at(index))
            });
            return Ok(to_array(&values.collect::<Result<Vec<_>, _>>()?, &field.ty)?);
        }
        let mut texts = Vec::with_capacity(rows.len());
        for (index, row) in rows.iter().enumerate() {
            texts.push(self.text(*row, position, field, parser).map_err(ValueError::at(index))?);
        }
        parser.column(texts.iter().copied(), field)
    }

    /// The text of a cell; none for NULL.
    #[inline]
    fn text<'a>(
        &self,
        row: Record<'a>,
        position: usize,
        field: &Field,
        parser: &ValueParser<'_>,
    ) -> Result<Option<&'a str>> {
        let (cell, ty, target) = (row.cell(position), &field.ty, parser.target);
        if cell.kind == CellKind::Null {
            return Ok(None);
        }
        let trimmed = cell.trimmed();
        if (trimmed.is_empty() || target.options.is_null(trimmed)) && self.is_null(cell, ty, parser)? {
            return Ok(None);
        }
        if is_text(ty) {
            let text = self.string(row, position, field, target)?;
            return Ok((cell.is_quoted() || !text.is_empty()).then_some(text));
        }
        if cell.is_quoted() && matches!(ty, Type::Json | Type::Fixed(_)) {
            return Ok(Some(cell.text));
        }
        if target.is_keys()
            && is_numeric(ty)
            && !cell.is_quoted()
            && target.options.decimal_separator.is_none()
            && trimmed.contains([' ', ','])
            && Number::split(trimmed).is_some_and(|number| number.may_be_several())
        {
            return Err(Error::invalid(format!(
                "'{}' may be one key or several; put each key on a line of its own, or use \
                 `ReadOptions::decimal_separator` if the digits are only grouped",
                excerpt(trimmed)
            )));
        }
        Ok(Some(trimmed))
    }

    /// For a cell that is blank or holds a marker of NULL.
    fn is_null(&self, cell: Cell<'_>, ty: &Type, parser: &ValueParser<'_>) -> Result<bool> {
        let target = parser.target;
        if !cell.is_blank() {
            // Quotes make `"NA"` text, unless every field has them.
            return Ok(!is_text(ty) || !cell.is_quoted() || self.quotes_everything);
        }
        if target.options.is_null("") {
            return Ok(true);
        }
        if !cell.text.is_empty() {
            let spaces_are_a_value = match ty {
                Type::Fixed(_) => cell.is_quoted(),
                _ if target.is_keys() => is_text(ty) && cell.is_quoted() && !self.quotes_everything,
                _ => is_text(ty),
            };
            return Ok(!spaces_are_a_value);
        }
        if !self.quotes_everything || target.is_keys() {
            return Ok(!cell.is_quoted() || !is_text(ty));
        }
        // Python and Excel quote a NULL with all else. PostgreSQL and DuckDB leave it bare, so that `""` is a string.
        if !cell.is_quoted() {
            parser.conventions.show(Question::QuotedNull, Convention::NullIsUnquoted, "")?;
        } else if is_text(ty) {
            let answer = parser.conventions.ask(Question::QuotedNull, Some(Convention::NullIsQuoted), "");
            return Ok(!matches!(answer, Answer::Known(Convention::NullIsUnquoted)));
        }
        Ok(true)
    }

    /// The value of a text column.
    fn string<'a>(&self, row: Record<'a>, position: usize, field: &Field, target: &Target) -> Result<&'a str> {
        let (cell, options) = (row.cell(position), &target.options);
        let (trimmed, is_literal) = (cell.trimmed(), cell.is_quoted() && !self.quotes_everything);
        let text = match options.trim {
            Some(true) => trimmed,
            None if self.is_spaced && position > 0 && !cell.is_quoted() => cell.text.trim_start_matches(' '),
            _ => cell.text,
        };
        if target.selects_rows(field) && !cell.is_quoted() && text.contains('\0') {
            return Err(Error::invalid(
                "the key holds a NUL character, as happens when UTF-16 lines are added to a UTF-8 file; save the \
                 whole file in one encoding, or if the NUL is meant, give the key in quotes in a CSV file",
            ));
        }
        if text.len() != trimmed.len() && options.trim.is_none() && !is_literal {
            if position == 0 && text.starts_with(BYTE_ORDER_MARK) {
                let why = "begins with a byte order mark, as happens when files are joined";
                return Err(Error::invalid(format!("'{}' {why}; {TRIM_OR_NOT}", excerpt(trimmed))));
            }
            let doubt = || format!("'{}' has space round it", excerpt(text));
            match self.delimiter {
                None => {}
                Some(_) if target.selects_rows(field) => {
                    return Err(Error::invalid(format!("{}; {TRIM_OR_NOT}", doubt())));
                }
                Some(_) => target.notes.add_once("spaces", || {
                    format!("{}: {}, which was kept; `ReadOptions::trim` removes it", row.location(), doubt())
                }),
            }
        }
        if target.selects_rows(field) && self.delimiter.is_some() && options.trim.is_none() {
            check_text_key(text, is_literal, target)?;
        }
        // A spreadsheet quotes `1,2E+11` for its comma, but has no reason to quote `1.2E+11`.
        if looks_rounded(trimmed) && !options.allow_exponent && (target.is_keys() || !is_literal || text.contains(','))
        {
            return Err(rounded(trimmed));
        }
        Ok(text)
    }
}

/// Refuses a key that would match other rows than it seems to.
fn check_text_key(text: &str, is_literal: bool, target: &Target) -> Result<()> {
    let why = match hard_to_see(text) {
        _ if target.is_keys() && text.contains(['\n', '\r']) => {
            "spans lines, as happens after a stray quote".to_owned()
        }
        Some(hidden) if !is_literal => {
            format!(
                "holds U+{:04X}, which is hard to see, and matches only the very same characters",
                u32::from(hidden)
            )
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("'{}' {why}; use `ReadOptions::trim(false)` if that is the key", excerpt(text))))
}

/// Whether a value between commas needs quotes to be read back as it is, and without a question.
pub fn needs_csv_quotes(text: &str) -> bool {
    text.is_empty()
        || b",\"\n\r\0".iter().any(|byte| text.as_bytes().contains(byte))
        || text.trim().len() < text.len()
        || hard_to_see(text).is_some()
        || looks_rounded(text)
        || is_totals_label(text)
}

/// Whether the empty string is a value of the type.
fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::Varchar | Type::Blob)
}

/// The first character that copying from a web page or from macOS may have left: an odd space, a mark of no width or
/// an accent apart from its letter. The joiners of Persian and emoji are ordinary spelling.
fn hard_to_see(text: &str) -> Option<char> {
    if text.is_ascii() {
        return None;
    }
    let is_space = |letter| matches!(letter, '\u{a0}' | '\u{2000}'..='\u{200b}' | '\u{202f}');
    let is_mark =
        |letter| matches!(letter, '\u{ad}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | BYTE_ORDER_MARK);
    text.chars().find(|letter| is_space(*letter) || is_mark(*letter) || ('\u{300}'..='\u{36f}').contains(letter))
}
