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
        if self.columns.is_empty() || self.is_comment(line) {
            return false;
        }
        let fits = |text: &str, field: &Field| ValueParser::could_be(text, &field.ty, self.target);
        let typed = self.columns.iter().filter(|(_, field)| field.ty != Type::Varchar);
        if self.target.is_keys() {
            // A list that was put before the file can have its keys in any position.
            let mut texts = line.cells().filter(|cell| !cell.is_blank()).map(|cell| cell.trimmed());
            if typed.clone().next().is_some() {
                return texts.any(|text| typed.clone().any(|(_, field)| fits(text, field)));
            }
            return texts.any(|text| text.contains('@') || is_code(text)) || !self.is_unlike_the_text_below(line);
        }
        let values = typed.map(|(position, field)| (line.cell(*position).trimmed(), *field));
        let mut values = values.filter(|(text, _)| !text.is_empty()).peekable();
        if values.peek().is_some() {
            return values.all(|(text, field)| fits(text, field));
        }
        !self.is_unlike_the_text_below(line)
    }

    fn is_comment(&self, line: Record<'_>) -> bool {
        let has_hash = |record: Record<'_>| record.cell(0).text.starts_with('#');
        has_hash(line) && line.cell(0).text.contains(' ') && !self.preview.data().any(has_hash)
    }

    /// Any text is a valid value of a text column, so only its form can show that a line is no row.
    fn is_unlike_the_text_below(&self, line: Record<'_>) -> bool {
        let is_prose = |record: Record<'_>| record.cell(0).trimmed().contains(' ');
        if self.header.filled_width() == 1 {
            let mut data = self.preview.data().peekable();
            return is_prose(line) && data.peek().is_some() && data.all(|row| is_code(row.cell(0).trimmed()));
        }
        let has_no_value = self.columns.iter().all(|(position, _)| line.cell(*position).is_blank());
        let is_narrow = line.width < self.header.filled_width();
        if self.target.is_keys() {
            // Single words may be a list of keys, and so may anything that runs straight into the header.
            let is_heading = line.filled_width() == 1 && is_prose(line);
            return (has_no_value && !is_narrow) || (is_heading && self.is_set_apart);
        }
        let stands_out = self.is_set_apart || (is_prose(line) && !self.preview.data().any(is_prose));
        has_no_value || is_narrow || (line.filled_width() == 1 && stands_out)
    }
}

/// Whether the text is one word with a digit or an `@` in it, as ids and email addresses are.
pub(super) fn is_code(text: &str) -> bool {
    !text.contains(' ') && text.contains(|letter: char| letter.is_ascii_digit() || letter == '@')
}
