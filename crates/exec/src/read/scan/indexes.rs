//! Deciding rows of a row group from its Bloom filters and page indexes. One that cannot be read is passed over.

use std::ops::Range;

use lakecull_core::predicate::{BoundPredicate, Structure, Verdict};
use lakecull_core::{FieldId, Positions, Result, Value};
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;

use super::group::GroupSearch;
use crate::parquet_file::columns::Leaf;
use crate::parquet_file::{FileBytes, PageIndex};

/// With more values than this, a filter's false positives leave little chance of ruling them all out.
const MOST_POINTS: usize = 256;
/// Predicates with more parts than this are not searched for points.
const MOST_PARTS: usize = 16;

impl GroupSearch {
    /// The bytes that [`narrow`](Self::narrow) may read.
    pub(super) fn index_ranges(&self) -> Vec<Range<u64>> {
        let mut ranges: Vec<_> = self.leaves().filter_map(|(_, leaf)| self.page_index_ranges(leaf)).flatten().collect();
        self.bloom_ranges(&self.predicate, &mut ranges);
        ranges
    }

    /// Takes rows that an index decides out of the search, and adds those that match to `found`.
    pub(super) fn narrow(&mut self, source: &FileBytes, found: &mut Positions) -> Result<()> {
        if self.is_ruled_out(source, &self.predicate)? {
            self.undecided.clear();
            return Ok(());
        }
        let (file, zone) = (&source.file, self.scope.file.zone);
        let group = file.groups[self.index];
        let mut undecided = self.undecided.clone();
        for (id, leaf) in self.leaves().filter(|(_, leaf)| self.page_index_ranges(leaf).is_some()) {
            let index = PageIndex::read(source, self.index, leaf.index)?.filter(|index| index.pages.len() > 1);
            let Some(PageIndex { bounds: Some(index), pages, .. }) = index else { continue };
            let mut open = Vec::new();
            for (page, rows) in pages.into_iter().enumerate() {
                let mut facts = self.facts.clone();
                facts.learn(id, leaf.page_facts(file, &index, page, rows.len(), zone));
                match self.predicate.verdict(&facts) {
                    Verdict::Skip => {}
                    Verdict::All => {
                        _ = found.insert_range(group.first + rows.start as u64..group.first + rows.end as u64)
                    }
                    Verdict::Scan(_) => open.push(rows),
                }
            }
            undecided = intersection(&undecided, &open);
        }
        self.undecided = undecided;
        Ok(())
    }

    fn leaves(&self) -> impl Iterator<Item = (FieldId, &Leaf)> {
        self.predicate.columns().iter().filter_map(|id| Some((*id, self.scope.column(*id).ok()?.leaf()?)))
    }

    /// The bytes of a leaf's page index, if that has bounds.
    fn page_index_ranges(&self, leaf: &Leaf) -> Option<[Range<u64>; 2]> {
        PageIndex::ranges(&self.scope.file.parquet, self.index, leaf.index).filter(|[bounds, _]| !bounds.is_empty())
    }

    fn bloom_ranges(&self, predicate: &BoundPredicate, ranges: &mut Vec<Range<u64>>) {
        match predicate.structure() {
            Structure::All(parts) | Structure::Any(parts) if parts.len() <= MOST_PARTS => {
                parts.iter().for_each(|part| self.bloom_ranges(part, ranges));
            }
            _ => ranges.extend(self.bloom_probe(predicate).map(|(range, _)| range)),
        }
    }

    fn is_ruled_out(&self, source: &FileBytes, predicate: &BoundPredicate) -> Result<bool> {
        let (parts, decisive) = match predicate.structure() {
            Structure::All(parts) if parts.len() <= MOST_PARTS => (parts, true),
            Structure::Any(parts) if parts.len() <= MOST_PARTS => (parts, false),
            _ => {
                let Some((range, keys)) = self.bloom_probe(predicate) else { return Ok(false) };
                let filter = Sbbf::from_bytes(&source.read(range)?).ok().filter(|filter| filter.num_blocks() > 0);
                return Ok(filter.is_some_and(|filter| !keys.iter().any(|key| filter.check(key.as_slice()))));
            }
        };
        for part in parts {
            if self.is_ruled_out(source, part)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }

    /// The Bloom filter that could rule out a test of one column, and the keys to look for.
    fn bloom_probe(&self, predicate: &BoundPredicate) -> Option<(Range<u64>, Vec<Vec<u8>>)> {
        let Structure::Column(id) = predicate.structure() else { return None };
        let leaf = self.scope.column(id).ok()?.leaf().filter(|leaf| leaf.is_unchanged())?;
        let file = &self.scope.file.parquet;
        let range = file.bloom_filter_range(self.index, leaf.index)?;
        // Reading a filter that is larger than its chunk saves nothing.
        if range.end - range.start > file.chunk(self.index, leaf.index).compressed_size().unsigned_abs() {
            return None;
        }
        let keys = predicate.points(MOST_POINTS)?.into_iter().map(|point| bloom_key(leaf, point));
        Some((range, keys.collect::<Option<_>>()?))
    }
}

/// The bytes that the writer hashed. Floats have none: equal ones can differ in their bits.
fn bloom_key(leaf: &Leaf, point: Value) -> Option<Vec<u8>> {
    match (leaf.descriptor.physical_type(), point) {
        (Physical::INT32, Value::Integer(value)) => Some(value.to_le_bytes()[..4].to_vec()),
        (Physical::INT64, Value::Integer(value)) => Some(value.to_le_bytes()[..8].to_vec()),
        (Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY, Value::Bytes(bytes)) => Some(bytes.into()),
        _ => None,
    }
}

fn intersection(left: &[Range<usize>], right: &[Range<usize>]) -> Vec<Range<usize>> {
    let overlaps = left.iter().flat_map(|outer| {
        let from = right.partition_point(|inner| inner.end <= outer.start);
        let inside = right[from..].iter().take_while(|inner| inner.start < outer.end);
        inside.map(|inner| inner.start.max(outer.start)..inner.end.min(outer.end))
    });
    overlaps.collect()
}
