//! Testing one column straight from its pages: a dictionary once, and plain values where they lie.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, new_null_array};
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use lakecull_core::predicate::{BoundPredicate, Columns};
use lakecull_core::{FieldId, Result, Zone};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::bitmap::{gather, scatter};
use crate::parquet_file::columns::plain::{self, PlainValues, is_index};
use crate::parquet_file::columns::{Leaf, misfit};
use crate::parquet_file::hybrid::CodeTable;
use crate::parquet_file::{FileBytes, Sections, levels_equal_to};

/// Plain values are tested in runs that stay in the cache.
const RUN: usize = 4096;

/// A predicate that is a function of one leaf's value.
pub(super) struct ColumnTest<'a> {
    pub(super) leaf: &'a Leaf,
    pub(super) id: FieldId,
    pub(super) predicate: &'a BoundPredicate,
    pub(super) zone: Zone,
}

impl ColumnTest<'_> {
    /// Those of the wanted rows of a row group that pass; none if the chunk's type or encoding needs the Arrow reader.
    pub(super) fn run(
        &self,
        source: &Arc<FileBytes>,
        group: usize,
        wanted: &BooleanBuffer,
    ) -> Result<Option<BooleanBuffer>> {
        let chunk = source.file.chunk(group, self.leaf.index);
        if !plain::can_read(self.leaf, chunk) {
            return Ok(None);
        }
        let miscounted = || source.file.miscounted();
        let null_passes = self.null_passes()?;
        let mut pages = source.pages(group, self.leaf.index)?;
        let mut dictionary = None;
        let mut passed = BooleanBufferBuilder::new(wanted.len());
        while passed.len() < wanted.len() {
            let next = pages.peek_next_page().map_err(|error| source.failed(error))?.ok_or_else(miscounted)?;
            let rows = next.num_levels.unwrap_or(0);
            if rows > wanted.len() - passed.len() {
                return Err(miscounted());
            }
            let wanted_here = wanted.slice(passed.len(), rows);
            if !next.is_dict && !wanted_here.has_true() {
                pages.skip_next_page().map_err(|error| source.failed(error))?;
                passed.append_n(rows, false);
                continue;
            }
            let page = pages.get_next_page().map_err(|error| source.failed(error))?.ok_or_else(miscounted)?;
            if page.is_dictionary_page() {
                let entries = self.test_plain(source, page.buffer().clone(), page.num_values() as usize, None)?;
                if !entries.has_true() && !null_passes && is_all_dictionary(chunk) {
                    return Ok(Some(BooleanBuffer::new_unset(wanted.len())));
                }
                dictionary = Some(CodeTable::new(entries.iter()));
                continue;
            }
            let Some((present, values)) = self.split(source, &page)? else { return Ok(None) };
            let count = present.count_set_bits();
            let dense = match (page.encoding(), &mut dictionary) {
                _ if count == 0 => BooleanBuffer::new_unset(0),
                (Encoding::PLAIN, _) => {
                    let keep = wanted_here.has_false().then(|| gather(&wanted_here, &present));
                    self.test_plain(source, values, count, keep.as_ref())?
                }
                (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(dictionary)) => {
                    let Some((width, indices)) = values.split_first().filter(|(width, _)| dictionary.takes(**width))
                    else {
                        return Ok(None);
                    };
                    dictionary.map(indices, *width, count).map_err(|cause| source.file.damaged(cause))?
                }
                _ => return Ok(None),
            };
            let spread = scatter(&dense, &present);
            passed.append_buffer(&if null_passes && count < rows { &spread | &!&present } else { spread });
        }
        Ok(Some(&passed.finish() & wanted))
    }

    fn null_passes(&self) -> Result<bool> {
        let null = new_null_array(&self.leaf.ty.to_arrow()?, 1);
        let nullable = self.leaf.descriptor.max_def_level() > 0;
        Ok(nullable && self.predicate.evaluate(&Columns::new(1, vec![(self.id, null)]))?.value(0))
    }

    /// Which rows of a data page hold a value, and the bytes of those values.
    fn split(&self, source: &FileBytes, page: &Page) -> Result<Option<(BooleanBuffer, Bytes)>> {
        let damaged = |cause| source.file.damaged(cause);
        let Some(sections) = Sections::of(page, &self.leaf.descriptor).map_err(damaged)? else { return Ok(None) };
        let deepest = self.leaf.descriptor.max_def_level();
        let present = levels_equal_to(deepest, &sections.definition_levels, deepest, page.num_values() as usize);
        Ok(Some((present.map_err(damaged)?, sections.values)))
    }

    /// Tests `count` plain values. The result for one that is not in `keep` means nothing.
    fn test_plain(
        &self,
        source: &FileBytes,
        bytes: Bytes,
        count: usize,
        keep: Option<&BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        let is_string = self.leaf.descriptor.physical_type() == Physical::BYTE_ARRAY;
        let mut values = PlainValues::new(self.leaf, bytes);
        let mut passed = BooleanBufferBuilder::new(count);
        while passed.len() < count {
            let run = RUN.min(count - passed.len());
            let keep = keep.map(|keep| keep.slice(passed.len(), run));
            // Testing a number costs less than picking it out and putting its result back.
            let keep = keep.filter(|keep| is_string || keep.count_set_bits() < run / 8);
            let raw = values.take(run, keep.as_ref()).map_err(|cause| source.file.damaged(cause))?;
            if raw.is_empty() {
                passed.append_n(run, false);
                continue;
            }
            let array = plain::in_current_type(self.leaf, raw, self.zone)
                .map_err(|error| misfit(error, &self.leaf.descriptor.path().string(), &source.file.location))?;
            let tested = self.predicate.evaluate(&Columns::new(array.len(), vec![(self.id, array)]))?;
            passed.append_buffer(&match keep {
                Some(keep) => scatter(&tested, &keep),
                None => tested,
            });
        }
        Ok(passed.finish())
    }
}

/// Whether every value of a chunk is in its dictionary. Writers fall back to other encodings when that grows large.
pub(super) fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    match chunk.page_encoding_stats_mask() {
        Some(data_pages) if data_pages.encodings().next().is_some() => data_pages.encodings().all(is_index),
        // Without counts of pages, PLAIN in the chunk's list may mean a fallback page, so it must be absent.
        _ => chunk.encodings().next().is_some() && chunk.encodings().all(is_index),
    }
}
