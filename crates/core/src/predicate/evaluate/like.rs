//! Tests a column against a LIKE pattern.
//!
//! If every match must hold some text, the needle, that is searched for first. One search runs across many rows, since
//! a single row is too short for SIMD to pay. Only the rows that may hold the needle are then matched in full.

use arrow::array::{Array, BinaryViewArray, ByteView, GenericBinaryArray, OffsetSizeTrait};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;

use super::values::test_values;
use crate::Result;
use crate::predicate::bound::Columns;
use crate::predicate::keys::Strings;
use crate::predicate::keys::bits::confirm;
use crate::predicate::like::LikeTest;

/// A view holds a value of up to this length itself, and points into a buffer for a longer one.
const INLINE_BYTES: u32 = 12;

pub(super) fn evaluate(test: &LikeTest, columns: &Columns) -> Result<BooleanBuffer> {
    test_values(columns.get(test.field)?, test.on_null, &|values| {
        let strings = Strings::of(values)?;
        let candidates = match (&strings, test.pattern.needle()) {
            (Strings::Small(array), Some(needle)) => Some(search_buffer(array, needle)),
            (Strings::Large(array), Some(needle)) => Some(search_buffer(array, needle)),
            (Strings::Views(array), Some(needle)) => search_views(array, needle),
            _ => None,
        };
        let matches = match candidates {
            Some(candidates) => confirm(&candidates, |row| test.pattern.matches(strings.get(row))),
            None => strings.test(|text| test.pattern.matches(text)),
        };
        Ok(if test.negated { !&matches } else { matches })
    })
}

/// The rows that may hold the needle.
fn search_buffer<O: OffsetSizeTrait>(array: &GenericBinaryArray<O>, needle: &Finder<'_>) -> BooleanBuffer {
    let offsets = array.value_offsets();
    let mut search = BufferSearch::new(&array.value_data()[..offsets[array.len()].as_usize()], needle);
    let ends = &offsets[1..];
    BooleanBuffer::collect_bool(array.len(), |row| search.may_hold(offsets[row].as_usize(), ends[row].as_usize()))
}

/// The rows that may hold the needle. None unless the views run through their buffers in order, as a decoded page's do.
fn search_views(array: &BinaryViewArray, needle: &Finder<'_>) -> Option<BooleanBuffer> {
    let views = array.views();
    let long = || views.iter().map(|view| ByteView::from(*view)).filter(|view| view.length > INLINE_BYTES);
    if !long().is_sorted_by_key(|view| (view.buffer_index, view.offset)) {
        return None;
    }
    let last = long().next_back();
    let (mut buffer_index, mut search) = (u32::MAX, BufferSearch::new(&[], needle));
    Some(BooleanBuffer::collect_bool(array.len(), |row| {
        let view = ByteView::from(views[row]);
        if view.length <= INLINE_BYTES {
            return view.length as usize >= needle.needle().len();
        }
        if view.buffer_index != buffer_index {
            let buffer = array.data_buffers()[view.buffer_index as usize].as_slice();
            // The last buffer may go on into the next batch, whose rows are not to be searched twice.
            let used = last.filter(|last| last.buffer_index == view.buffer_index);
            let end = used.map_or(buffer.len(), |last| last.offset as usize + last.length as usize);
            (buffer_index, search) = (view.buffer_index, BufferSearch::new(&buffer[..end], needle));
        }
        search.may_hold(view.offset as usize, view.offset as usize + view.length as usize)
    }))
}

/// Looks for a needle in spans of one buffer, whose starts do not go backwards.
struct BufferSearch<'a> {
    buffer: &'a [u8],
    needle: &'a Finder<'a>,
    /// Where the first occurrence since the last span's start begins; `usize::MAX` if there is none.
    next: Option<usize>,
}

impl<'a> BufferSearch<'a> {
    fn new(buffer: &'a [u8], needle: &'a Finder<'a>) -> Self {
        Self { buffer, needle, next: None }
    }

    /// Whether the span may hold the needle.
    #[inline]
    fn may_hold(&mut self, start: usize, end: usize) -> bool {
        let next = match self.next {
            Some(next) if next >= start => next,
            _ => *self.next.insert(self.needle.find(&self.buffer[start..]).map_or(usize::MAX, |found| start + found)),
        };
        next < end || end > self.buffer.len()
    }
}
