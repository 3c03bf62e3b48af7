//! Which requests serve a set of byte ranges.

use std::ops::Range;

use bytes::Bytes;
use lakecull_core::{Error, Result};

/// Beyond this, separate requests are faster than one, since they run side by side.
const LARGEST_MERGE: u64 = 16 << 20;

/// Spans, in order, such that each non-empty range lies within one.
pub(crate) fn merge(ranges: &[Range<u64>], largest_gap: u64) -> Vec<Range<u64>> {
    let mut sorted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    sorted.sort_unstable_by_key(|range| range.start);
    sorted.dedup_by(|next, span| {
        let joins =
            next.start < span.end || (next.start - span.end <= largest_gap && next.end - span.start <= LARGEST_MERGE);
        if joins {
            span.end = span.end.max(next.end);
        }
        joins
    });
    sorted
}

/// Cuts the ranges out of the bytes of their spans, without copying.
pub(crate) fn cut(
    location: &str,
    ranges: &[Range<u64>],
    spans: &[Range<u64>],
    fetched: &[Bytes],
) -> Result<Vec<Bytes>> {
    let cut_one = |range: &Range<u64>| {
        if range.start == range.end {
            return Some(Bytes::new());
        }
        let index = spans.partition_point(|span| span.start <= range.start).checked_sub(1)?;
        let offset = |position: u64| usize::try_from(position.checked_sub(spans[index].start)?).ok();
        let bytes = fetched.get(index)?;
        bytes.get(offset(range.start)?..offset(range.end)?).map(|part| bytes.slice_ref(part))
    };
    ranges.iter().map(|range| cut_one(range).ok_or_else(|| too_short(location, range))).collect()
}

pub(crate) fn too_short(location: &str, range: &Range<u64>) -> Error {
    Error::corrupt(format!(
        "{location} is truncated, or its metadata is wrong: it has no bytes {} to {}",
        range.start, range.end
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_and_overlapping_ranges_merge() {
        assert_eq!(merge(&[100..110, 0..10, 5..8, 7..7, 12..20], 2), [0..20, 100..110]);
    }

    #[test]
    fn a_span_stops_growing_at_the_limit() {
        let ranges = [0..LARGEST_MERGE, LARGEST_MERGE..LARGEST_MERGE + 1];
        assert_eq!(merge(&ranges, 2), ranges);
    }
}
