//! LIKE: its patterns, and how one text is matched against one.

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::keys::{Ranges, SortKey};
use crate::value::excerpt;
use crate::{Error, FieldId, Result};

/// The test that a column matches a pattern, or with `negated` that it does not.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LikeTest {
    pub(crate) field: FieldId,
    pub(crate) pattern: Pattern,
    /// The texts that begin as the pattern does before its first wildcard. Every match is among them.
    pub(crate) prefixed: Ranges,
    pub(crate) negated: bool,
    /// Whether a NULL matches.
    pub(crate) on_null: bool,
}

impl LikeTest {
    pub(crate) fn new(field: FieldId, pattern: Pattern, negated: bool, on_null: bool) -> Self {
        Self { field, prefixed: Ranges::prefixed(opening(&pattern.start)), pattern, negated, on_null }
    }
}

/// A pattern, cut at each `%`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pattern {
    /// What precedes the first `%`.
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
    pub(crate) fn new(text: &str, escape: Option<char>) -> Result<Self> {
        let (mut segments, mut current) = (Vec::new(), Vec::new());
        let mut letters = text.chars();
        while let Some(letter) = letters.next() {
            match letter {
                _ if Some(letter) == escape => {
                    let Some(escaped) = letters.next() else {
                        let text = excerpt(text);
                        return Err(Error::invalid(format!(
                            "the LIKE pattern '{text}' ends with its escape character"
                        )));
                    };
                    push_letter(&mut current, escaped);
                }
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

    /// The texts that match, if the pattern has no wildcard or only a final `%`.
    pub(crate) fn as_ranges(&self) -> Option<Ranges> {
        let text = opening(&self.start);
        match (self.start.as_slice(), self.later.as_slice()) {
            ([] | [Piece::Text(_)], []) => Some(Ranges::points(vec![SortKey::bytes(text).into_owned()])),
            ([] | [Piece::Text(_)], [end]) if end.pieces.is_empty() => Some(Ranges::prefixed(text)),
            _ => None,
        }
    }

    pub(crate) fn matches(&self, text: &[u8]) -> bool {
        let Some(rest) = strip_start(&self.start, text) else { return false };
        let Some((end, middle)) = self.later.split_last() else { return rest.is_empty() };
        let Some(rest) = strip_end(&end.pieces, rest) else { return false };
        // Taking each segment as early as it occurs leaves the most room for the others, so nothing needs to backtrack.
        middle.iter().try_fold(rest, |rest, segment| segment.after(rest)).is_some()
    }

    /// The longest text that every match holds between two `%`. None unless it is longer than the pattern's prefix,
    /// which is cheaper to test.
    pub(crate) fn needle(&self) -> Option<&Finder<'static>> {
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

/// The text before the first `_`.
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
