//! Works out how a file is delimited, and which line, if any, names its columns.

use std::cmp::Reverse;

use foldhash::HashSet;
use lakecull_core::value::excerpt;
use lakecull_core::{Field, Result, Type, nearest};

use super::preview::Preview;
use super::records::Record;
use super::title::{check_title, is_code, is_identifier};
use crate::target::Target;
use crate::values::ValueParser;

/// Below this many filled lines, a match is more likely a value than a header.
const LONGEST_TITLE: usize = 20;
const HEADER_OR_NOT: &str = "use `ReadOptions::header(true)` or `ReadOptions::header(false)`";

/// The preview with the right delimiter, and its header if it has one.
pub(super) fn choose(mut previews: Vec<Preview>, target: &Target) -> Result<Preview> {
    let named = previews.iter().enumerate().filter_map(|(rank, preview)| {
        let (score, index) = best_header(preview, target)?;
        Some((score, Reverse(index), Reverse(rank)))
    });
    let preview = match named.max() {
        Some((_, Reverse(index), Reverse(rank))) => Preview { header: Some(index), ..previews.swap_remove(rank) },
        None => {
            let rank = (0..previews.len()).max_by_key(|rank| (previews[*rank].regularity(), Reverse(*rank)));
            let preview = previews.swap_remove(rank.unwrap_or(0));
            Preview { header: unnamed_header(&preview, target)?, ..preview }
        }
    };
    if let Some(index) = preview.header {
        let header = preview.records.get(index);
        check_is_no_value(&preview, header, target)?;
        check_title(&preview, index, target)?;
        check_rival(&preview, header, target)?;
    }
    Ok(preview)
}

/// How many of the target's fields the best record names, and its index.
fn best_header(preview: &Preview, target: &Target) -> Option<(usize, usize)> {
    let candidates = match (target.options.header, target.options.skip_rows) {
        (Some(false), _) => 0,
        (_, Some(_)) => 1,
        _ => LONGEST_TITLE,
    };
    let scores = preview.filled().take(candidates).map(|(index, record)| {
        let named: HashSet<usize> = record.cells().filter_map(|cell| target.field_named(cell.name())).collect();
        (named.len(), Reverse(index))
    });
    let (score, Reverse(index)) = scores.max()?;
    (score > 0 && !picks_by_position(target)).then_some((score, index))
}

/// Decides about a first line that names no field of the target.
fn unnamed_header(preview: &Preview, target: &Target) -> Result<Option<usize>> {
    let Some((index, first)) = preview.filled().next() else { return Ok(None) };
    let shown = preview.shown(first);
    match target.options.header {
        Some(false) => Ok(None),
        _ if target.fields.is_empty() => new_table_header(preview, index, target).map(Some),
        Some(true) => Ok(Some(index)),
        None if preview.delimiter.is_none() => Ok(None),
        None if !target.is_keys() => Err(first.fault(format!(
            "'{shown}' names none of the table's columns, such as \"{}\"; add a header, or use \
             `ReadOptions::header(false)` if the fields are in the table's order, or `ReadOptions::delimiter`",
            target.fields[0].name
        ))),
        None if shown == "0" && target.options.skip_rows.is_none() => Err(first.fault(
            "'0' may be a key or the header that pandas gives a list; use `ReadOptions::header(false)` or \
             `ReadOptions::skip_rows(1)`",
        )),
        None if starts_with_a_key(preview, target) => Ok(None),
        None => {
            let wanted = &target.fields[0].name;
            let mut names = first.cells().filter(|cell| !cell.is_blank()).map(|cell| cell.text);
            let name = nearest(wanted, names.clone()).or(names.next()).unwrap_or_default();
            Err(first.fault(format!(
                "no column is called \"{wanted}\", and it is unclear whether '{shown}' is a header; if it is, give \
                 both names, as in {}; if it is a key, use `ReadOptions::header(false)`; to pass over it, \
                 `ReadOptions::skip_rows({})`",
                target.rename_option(0, name),
                first.line
            )))
        }
    }
}

/// Whether the first line cannot be taken for column names.
fn starts_with_a_key(preview: &Preview, target: &Target) -> bool {
    let mut data = preview.data();
    let (Some(first), second) = (data.next(), data.next()) else { return false };
    target.fields.iter().zip(positions_without_header(target)).any(|(field, position)| {
        is_surely_a_key(first.cell(position).trimmed(), second.map(|next| next.cell(position).trimmed()), field, target)
    })
}

/// `next` is the text below it.
fn is_surely_a_key(text: &str, next: Option<&str>, field: &Field, target: &Target) -> bool {
    // `u-17` names no column when `u-20` follows it.
    let pattern = |text: &str| {
        let mut pattern: Vec<char> =
            text.chars().map(|letter| if letter.is_ascii_digit() { '0' } else { letter }).collect();
        pattern.dedup();
        pattern
    };
    // A malformed number or date is better reported as that.
    let starts_with_digit = text.starts_with(|letter: char| letter.is_ascii_digit());
    match field.ty {
        Type::Varchar => {
            is_code(text)
                && (starts_with_digit || is_identifier(text) || next.is_some_and(|next| pattern(next) == pattern(text)))
        }
        _ => starts_with_digit || ValueParser::could_be(text, &field.ty, target),
    }
}

/// The first line that is as wide as the table under it.
fn new_table_header(preview: &Preview, first: usize, target: &Target) -> Result<usize> {
    let width = preview.regularity().1;
    let rows = preview.filled().filter(|(_, record)| record.width == width);
    let filled_width = rows.map(|(_, record)| record.filled_width()).max().unwrap_or(0);
    let is_full = |index: usize, record: Record<'_>| {
        let filled = record.cells().filter(|cell| !cell.is_blank()).count();
        let precedes_blank = index + 1 < preview.records.len() && preview.records.get(index + 1).filled_width() == 0;
        if record.width < width {
            // The rows may end in a delimiter that the header lacks.
            return filled > 1 && record.width >= filled_width && !precedes_blank;
        }
        // A header of two columns may leave one unnamed, as pandas does for its index.
        filled > 1 || (width <= 2 && !(precedes_blank && record.filled_width() < filled_width))
    };
    let found = preview.filled().take(LONGEST_TITLE).find(|(index, record)| is_full(*index, *record));
    let index = found.filter(|_| target.options.skip_rows.is_none()).map_or(first, |(index, _)| index);
    let is_number = |text: &str| text.trim_start_matches('-').starts_with(|letter: char| letter.is_ascii_digit());
    refuse_values(preview.records.get(index), is_number, target).map(|()| index)
}

/// In a list without a header, a value can happen to be the key column's name.
fn check_is_no_value(preview: &Preview, header: Record<'_>, target: &Target) -> Result<()> {
    if preview.delimiter.is_none() && target.options.header.is_none() {
        return Err(header.fault(format!("'{}' may be a header or a value; {HEADER_OR_NOT}", preview.shown(header))));
    }
    refuse_values(header, |text| target.is_keys() && is_identifier(text), target)
}

fn refuse_values(header: Record<'_>, is_value: impl Fn(&str) -> bool, target: &Target) -> Result<()> {
    match header.cells().find(|cell| is_value(cell.trimmed())) {
        Some(cell) if target.options.header.is_none() => Err(header
            .fault(format!("'{}' looks more like a value than a column name; {HEADER_OR_NOT}", excerpt(cell.text)))),
        _ => Ok(()),
    }
}

/// A title such as `Sorted by,email` names a key column too, and would have keys read from the wrong one.
fn check_rival(preview: &Preview, header: Record<'_>, target: &Target) -> Result<()> {
    if !target.is_keys() || target.options.skip_rows.is_some() {
        return Ok(());
    }
    let key_positions = |record: Record<'_>| -> Option<Vec<usize>> {
        let position = |index| record.cells().position(|cell| target.field_named(cell.name()) == Some(index));
        (0..target.fields.len()).map(position).collect()
    };
    let Some(positions) = key_positions(header) else { return Ok(()) };
    // Under `id,state`, the line `1,ID` is a key and Idaho.
    let has_a_key = |record: Record<'_>| {
        let mut parts = target.fields.iter().zip(&positions);
        parts.any(|(field, position)| is_surely_a_key(record.cell(*position).trimmed(), None, field, target))
    };
    let is_rival =
        |record: &Record<'_>| key_positions(*record).is_some_and(|found| found != positions) && !has_a_key(*record);
    match preview.data().take(LONGEST_TITLE).find(is_rival) {
        Some(rival) => Err(rival.fault(format!(
            "'{}' could be the header as well as line {} could; use `ReadOptions::skip_rows({})` or \
             `ReadOptions::skip_rows({})`",
            preview.shown(rival),
            header.line,
            rival.line - 1,
            header.line - 1
        ))),
        None => Ok(()),
    }
}

/// Where each of the target's fields is in a file without a header.
pub(super) fn positions_without_header(target: &Target) -> Vec<usize> {
    let by_number = picks_by_position(target);
    let positions = target.fields.iter().enumerate();
    positions.map(|(index, field)| position_in_name(field).filter(|_| by_number).unwrap_or(index)).collect()
}

/// Whether the input's names for the keys are numbers, as in `2=user_id`.
pub(super) fn picks_by_position(target: &Target) -> bool {
    target.is_keys()
        && target.options.header != Some(true)
        && target.fields.iter().all(|field| position_in_name(field).is_some())
}

fn position_in_name(field: &Field) -> Option<usize> {
    usize::from(field.name.parse::<u8>().ok()?).checked_sub(1)
}
