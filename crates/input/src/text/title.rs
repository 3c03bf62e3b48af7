//! The lines above a header. They are passed over only if they cannot be rows or keys.

use lakecull_core::{Field, Result, Type};

use super::preview::Preview;
use super::records::Record;
use crate::target::Target;
use crate::values::ValueParser;

/// `index` is the header's.
pub(super) fn check_title(preview: &Preview, index: usize, target: &Target) -> Result<()> {
    let mut lines = preview.filled().take_while(|(at, _)| *at < index).map(|(_, record)| record).peekable();
    let Some(first) = lines.peek().copied() else { return Ok(()) };
    let header = preview.records.get(index);
    let named = header.cells().enumerate();
    let columns =
        named.filter_map(|(position, cell)| Some((position, &target.fields[target.field_named(cell.name())?])));
    let table = TableBelow {
        preview,
        target,
        header,
        columns: columns.collect(),
        is_set_apart: preview.records.get(index - 1).filled_width() == 0,
    };
    if let Some(line) = lines.find(|line| table.may_be_data(*line)) {
        if target.fields.is_empty() {
            return Err(line.fault(format!(
                "'{}' has fewer fields than line {}, and may be the header or a title; if it is the header, add the \
                 names that it lacks, or put quotes round the values that hold the delimiter; if it is a title, use \
                 `ReadOptions::skip_rows({})`",
                preview.shown(line),
                header.line,
                header.line - 1
            )));
        }
        return Err(line.fault(format!(
            "'{}' stands above the header on line {}, and may be a title or data; use `ReadOptions::skip_rows({})` \
             to pass over it, or `ReadOptions::header(false)` if every line is data",
            preview.shown(line),
            header.line,
            header.line - 1
        )));
    }
    let (location, text) = (first.location(), preview.shown(first));
    target.notes.add(format!("{location}: passed over '{text}' and all else above the header on line {}", header.line));
    Ok(())
}

/// The header and its rows, against which a title is judged.
struct TableBelow<'a> {
    preview: &'a Preview,
    target: &'a Target,
    header: Record<'a>,
    /// The fields that the header names, with their positions.
    columns: Vec<(usize, &'a Field)>,
    /// Whether a blank row stands between the title and the header.
    is_set_apart: bool,
}

impl TableBelow<'_> {
    fn may_be_data(&self, line: Record<'_>) -> bool {
        if self.is_comment(line) {
            false
        } else if self.target.fields.is_empty() {
            // A new table has no names to know its header by, so the line may be a header that is too short.
            !self.is_set_apart && !is_heading(line)
        } else if self.columns.is_empty() {
            false
        } else if self.target.is_keys() {
            self.may_hold_keys(line)
        } else {
            self.may_be_a_row(line)
        }
    }

    fn is_comment(&self, line: Record<'_>) -> bool {
        let has_hash = |record: Record<'_>| record.cell(0).text.starts_with('#');
        has_hash(line)
            && line.cell(0).text.trim_start_matches('#').starts_with(' ')
            && !self.preview.data().any(has_hash)
    }

    fn typed_columns(&self) -> impl Iterator<Item = (usize, &Field)> {
        self.columns.iter().copied().filter(|(_, field)| field.ty != Type::Varchar)
    }

    /// Whether the text is a value of the field, or a list of them such as `1;2;3`.
    fn fits(&self, text: &str, field: &Field) -> bool {
        let is_value = |text| self.target.options.is_null(text) || ValueParser::could_be(text, &field.ty, self.target);
        is_value(text) || (words(text).next().is_some() && words(text).all(is_value))
    }

    /// Whether the line is as wide as the header, and blank in all the columns that are read.
    fn has_no_value(&self, line: Record<'_>) -> bool {
        line.width >= self.header.filled_width()
            && self.columns.iter().all(|(position, _)| line.cell(*position).is_blank())
    }

    fn may_hold_keys(&self, line: Record<'_>) -> bool {
        // A list that was put before the file can have its keys in any position.
        let mut texts = line.cells().filter(|cell| !cell.is_blank()).map(|cell| cell.trimmed());
        if self.typed_columns().next().is_some() {
            return texts.any(|text| self.typed_columns().any(|(_, field)| self.fits(text, field)));
        }
        // Any text is a valid key of a text column, so only the form of the keys below can show that a line is none.
        let all_keys_are = |has_form: fn(&str) -> bool| {
            self.columns.iter().any(|(position, _)| {
                let keys = self.preview.data().map(|row| row.cell(*position).trimmed());
                let mut keys = keys.filter(|key| !key.is_empty()).peekable();
                keys.peek().is_some() && keys.all(has_form)
            })
        };
        if all_keys_are(is_identifier) {
            return texts.flat_map(words).any(is_identifier);
        }
        if texts.any(|text| text.contains('@') || is_code(text)) {
            return true;
        }
        let has_other_columns = self.header.filled_width() > 1;
        if has_other_columns && self.has_no_value(line) {
            return false;
        }
        if !is_prose(line) || (has_other_columns && !is_heading(line)) {
            return true;
        }
        let may_be_a_name = is_name(line.cell(0).trimmed());
        if all_keys_are(is_code) {
            return may_be_a_name && !self.is_set_apart;
        }
        let stands_out = has_other_columns && self.is_set_apart && all_keys_are(|key| !key.contains(' '));
        !stands_out || (may_be_a_name && !all_keys_are(|key| !is_name(key)))
    }

    fn may_be_a_row(&self, line: Record<'_>) -> bool {
        let width = self.header.filled_width();
        let values = self.typed_columns().map(|(position, field)| (line.cell(position).trimmed(), field));
        let mut fit = values.filter(|(text, _)| !text.is_empty()).map(|(text, field)| self.fits(text, field));
        if let Some(first_fits) = fit.next() {
            // A row with one bad value is still a row. A title such as `Exported,2024-03-31` starts with its label.
            return first_fits || (line.filled_width() >= width && !self.is_set_apart && fit.any(|fits| fits));
        }
        // Any text is a valid value of a text column, so only its form can show that a line is no row.
        let mut rows = self.preview.data().peekable();
        let is_title = if width == 1 {
            is_prose(line) && rows.peek().is_some() && rows.all(|row| is_code(row.cell(0).trimmed()))
        } else {
            let stands_out = self.is_set_apart || (is_prose(line) && !rows.any(is_prose));
            line.width < width || self.has_no_value(line) || (line.filled_width() == 1 && stands_out)
        };
        !is_title
    }
}

fn is_prose(line: Record<'_>) -> bool {
    line.cell(0).trimmed().contains(' ')
}

/// Whether the line is one cell of several words.
fn is_heading(line: Record<'_>) -> bool {
    line.filled_width() == 1 && is_prose(line)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',', ';', '\t', '|']).filter(|word| !word.is_empty())
}

/// Whether each word starts with a capital letter, as in a person's name.
fn is_name(text: &str) -> bool {
    words(text).all(|word| word.starts_with(char::is_uppercase))
}

/// Whether the text is an email address or a UUID.
pub(super) fn is_identifier(text: &str) -> bool {
    text.find('@').is_some_and(|at| at > 0) || uuid::Uuid::try_parse(text).is_ok()
}

/// Whether the text is one word with a digit or an `@` in it, as ids and email addresses are.
pub(super) fn is_code(text: &str) -> bool {
    !text.contains(' ') && text.contains(|letter: char| letter.is_ascii_digit() || letter == '@')
}
