//! Deciding rows of a row group from its Bloom filters and page indexes. One that cannot be read is passed over.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::predicate::{BoundPredicate, Shape, Verdict};
use lakecull_core::{FieldId, Positions, Result, Value};
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::schema::types::{SchemaDescriptor, Type as Node};

use super::group::GroupSearch;
use crate::read::columns::Leaf;
use crate::read::file::Source;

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
    pub(super) fn narrow(&mut self, source: &Source, found: &mut Positions) -> Result<()> {
        if self.is_ruled_out(source, &self.predicate)? {
            self.undecided.clear();
            return Ok(());
        }
        let (file, zone) = (&source.file, self.scope.file.zone);
        let group = file.groups[self.index];
        let mut undecided = self.undecided.clone();
        for (id, leaf) in self.leaves() {
            let Some([bounds, offsets]) = self.page_index_ranges(leaf) else { continue };
            let pages = read_page_index(self.chunk(leaf), &source.read(bounds)?, &source.read(offsets)?, group.rows);
            let Some((index, pages)) = pages.filter(|(_, pages)| pages.len() > 1) else { continue };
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

    fn chunk(&self, leaf: &Leaf) -> &ColumnChunkMetaData {
        self.scope.file.parquet.chunk(self.index, leaf.index)
    }

    fn page_index_ranges(&self, leaf: &Leaf) -> Option<[Range<u64>; 2]> {
        let (file, chunk) = (&self.scope.file.parquet, self.chunk(leaf));
        let bounds = file.range(chunk.column_index_offset()?, chunk.column_index_length()?.into())?;
        Some([bounds, file.range(chunk.offset_index_offset()?, chunk.offset_index_length()?.into())?])
    }

    fn bloom_ranges(&self, predicate: &BoundPredicate, ranges: &mut Vec<Range<u64>>) {
        match predicate.shape() {
            Shape::All(parts) | Shape::Any(parts) if parts.len() <= MOST_PARTS => {
                parts.iter().for_each(|part| self.bloom_ranges(part, ranges));
            }
            _ => ranges.extend(self.bloom_probe(predicate).map(|(range, _)| range)),
        }
    }

    fn is_ruled_out(&self, source: &Source, predicate: &BoundPredicate) -> Result<bool> {
        let (parts, decisive) = match predicate.shape() {
            Shape::All(parts) if parts.len() <= MOST_PARTS => (parts, true),
            Shape::Any(parts) if parts.len() <= MOST_PARTS => (parts, false),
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
        let Shape::Column(id) = predicate.shape() else { return None };
        let leaf = self.scope.column(id).ok()?.leaf().filter(|leaf| leaf.is_unchanged())?;
        let chunk = self.chunk(leaf);
        let length = i64::from(chunk.bloom_filter_length()?);
        let range = self.scope.file.parquet.range(chunk.bloom_filter_offset()?, length)?;
        if length > chunk.compressed_size() {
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

/// The bounds and the rows of each page of a chunk.
///
/// parquet decodes page indexes only for a whole file, so this one is presented as a file of a single chunk.
fn read_page_index(
    chunk: &ColumnChunkMetaData,
    bounds: &[u8],
    offsets: &[u8],
    rows: usize,
) -> Option<(ColumnIndexMetaData, Vec<Range<usize>>)> {
    let root = Node::group_type_builder("schema").with_fields(vec![chunk.column_descr().self_type_ptr()]);
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root.build().ok()?)));
    let moved = chunk.clone().into_builder().set_column_index_offset(Some(0));
    let moved = moved.set_offset_index_offset(Some(bounds.len().try_into().ok()?)).build().ok()?;
    let group = RowGroupMetaData::builder(Arc::clone(&schema)).add_column_metadata(moved).build().ok()?;
    let file = ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), vec![group]);
    let mut reader = ParquetMetaDataReader::new_with_metadata(file).with_page_index_policy(PageIndexPolicy::Required);
    reader.read_page_indexes(&Bytes::from([bounds, offsets, &[0]].concat())).ok()?;
    let mut file = reader.finish().ok()?.into_builder();
    let index = file.take_column_index()?.pop()?.pop()?;
    let offsets = file.take_offset_index()?.pop()?.pop()?;

    let starts = offsets.page_locations().iter().map(|page| usize::try_from(page.first_row_index).ok());
    let starts: Vec<usize> = starts.chain([Some(rows)]).collect::<Option<_>>()?;
    let pages: Vec<Range<usize>> = starts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    let counted = index.null_counts().is_none_or(|counts| counts.len() == pages.len());
    let sound = starts[0] == 0 && !pages.iter().any(Range::is_empty) && index.num_pages() == pages.len() as u64;
    (sound && counted).then_some((index, pages))
}

fn intersection(left: &[Range<usize>], right: &[Range<usize>]) -> Vec<Range<usize>> {
    let overlaps = left.iter().flat_map(|outer| {
        let from = right.partition_point(|inner| inner.end <= outer.start);
        let inside = right[from..].iter().take_while(|inner| inner.start < outer.end);
        inside.map(|inner| inner.start.max(outer.start)..inner.end.min(outer.end))
    });
    overlaps.collect()
}
