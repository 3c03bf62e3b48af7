//! The finished pages of a flat column's chunk, with their statistics and page index.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use lakecull_core::Codec;
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnIndexBuilder, OffsetIndexBuilder};
use parquet::schema::types::ColumnDescPtr;

use super::PAGE_ROWS;
use super::lists::List;
use crate::parquet_file::{ColumnWriter, packing};

pub(super) struct Pages<L> {
    column: ColumnDescPtr,
    codec: Codec,
    chunk: ColumnWriter,
    places: OffsetIndexBuilder,
    page_bounds: ColumnIndexBuilder,
    /// The least and the greatest value of each page.
    extremes: L,
    nulls: u64,
}

impl<L: List> Pages<L> {
    pub(super) fn new(empty: L, column: ColumnDescPtr, codec: Codec) -> Self {
        let (places, page_bounds) = (OffsetIndexBuilder::new(), ColumnIndexBuilder::new(column.physical_type()));
        let chunk = ColumnWriter::new(Encoding::PLAIN, codec);
        Self { column, codec, chunk, places, page_bounds, extremes: empty, nulls: 0 }
    }

    pub(super) fn size(&self) -> usize {
        self.chunk.size()
    }

    pub(super) fn plain(&mut self, present: &BooleanBuffer, values: &L) -> Result<()> {
        self.chunk.encoding = Encoding::PLAIN;
        self.page(present, values.bounds(), |out| values.write_plain(out))
    }

    /// Begins the chunk with a dictionary and the pages of these rows. `entries` is not empty.
    pub(super) fn coded(&mut self, present: &BooleanBuffer, entries: &L, mut codes: &[u16]) -> Result<()> {
        // With the entries in order, a page's bounds are those of its codes.
        let mut order: Vec<usize> = (0..entries.len()).collect();
        order.sort_unstable_by_key(|code| entries.get(*code));
        let (mut sorted, mut ranks) = (self.extremes.clone(), vec![0; order.len()]);
        for (rank, code) in (0u32..).zip(order) {
            sorted.push(entries.get(code));
            ranks[code] = rank;
        }
        let mut plain = Vec::new();
        sorted.write_plain(&mut plain);
        self.chunk = ColumnWriter::with_dictionary(plain, sorted.len(), self.codec)?;

        let (largest, mut page) = (u32::try_from(sorted.len() - 1)?, Vec::new());
        for start in (0..present.len()).step_by(PAGE_ROWS) {
            let present = present.slice(start, PAGE_ROWS.min(present.len() - start));
            let here;
            (here, codes) = codes.split_at(present.count_set_bits());
            page.clear();
            page.extend(here.iter().map(|code| ranks[usize::from(*code)]));
            let ends = page.iter().copied().min().zip(page.iter().copied().max());
            let bounds = ends.map(|(least, greatest)| [least, greatest].map(|rank| sorted.get(rank as usize)));
            self.page(&present, bounds, |out| packing::indices(&page, largest, out))?;
        }
        Ok(())
    }

    fn page(
        &mut self,
        present: &BooleanBuffer,
        bounds: Option<[&L::Value; 2]>,
        write_values: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let is_optional = self.column.max_def_level() > 0;
        let Range { start, end } = self.chunk.page(present.len(), |out| {
            if is_optional {
                packing::levels(present, out);
            }
            write_values(out);
        })?;
        self.places.append_row_count(present.len().try_into()?);
        self.places.append_offset_and_size(start.try_into()?, (end - start).try_into()?);

        let nulls = present.len() - present.count_set_bits();
        self.nulls += nulls as u64;
        bounds.into_iter().flatten().for_each(|bound| self.extremes.push(bound));
        match bounds.map_or(Some(Default::default()), |bounds| self.extremes.page_bounds(bounds)) {
            Some([least, greatest]) => self.page_bounds.append(bounds.is_none(), least, greatest, nulls.try_into()?),
            None => self.page_bounds.to_invalid(),
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(Bytes, ColumnCloseResult)> {
        let (pages, mut closed) = self.chunk.finish(self.column)?;
        closed.metadata =
            closed.metadata.into_builder().set_statistics(self.extremes.statistics(self.nulls)).build()?;
        closed.offset_index = Some(self.places.build());
        closed.column_index = self.page_bounds.valid().then(|| self.page_bounds.build()).transpose()?;
        Ok((pages, closed))
    }
}
