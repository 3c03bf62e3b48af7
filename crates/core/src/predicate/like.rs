//! LIKE.

use arrow::array::{Array, BinaryViewArray, ByteView, GenericBinaryArray, OffsetSizeTrait};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::kernel::{Strings, confirm, test_values};
use super::key::{Extent, Key};
use super::ranges::Ranges;
use super::tokens::abridged;
use super::verdict::Possible;
use crate::{ColumnFacts, Error, FieldId, Result, Type};

/// A pattern, cut at each `%`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Pattern {
    start: Vec<Piece>,
    /// What follows each run of `%`. The last must end the text.
    later: Vec<Segment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Piece {
    Text(Vec<u8>),
    AnyCharacter,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<Piece>", into = "Vec<Piece>")]
struct Segment {
    pieces: Vec<Piece>,
    /// Finds the text that the segment opens with, which may be none.
    opening: Finder<'static>,
}

impl From<Vec<Piece>> for Segment {
    fn from(pieces: Vec<Piece>) -> Self {
        Self { opening: Finder::new(opening(&pieces)).into_owned(), pieces }
    }
}

impl From<Segment> for Vec<Piece> {
    fn from(segment: Segment) -> Self {
        segment.pieces
    }
}

impl Pattern {
    pub(super) fn new(text: &str, escape: Option<char>) -> Result<Self> {
        let (mut segments, mut current) = (Vec::new(), Vec::new());
        let mut letters = text.chars();
        while let Some(letter) = letters.next() {
            match letter {
                _ if Some(letter) == escape => push_letter(
                    &mut current,
                    letters.next().ok_or_else(|| {
                        Error::invalid(format!("the LIKE pattern '{}' ends with its escape character", abridged(text)))
                    })?,
                ),
                '%' if current.is_empty() && !segments.is_empty() => {}
                '%' => segments.push(std::mem::take(&mut current)),
                '_' => current.push(Piece::AnyCharacter),
                _ => push_letter(&mut current, letter),
            }
        }
        let mut segments = segments.into_iter().chain([current]);
        let start = segments.next().unwrap_or_default();
        Ok(Self { start, later: segments.map(Segment::from).collect() })
    }

    /// The texts that match, where they are one text or all those with a prefix.
    pub(super) fn as_ranges(&self) -> Option<Ranges> {
        let text = opening(&self.start);
        match (self.start.as_slice(), self.later.as_slice()) {
            ([] | [Piece::Text(_)], []) => Some(Ranges::points(vec![Key::bytes(text).into_owned()])),
            ([] | [Piece::Text(_)], [end]) if end.pieces.is_empty() => Some(Ranges::prefixed(text)),
            _ => None,
        }
    }

    pub(super) fn matches(&self, text: &[u8]) -> bool {
        let Some(rest) = strip_start(&self.start, text) else { return false };
        let Some((end, middle)) = self.later.split_last() else { return rest.is_empty() };
        // Taking each segment as early as it occurs leaves the most room for the others.
        strip_end(&end.pieces, rest)
            .and_then(|rest| middle.iter().try_fold(rest, |rest, next| next.after(rest)))
            .is_some()
    }

    /// The longest text that a match must hold somewhere inside, if searching for it beats looking at each row's ends.
    fn needle(&self) -> Option<&Finder<'static>> {
        let (_, middle) = self.later.split_last()?;
        let longest = middle.iter().map(|segment| &segment.opening).max_by_key(|finder| finder.needle().len())?;
        (longest.needle().len() > opening(&self.start).len()).then_some(longest)
    }
}

impl Segment {
    /// What follows the segment's first occurrence.
    fn after<'a>(&self, mut text: &'a [u8]) -> Option<&'a [u8]> {
        loop {
            text = &text[self.opening.find(text)?..];
            if let Some(rest) = strip_start(&self.pieces, text) {
                return Some(rest);
            }
            text = skip_character(text)?;
        }
    }
}

fn push_letter(pieces: &mut Vec<Piece>, letter: char) {
    let mut buffer = [0; 4];
    let bytes = letter.encode_utf8(&mut buffer).as_bytes();
    match pieces.last_mut() {
        Some(Piece::Text(text)) => text.extend_from_slice(bytes),
        _ => pieces.push(Piece::Text(bytes.to_vec())),
    }
}

fn opening(pieces: &[Piece]) -> &[u8] {
    if let [Piece::Text(text), ..] = pieces { text } else { &[] }
}

fn strip_start<'a>(pieces: &[Piece], text: &'a [u8]) -> Option<&'a [u8]> {
    pieces.iter().try_fold(text, |text, piece| match piece {
        Piece::Text(wanted) => text.strip_prefix(wanted.as_slice()),
        Piece::AnyCharacter => skip_character(text),
    })
}

fn strip_end<'a>(pieces: &[Piece], text: &'a [u8]) -> Option<&'a [u8]> {
    pieces.iter().try_rfold(text, |text, piece| match piece {
        Piece::Text(wanted) => text.strip_suffix(wanted.as_slice()),
        Piece::AnyCharacter => Some(&text[..text.iter().rposition(starts_character)?]),
    })
}

fn skip_character(text: &[u8]) -> Option<&[u8]> {
    let (_, rest) = text.split_first()?;
    Some(&rest[rest.iter().position(starts_character).unwrap_or(rest.len())..])
}

fn starts_character(byte: &u8) -> bool {
    byte & 0xC0 != 0x80
}

/// The test that a column matches a pattern, or with `negated` that it does not.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Like {
    pub(super) field: FieldId,
    pattern: Pattern,
    /// Every match is in here.
    prefixed: Ranges,
    negated: bool,
    on_null: bool,
}

impl Like {
    pub(super) fn new(field: FieldId, pattern: Pattern, negated: bool, on_null: bool) -> Self {
        Self { field, prefixed: Ranges::prefixed(opening(&pattern.start)), pattern, negated, on_null }
    }

    pub(super) fn possible(&self, facts: &ColumnFacts) -> Possible {
        let mut possible = Possible::default();
        possible.allow(facts.may_have_null, self.on_null);
        let extent = Extent::of(facts, &Type::Varchar);
        if let (Some(Key::Bytes(only)), Some(1)) = (&extent.low, extent.count()) {
            possible.allow(facts.may_have_value, self.pattern.matches(only) != self.negated);
        } else {
            let (first, last) = self.prefixed.segments_over(&extent);
            possible.allow(facts.may_have_value && (first < last || self.prefixed.is_inside(first)), !self.negated);
            possible.allow(facts.may_have_value, self.negated);
        }
        possible
    }

    pub(super) fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        test_values(columns.get(self.field)?, self.on_null, &|values| {
            let strings = Strings::of(values)?;
            let candidates = self.pattern.needle().and_then(|needle| match &strings {
                Strings::Small(array) => Some(search_buffer(array, needle)),
                Strings::Large(array) => Some(search_buffer(array, needle)),
                Strings::Views(array) => search_views(array, needle),
                Strings::Fixed(_) => None,
            });
            let matches = match candidates {
                Some(candidates) => confirm(&candidates, |row| self.pattern.matches(strings.get(row))),
                None => strings.test(|text| self.pattern.matches(text)),
            };
            Ok(if self.negated { !&matches } else { matches })
        })
    }
}

/// The rows that hold the needle. One search runs across many rows, since rows alone are too short for SIMD.
fn search_buffer<O: OffsetSizeTrait>(array: &GenericBinaryArray<O>, needle: &Finder<'_>) -> BooleanBuffer {
    let offsets = array.value_offsets();
    let mut search = Search::new(&array.value_data()[..offsets[array.len()].as_usize()], needle);
    BooleanBuffer::collect_bool(array.len(), |row| search.finds(offsets[row].as_usize(), offsets[row + 1].as_usize()))
}

/// The rows that may hold the needle, if the views run through their buffers in order, as a decoded page's do.
fn search_views(array: &BinaryViewArray, needle: &Finder<'_>) -> Option<BooleanBuffer> {
    let views = array.views();
    let long = || views.iter().map(|view| ByteView::from(*view)).filter(|view| view.length > 12);
    if !long().is_sorted_by_key(|view| (view.buffer_index, view.offset)) {
        return None;
    }
    let last = long().next_back();
    let mut current = (u32::MAX, Search::new(&[], needle));
    Some(BooleanBuffer::collect_bool(array.len(), |row| {
        let view = ByteView::from(views[row]);
        if view.length <= 12 {
            return view.length as usize >= needle.needle().len();
        }
        if view.buffer_index != current.0 {
            let buffer = array.data_buffers()[view.buffer_index as usize].as_slice();
            // The last buffer may go on into the next batch, whose rows are not to be searched twice.
            let used = last.filter(|last| last.buffer_index == view.buffer_index);
            let end = used.map_or(buffer.len(), |last| last.offset as usize + last.length as usize);
            current = (view.buffer_index, Search::new(&buffer[..end], needle));
        }
        current.1.finds(view.offset as usize, view.offset as usize + view.length as usize)
    }))
}

/// Looks for a needle in spans of one buffer, whose starts do not go backwards.
struct Search<'a> {
    buffer: &'a [u8],
    needle: &'a Finder<'a>,
    /// Where the first occurrence since the last span's start begins; `usize::MAX` if there is none.
    next: Option<usize>,
}

impl<'a> Search<'a> {
    fn new(buffer: &'a [u8], needle: &'a Finder<'a>) -> Self {
        Self { buffer, needle, next: None }
    }

    /// Whether the span may hold the needle.
    #[inline]
    fn finds(&mut self, start: usize, end: usize) -> bool {
        let next = match self.next {
            Some(next) if next >= start => next,
            _ => *self.next.insert(self.needle.find(&self.buffer[start..]).map_or(usize::MAX, |found| start + found)),
        };
        next < end || end > self.buffer.len()
    }
}
