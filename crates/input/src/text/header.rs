//! Works out from the first lines how a file is delimited, and which line, if any, names its columns.

use std::cmp::Reverse;

use lakecull_core::value::excerpt;
use lakecull_core::{Field, Result, Type};

use super::decode::Text;
use super::records::{Record, Records, Splitter};
use super::spelling::Spelling;
use crate::InputFormat;
use crate::names::means;
use crate::target::Target;

/// In order of preference.
const DELIMITERS: [u8; 4] = *b",;\t|";
const PREVIEW_RECORDS: usize = 100;
/// Below this many filled lines, a match is more likely a value than a header.
const LONGEST_TITLE: usize = 20;

/// The start of a file under one delimiter.
pub(super) struct Head {
    pub(super) delimiter: Option<u8>,
    pub(super) records: Records,
    /// The index of the record that names the columns.
    pub(super) header: Option<usize>,
}

impl Head {
    /// With no fields in the target, the file is to describe a new table. Leaves the text at the header or the data.
    pub(super) fn read(text: &mut Text, target: &Target) -> Result<Self> {
        let mut heads = previews(text, target)?;
        let named = heads.iter().enumerate().filter_map(|(rank, head)| {
            let (score, index) = head.best_header(target)?;
            Some((score, Reverse(index), Reverse(rank)))
        });
        let head = match named.max() {
            Some((_, Reverse(index), Reverse(rank))) => Self { header: Some(index), ..heads.swap_remove(rank) },
            None => {
                let rank = (0..heads.len()).max_by_key(|rank| (heads[*rank].regularity(), Reverse(*rank)));
                let head = heads.swap_remove(rank.unwrap_or(0));
                Self { header: head.unnamed_header(target)?, ..head }
            }
        };
        if let Some(header) = head.header {
            head.check_title(header, target)?;
            head.check_rival(header, target)?;
            head.check_names(header, target)?;
            text.skip_lines(head.records.get(header).line - text.line)?;
        }
        Ok(head)
    }

    /// The records that are not blank, with their indexes.
    fn filled(&self) -> impl Iterator<Item = (usize, Record<'_>)> + Clone {
        self.records.iter().enumerate().filter(|(_, record)| record.filled_width() > 0)
    }

    /// The filled records below the header.
    pub(super) fn data(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.filled().filter(|(index, _)| self.header.is_none_or(|header| *index > header)).map(|(_, record)| record)
    }

    /// The record that names most of the target's fields, and how many.
    fn best_header(&self, target: &Target) -> Option<(usize, usize)> {
        let candidates = match (target.options.header, target.options.skip_rows) {
            (Some(false), _) => 0,
            (_, Some(_)) => 1,
            _ => LONGEST_TITLE,
        };
        let scores = self.filled().take(candidates).map(|(index, record)| {
            let is_named = |field: &&Field| record.cells().any(|cell| means(cell.text, field));
            (target.fields.iter().filter(is_named).count(), Reverse(index))
        });
        let (score, Reverse(index)) = scores.max()?;
        (score > 0 && !picks_by_position(target)).then_some((score, index))
    }

    /// How many records share the commonest width above 1, and that width; zeros if they are a minority.
    fn regularity(&self) -> (usize, usize) {
        let widths: Vec<usize> = self.filled().map(|(_, record)| record.width).collect();
        let counts = widths.iter().filter(|width| **width > 1);
        let counts = counts.map(|width| (widths.iter().filter(|other| *other == width).count(), *width));
        counts.max().filter(|(count, _)| count * 2 >= widths.len()).unwrap_or_default()
    }

    /// Decides about a first line that names no field of the target.
    fn unnamed_header(&self, target: &Target) -> Result<Option<usize>> {
        let Some((index, first)) = self.filled().next() else { return Ok(None) };
        match target.options.header {
            Some(false) => Ok(None),
            _ if target.fields.is_empty() => self.new_table_header(index, target).map(Some),
            Some(true) => Ok(Some(index)),
            None if self.may_be_pandas_header(first, target) => Err(first
                .fault("'0' may be a key or the header that pandas gives a list; pass --no-header, or --skip-rows 1")),
            None if self.delimiter.is_none() || (target.is_keys() && self.starts_with_a_key(target)) => Ok(None),
            None if target.is_keys() => {
                let wanted = &target.fields[0].name;
                let name = first.cells().map(|cell| cell.text).find(|text| !text.trim().is_empty()).unwrap_or_default();
                let names = first.cells().map(|cell| cell.text);
                let name = lakecull_core::nearest(wanted, names).unwrap_or(name);
                Err(first.fault(format!(
                    "no column is called \"{wanted}\", and it is unclear whether '{}' is a header; if it is, name the \
                     key column as --on input=table, such as {}; if it is a key, pass --no-header; to pass over it, \
                     --skip-rows {}",
                    self.shown(first),
                    target.rename_flag(0, name),
                    first.line
                )))
            }
            None => Err(first.fault(format!(
                "'{}' names none of the table's columns, such as \"{}\"; add a header, or pass --no-header if the \
                 fields are in the table's order, or name the delimiter with --delimiter",
                self.shown(first),
                target.fields[0].name
            ))),
        }
    }

    fn may_be_pandas_header(&self, first: Record<'_>, target: &Target) -> bool {
        target.is_keys() && target.options.skip_rows.is_none() && self.delimiter.is_some() && self.shown(first) == "0"
    }

    /// Whether the first line cannot be taken for column names.
    fn starts_with_a_key(&self, target: &Target) -> bool {
        let mut data = self.data();
        let (Some(first), second) = (data.next(), data.next()) else { return false };
        let positions = positions_without_header(target);
        let parts = || target.fields.iter().zip(&positions);
        let proves = |(field, position): (&Field, &usize)| {
            let text = first.cell(*position).text.trim();
            match field.ty {
                Type::Varchar => is_unlike_a_name(text, second.map(|second| second.cell(*position).text.trim())),
                // A malformed number or date is better reported as that.
                _ => text.starts_with(|letter: char| letter.is_ascii_digit()) || fits(text, field, target),
            }
        };
        parts().any(proves)
    }

    /// The first line that is as wide as the table under it.
    fn new_table_header(&self, first: usize, target: &Target) -> Result<usize> {
        let width = self.regularity().1;
        let is_full = |record: Record<'_>| {
            let filled = record.cells().filter(|cell| !cell.is_blank()).count();
            record.width >= width && (width <= 2 || filled > 1)
        };
        let found = self.filled().take(LONGEST_TITLE).find(|(_, record)| is_full(*record));
        let index = found.filter(|_| target.options.skip_rows.is_none()).map_or(first, |(index, _)| index);
        let header = self.records.get(index);
        let is_value =
            |text: &str| text.trim_start().trim_start_matches('-').starts_with(|letter: char| letter.is_ascii_digit());
        match header.cells().find(|cell| is_value(cell.text)) {
            Some(cell) if target.options.header.is_none() => Err(header.fault(format!(
                "'{}' looks more like a value than a column name; pass --header or --no-header",
                excerpt(cell.text)
            ))),
            _ => Ok(index),
        }
    }

    /// Lines above the header are passed over only if they cannot be rows.
    fn check_title(&self, index: usize, target: &Target) -> Result<()> {
        let header = self.records.get(index);
        if self.delimiter.is_none() && target.options.header.is_none() {
            return Err(header
                .fault(format!("'{}' may be a header or a value; pass --header or --no-header", self.shown(header))));
        }
        let title: Vec<Record<'_>> =
            self.filled().take_while(|(at, _)| *at < index).map(|(_, record)| record).collect();
        let Some(first) = title.first() else { return Ok(()) };
        let is_set_apart = self.records.get(index - 1).filled_width() == 0;
        let is_prose = |record: &Record<'_>| record.cell(0).text.trim().contains(' ');
        let data_is_prose = self.data().any(|record| is_prose(&record));
        let is_remark =
            |record: &Record<'_>| record.cell(0).text.starts_with('#') || record.cell(0).text.contains(": ");
        let data_has_remarks = self.data().any(|record| is_remark(&record));
        let could_be_a_row = |record: &&Record<'_>| {
            let mut columns =
                header.cells().zip(record.cells()).filter(|(_, cell)| !cell.is_blank()).filter_map(|(name, cell)| {
                    Some((target.fields.iter().find(|field| means(name.text, field))?, cell.text))
                });
            let has_typed_value = columns.clone().any(|(field, _)| field.ty != Type::Varchar);
            let reads_as_title = (is_set_apart && title.len() <= 5)
                || (is_prose(record) && !data_is_prose)
                || (is_remark(record) && !data_has_remarks);
            record.width == header.width
                && columns.clone().next().is_some()
                && columns.all(|(field, text)| fits(text, field, target))
                && (has_typed_value || !reads_as_title)
        };
        let could_be_a_key = |record: &&Record<'_>| {
            let text = record.cell(0).text.trim();
            let is_of_its_type = || target.fields.iter().any(|field| fits(text, field, target));
            target.is_keys() && !is_remark(record) && is_unlike_a_name(text, None) && is_of_its_type()
        };
        if let Some(row) = title.iter().find(|record| could_be_a_row(record) || could_be_a_key(record)) {
            return Err(row.fault(format!(
                "'{}' stands above the header on line {}, and may be a title or data; pass --skip-rows {} to pass \
                 over it, or --no-header if every line is data",
                self.shown(*row),
                header.line,
                header.line - 1
            )));
        }
        let (place, text) = (first.place(), self.shown(*first));
        target
            .notes
            .add(format!("{place}: passed over '{text}' and all else above the header on line {}", header.line));
        Ok(())
    }

    /// A title such as `Sorted by,email` names a key column too, and would have keys read from the wrong one.
    fn check_rival(&self, index: usize, target: &Target) -> Result<()> {
        if !target.is_keys() || target.options.skip_rows.is_some() {
            return Ok(());
        }
        let columns = |record: Record<'_>| -> Option<Vec<usize>> {
            target.fields.iter().map(|field| record.cells().position(|cell| means(cell.text, field))).collect()
        };
        let header = self.records.get(index);
        let is_rival = |record: &Record<'_>| columns(*record).is_some_and(|found| Some(found) != columns(header));
        match self.data().take(LONGEST_TITLE).find(is_rival) {
            Some(rival) => Err(rival.fault(format!(
                "'{}' could be the header as well as line {} could; pass --skip-rows {} or --skip-rows {}",
                self.shown(rival),
                header.line,
                rival.line - 1,
                header.line - 1
            ))),
            None => Ok(()),
        }
    }

    /// In a file without a header, a value can happen to be the key column's name.
    fn check_names(&self, index: usize, target: &Target) -> Result<()> {
        let header = self.records.get(index);
        let is_value = |text: &str| text.find('@').is_some_and(|at| at > 0) || uuid::Uuid::try_parse(text).is_ok();
        match header.cells().find(|cell| is_value(cell.text.trim())) {
            Some(cell) if target.is_keys() && target.options.header.is_none() => Err(header.fault(format!(
                "'{}' looks more like a value than a column name; pass --header or --no-header",
                excerpt(cell.text)
            ))),
            _ => Ok(()),
        }
    }

    fn shown(&self, record: Record<'_>) -> String {
        let cells: Vec<&str> = record.cells().take(record.filled_width()).map(|cell| cell.text).collect();
        excerpt(&cells.join(&char::from(self.delimiter.unwrap_or(b',')).to_string()))
    }
}

/// The start of the file under each delimiter that it may have.
fn previews(text: &mut Text, target: &Target) -> Result<Vec<Head>> {
    let is_lines = target.options.format == Some(InputFormat::Lines);
    let declared = match text.pending().as_bytes() {
        [
            b's' | b'S',
            b'e' | b'E',
            b'p' | b'P',
            b'=',
            delimiter @ (b'\t' | b' ' | b'!' | b'#'..=b'~'),
            b'\r' | b'\n',
            ..,
        ] if !is_lines => Some(*delimiter),
        _ => None,
    };
    text.skip_lines(declared.is_some().into())?;
    let delimiters = match target.options.delimiter_byte()?.or(declared) {
        _ if is_lines => vec![None],
        Some(delimiter) => vec![Some(delimiter)],
        None => DELIMITERS.map(Some).into(),
    };
    let mut wanted = PREVIEW_RECORDS;
    loop {
        let heads = delimiters.iter().map(|delimiter| {
            Ok(Head { delimiter: *delimiter, records: Splitter::new(*delimiter).preview(text, wanted)?, header: None })
        });
        let heads = heads.collect::<Result<Vec<_>>>()?;
        let is_enough = |head: &Head| head.records.ends_file || head.filled().nth(1).is_some();
        if heads.iter().any(is_enough) {
            return Ok(heads);
        } else if heads[0].records.len() == wanted && wanted < PREVIEW_RECORDS << 10 {
            wanted *= 4;
        } else if heads[0].records.len() < wanted && !text.is_complete() {
            text.fill()?;
        } else if heads[0].filled().next().is_some() || text.pending().trim().is_empty() {
            return Ok(heads);
        } else {
            return Err(text.fault(text.line, "over 100,000 blank lines begin here; pass over them with --skip-rows"));
        }
    }
}

/// Where each of the target's fields is in a file without a header.
pub(super) fn positions_without_header(target: &Target) -> Vec<usize> {
    let by_number = picks_by_position(target);
    let positions = target.fields.iter().enumerate();
    positions.map(|(index, field)| position_in_name(field).filter(|_| by_number).unwrap_or(index)).collect()
}

/// Whether the keys were named as in `--on 2=user_id`.
pub(super) fn picks_by_position(target: &Target) -> bool {
    target.is_keys()
        && target.options.header != Some(true)
        && target.fields.iter().all(|field| position_in_name(field).is_some())
}

fn position_in_name(field: &Field) -> Option<usize> {
    usize::from(field.name.parse::<u8>().ok()?).checked_sub(1)
}

fn fits(text: &str, field: &Field, target: &Target) -> bool {
    Spelling::new(target, false).value(text.trim(), &field.ty).is_ok()
}

/// `007` and `a@example.com` name no column, nor does `u-17` when `u-20` follows it.
fn is_unlike_a_name(text: &str, next: Option<&str>) -> bool {
    let pattern = |text: &str| {
        let mut pattern: Vec<char> =
            text.chars().map(|letter| if letter.is_ascii_digit() { '0' } else { letter }).collect();
        pattern.dedup();
        pattern
    };
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    !text.contains(' ')
        && (text.starts_with(|letter: char| letter.is_ascii_digit())
            || text.contains('@')
            || uuid::Uuid::try_parse(text).is_ok()
            || (digits > 0 && next.is_some_and(|next| pattern(next) == pattern(text))))
}
