//! What `calamine` does not tell of a workbook: its unpacked size, its checksums, hidden rows, and which values are
//! no data.

use std::io::{self, BufRead, BufReader, Read};

use calamine::Dimensions;
use foldhash::{HashMap, HashSet};
use lakecull_core::{Error, Result};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::damaged;
use crate::expansion::ExpansionLimit;
use crate::input_file::InputFile;

pub(super) const MOST_COLUMNS: u32 = 16_384;
const AGGREGATES: [&str; 5] = ["SUM(", "SUBTOTAL(", "COUNT(", "COUNTA(", "AVERAGE("];
const NO_WORKBOOK: &str = "this is a ZIP archive, but no .xlsx workbook; unpack it, or save the sheet as .xlsx or CSV";

/// The ZIP archive that a workbook is.
pub(super) struct Package {
    archive: ZipArchive<BufReader<InputFile>>,
    /// Each part's index, by its path in lower case.
    parts: HashMap<String, usize>,
    pub(super) size: u64,
}

#[derive(Default)]
pub(super) struct Markup {
    /// One for each stored cell, in order.
    pub(super) cells: Vec<Marks>,
    pub(super) merged: Vec<Dimensions>,
    /// Libraries that cannot calculate ask for this, and some give each formula the value 0.
    pub(super) needs_calculating: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    pub(super) is_in_hidden_row: bool,
    pub(super) is_formula: bool,
    /// Whether its formula sums up its own column.
    pub(super) is_total: bool,
}

impl Package {
    /// Unpacks every part once, since a reader that stops at a closing tag never reaches the checksum.
    pub(super) fn open(file: &InputFile, limit: ExpansionLimit) -> Result<Self> {
        let size = file.size();
        let mut archive = ZipArchive::new(BufReader::new(file.clone())).map_err(damaged)?;
        let names = archive.file_names().enumerate().filter_map(|(index, name)| Some((part_key(&name.ok()?), index)));
        let parts: HashMap<String, usize> = names.collect();
        if !parts.contains_key("_rels/.rels") || parts.contains_key("xl/workbook.bin") {
            return Err(Error::invalid(NO_WORKBOOK));
        }
        let mut unpacked = 0_u64;
        for index in 0..archive.len() {
            let part = archive.by_index(index).map_err(damaged)?;
            let declared = part.size();
            unpacked = unpacked.saturating_add(declared);
            limit.check(size, unpacked)?;
            if io::copy(&mut part.take(declared.saturating_add(1)), &mut io::sink()).map_err(damaged)? != declared {
                return Err(damaged("a part of it has another length than it says"));
            }
        }
        Ok(Self { archive, parts, size })
    }

    pub(super) fn markup(&mut self, sheet: &str) -> Result<Markup> {
        let is_workbook = |link: &BytesStart<'_>| attribute(link, "Type").ends_with("/officeDocument");
        let workbook = self.linked_part("", is_workbook)?;
        let (mut markup, mut id) = (Markup::default(), String::new());
        scan(self.part(&workbook)?, |event| match event {
            Event::Start(tag) if is(tag, "sheet") && attribute(tag, "name") == sheet => id = attribute(tag, "id"),
            Event::Start(tag) if is(tag, "calcPr") => markup.needs_calculating = is_set(tag, "fullCalcOnLoad"),
            _ => {}
        })?;
        let path = self.linked_part(&workbook, |link| attribute(link, "Id") == id)?;
        markup.read_sheet(self.part(&path)?)?;
        Ok(markup)
    }

    /// The path of the part that `from` links to.
    fn linked_part(&mut self, from: &str, is_wanted: impl Fn(&BytesStart<'_>) -> bool) -> Result<String> {
        let (folder, name) = from.split_at(from.rfind('/').map_or(0, |slash| slash + 1));
        let mut target = String::new();
        scan(self.part(&format!("{folder}_rels/{name}.rels"))?, |event| match event {
            Event::Start(tag) if is(tag, "Relationship") && is_wanted(tag) => target = attribute(tag, "Target"),
            _ => {}
        })?;
        Ok(target.strip_prefix('/').map_or_else(|| format!("{folder}{target}"), str::to_owned))
    }

    fn part(&mut self, path: &str) -> Result<impl BufRead> {
        let index = self.parts.get(&part_key(path)).ok_or_else(|| damaged(format_args!("it lacks '{path}'")))?;
        Ok(BufReader::new(self.archive.by_index(*index).map_err(damaged)?))
    }
}

impl Markup {
    fn read_sheet(&mut self, xml: impl BufRead) -> Result<()> {
        let (mut is_in_hidden_row, mut is_in_formula) = (false, false);
        // Of the cells that share a formula, only the first has its text. The others have its index.
        let (mut shared_index, mut shared_totals) = (String::new(), HashSet::<String>::default());
        // The open cell, with a name such as `B7` if it has one.
        let mut open: Option<(Marks, String)> = None;
        scan(xml, |event| match (event, &mut open) {
            (Event::Start(tag), None) if is(tag, "c") => {
                open = Some((Marks { is_in_hidden_row, ..Marks::default() }, attribute(tag, "r")));
            }
            (Event::Start(tag), None) if is(tag, "row") => is_in_hidden_row = is_set(tag, "hidden"),
            (Event::Start(tag), None) if is(tag, "mergeCell") => self.merged.extend(range(&attribute(tag, "ref"))),
            (Event::Start(tag), Some((marks, _))) if is(tag, "f") => {
                (marks.is_formula, is_in_formula) = (true, true);
                shared_index = attribute(tag, "si");
                marks.is_total = shared_totals.contains(&shared_index);
            }
            (Event::Text(formula), Some((marks, name))) if std::mem::take(&mut is_in_formula) => {
                marks.is_total = is_total(&String::from_utf8_lossy(formula), name);
                if marks.is_total && !shared_index.is_empty() {
                    shared_totals.insert(std::mem::take(&mut shared_index));
                }
            }
            (Event::End(tag), Some((marks, _))) if tag.local_name().as_ref() == b"c" => {
                self.cells.push(*marks);
                open = None;
            }
            _ => is_in_formula = false,
        })
    }
}

fn part_key(path: &str) -> String {
    path.replace('\\', "/").trim_start_matches('/').to_ascii_lowercase()
}

fn scan(xml: impl BufRead, mut see: impl FnMut(&Event<'_>)) -> Result<()> {
    let (mut reader, mut buffer) = (Reader::from_reader(xml), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Eof => return Ok(()),
            event => see(&event),
        }
        buffer.clear();
    }
}

fn is(tag: &BytesStart<'_>, name: &str) -> bool {
    tag.local_name().as_ref() == name.as_bytes()
}

/// Empty if it is absent.
fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    let found =
        tag.attributes().with_checks(false).flatten().find(|found| found.key.local_name().as_ref() == name.as_bytes());
    found.and_then(|found| Some(found.decode_and_unescape_value(tag.decoder()).ok()?.into_owned())).unwrap_or_default()
}

fn is_set(tag: &BytesStart<'_>, name: &str) -> bool {
    matches!(attribute(tag, name).as_str(), "1" | "true")
}

/// A range such as `A2:C2`, counted from 0.
fn range(text: &str) -> Option<Dimensions> {
    let position = |cell: &str| {
        let letters = column_letters(cell);
        let digit = |letter: char| letter.to_digit(36)?.checked_sub(9);
        let column =
            letters.chars().try_fold(0, |sum: u32, letter| sum.checked_mul(26)?.checked_add(digit(letter)?))?;
        let row: u32 = cell[letters.len()..].parse().ok()?;
        Some((row.checked_sub(1)?, column.min(MOST_COLUMNS).checked_sub(1)?))
    };
    let (start, end) = text.split_once(':')?;
    Some(Dimensions { start: position(start)?, end: position(end)? })
}

fn column_letters(cell: &str) -> &str {
    cell.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

/// Whether the formula is like `SUM(B2:B9)` in a cell of column B, or like that in the totals row of an Excel table.
fn is_total(formula: &str, cell: &str) -> bool {
    let Some(arguments) = AGGREGATES.iter().find_map(|name| formula.strip_prefix(name)?.strip_suffix(')')) else {
        return false;
    };
    let last = arguments.rsplit(',').next().unwrap_or_default().replace('$', "");
    let is_in_own_column = |end: &str| column_letters(end) == column_letters(cell);
    last.split_once(':').is_some_and(|(start, end)| is_in_own_column(start) && is_in_own_column(end))
        || (formula.starts_with("SUBTOTAL(10") && last.ends_with(']') && !arguments.contains("#This Row"))
}
