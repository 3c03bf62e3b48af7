//! Cuts JSON into one record for each row: a line, an item of an array, or an indented object.
//!
//! Only the ends of values are looked for here. `serde_json` checks each when it is converted, on any core.

use lakecull_core::Result;

use super::decode::{BYTE_ORDER_MARK, Text};
use super::records::{CellKind, Records, RecordsBuilder, Splitter};

pub(crate) enum Documents {
    Lines(Box<Splitter>),
    Values(Values),
}

/// Objects one after another, or arrays of them.
#[derive(Default)]
pub(crate) struct Values {
    expected: Expected,
    outermost_values: u64,
    has_bare_items: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Outermost,
    FirstItem,
    Item,
    Comma,
}

impl Documents {
    pub(crate) fn new(text: &Text) -> Self {
        let start = text.pending().trim_start();
        let first_line = start.split_once(['\n', '\r']).map(|(line, _)| line.trim_end().as_bytes());
        let is_not_one_value = |line: &[u8]| value_length(line) != Some(line.len());
        if start.starts_with('[') || (start.starts_with('{') && first_line.is_some_and(is_not_one_value)) {
            Self::Values(Values::default())
        } else {
            Self::Lines(Box::new(Splitter::of_lines()))
        }
    }

    /// A task's worth of records, and no more than `most`; none at the end of the file.
    pub(crate) fn next_records(&mut self, text: &mut Text, most: usize) -> Result<Option<Records>> {
        match self {
            Self::Lines(splitter) => splitter.next_records(text, most),
            Self::Values(values) => {
                let mut records = RecordsBuilder::default();
                while !records.is_full(most) && values.step(text, &mut records)? {}
                Ok(Some(records.finish(&text.name, false)?).filter(|records| records.len() > 0))
            }
        }
    }
}

impl Values {
    /// Takes one value or mark, or makes more text pending. Returns false at the end of the file.
    fn step(&mut self, text: &mut Text, records: &mut RecordsBuilder) -> Result<bool> {
        let rest = text.pending().trim_start_matches([' ', '\t', '\n', '\r', BYTE_ORDER_MARK]);
        advance(text, text.pending().len() - rest.len());
        let pending = text.pending().as_bytes();
        let is_outermost = self.expected == Expected::Outermost;
        let (length, next) = match (self.expected, pending.first()) {
            (Expected::Outermost, None) if text.is_complete() => return Ok(false),
            (_, None) => return wait(text),
            (Expected::Outermost, Some(b'[')) => (1, Expected::FirstItem),
            (Expected::FirstItem | Expected::Comma, Some(b']')) => (1, Expected::Outermost),
            (Expected::Comma, Some(b',')) => (1, Expected::Item),
            (Expected::Comma, _) => return Err(text.fault(text.line, "the JSON array lacks a comma here")),
            (_, Some(b',' | b']' | b'}')) => {
                return Err(text.fault(text.line, "the JSON has a comma or a closing bracket where a value should be"));
            }
            (_, Some(first)) => {
                let Some(length) = value_length(pending) else { return wait(text) };
                self.has_bare_items |= *first != b'{';
                records.push_cell(&pending[..length], CellKind::Bare);
                records.end_record(text.line);
                (length, if is_outermost { Expected::Outermost } else { Expected::Comma })
            }
        };
        self.outermost_values += u64::from(is_outermost);
        // In lines such as `[1, 20]`, the second number is another column, not another key.
        if self.outermost_values > 1 && self.has_bare_items {
            let why = "there are several JSON arrays, which may be rows or lists; give objects, or a single array";
            return Err(text.fault(text.line, why));
        }
        self.expected = next;
        advance(text, length);
        Ok(true)
    }
}

fn wait(text: &mut Text) -> Result<bool> {
    if text.is_complete() {
        return Err(text.fault(text.line, "the JSON ends before its closing bracket; is the file cut short?"));
    }
    text.fill_within_line().map(|()| true)
}

fn advance(text: &mut Text, bytes: usize) {
    let lines = memchr::memchr_iter(b'\n', &text.pending().as_bytes()[..bytes]).count();
    text.consume(bytes, lines as u64);
}

/// The length of the value that starts the JSON, if it ends there.
fn value_length(json: &[u8]) -> Option<usize> {
    if !matches!(json.first()?, b'{' | b'[' | b'"') {
        return json.iter().position(|byte| byte.is_ascii_whitespace() || matches!(byte, b',' | b']'));
    }
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match json.get(at)? {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', json.get(at + 1..)?)?;
                if json[at] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return Some(at);
        }
    }
}
