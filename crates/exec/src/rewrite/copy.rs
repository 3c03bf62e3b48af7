//! Which column chunks of a source can be copied as they are, and their entries in the new file.

use std::ops::Range;
use std::sync::Arc;

use lakecull_core::{Field, Result, WrittenColumn};
use parquet::basic::CompressionCodec;
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::source::SourceFile;
use crate::parquet_file::columns::{Batches, Column, Leaf};
use crate::parquet_file::{FileBytes, PageIndex, ParquetFile};
use crate::workers::decode;
use crate::write::{Chunk, ChunkData, Measurements, check, counted, encoding_failed, leaves};

/// What can be copied of each row group of a source.
pub(super) struct CopyPlan {
    /// By row group, the columns to copy.
    pub(super) groups: Vec<Vec<ColumnCopy>>,
    /// Whether some chunk to be copied has no page index.
    pub(super) lacks_page_index: bool,
}

/// One top-level column of one untouched row group, whose pages suit the new file as they are.
pub(super) struct ColumnCopy {
    /// Into [`WriterConfig::fields`](crate::write::WriterConfig::fields).
    pub(super) column: usize,
    group: usize,
    /// The source's leaves, each with its descriptor in the new file.
    leaves: Arc<[(Leaf, ColumnDescPtr)]>,
    /// One per leaf, or none at all.
    page_indexes: Vec<PageIndex>,
}

impl CopyPlan {
    /// Reads the page indexes too, since the new file must know before its first row group whether it gets any.
    pub(super) async fn new(source: &SourceFile) -> Result<Self> {
        let file = source.parquet();
        // An encrypted file has a key of its own, so no other file's bytes suit it.
        let copies_nothing = source.config.layout.is_encrypted || file.is_encrypted() || has_writer_quirks(file);
        let columns = if copies_nothing { Vec::new() } else { fitting_columns(source) };
        let mut groups: Vec<Vec<ColumnCopy>> = file.groups.iter().map(|_| Vec::new()).collect();
        for group in source.kept_groups().into_iter().filter(|group| source.is_untouched(*group)) {
            let copies = columns.iter().map(|(column, leaves)| ColumnCopy {
                column: *column,
                group,
                leaves: Arc::clone(leaves),
                page_indexes: Vec::new(),
            });
            groups[group] = copies.filter(|copy| copy.is_possible(source)).collect();
        }

        let chunks = groups.iter().flatten().flat_map(|copy| copy.leaf_indexes().map(|leaf| (copy.group, leaf)));
        let ranges: Option<Vec<_>> = chunks.map(|(group, leaf)| PageIndex::ranges(file, group, leaf)).collect();
        let Some(ranges) = ranges else { return Ok(Self { groups, lacks_page_index: true }) };
        let bytes = source.fetch(ranges.concat()).await?;
        decode(&file.location, move || {
            let mut lacks_page_index = false;
            for copy in groups.iter_mut().flatten() {
                copy.page_indexes = copy.read_page_indexes(&bytes)?.unwrap_or_default();
                lacks_page_index |= copy.page_indexes.is_empty();
            }
            Ok(Self { groups, lacks_page_index })
        })
        .await
    }
}

/// Readers work around the faults of some old writers by the name in the footer, which a copy would not have.
///
/// Those are parquet-mr before 1.10, the first to write column orders, and Arrow C++ before 4.0.
fn has_writer_quirks(file: &ParquetFile) -> bool {
    let footer = file.metadata.file_metadata();
    let writer = footer.created_by().unwrap_or_default();
    writer.starts_with("parquet-cpp version") || (writer.starts_with("parquet-mr") && footer.column_orders().is_none())
}

type FittingColumn = (usize, Arc<[(Leaf, ColumnDescPtr)]>);

/// The columns that the source stores just as the new file would.
fn fitting_columns(source: &SourceFile) -> Vec<FittingColumn> {
    let config = &source.config;
    let mut descriptors = config.parquet.columns().iter().cloned();
    let mut fitting = Vec::new();
    for (index, node) in config.parquet.root_schema().get_fields().iter().enumerate() {
        let targets: Vec<ColumnDescPtr> = descriptors.by_ref().take(leaves(&config.fields[index]).len()).collect();
        if let Some(stored) = source.columns[index].leaves_that_fit(source.parquet(), node) {
            fitting.push((index, stored.into_iter().zip(targets).collect()));
        }
    }
    fitting
}

impl ColumnCopy {
    fn leaf_indexes(&self) -> impl Iterator<Item = usize> {
        self.leaves.iter().map(|(leaf, _)| leaf.index)
    }

    /// A chunk that fails here is left to the decoder, which reports any damage.
    fn is_possible(&self, source: &SourceFile) -> bool {
        let file = source.parquet();
        let is_sound = |leaf: usize| {
            let chunk = file.chunk(self.group, leaf);
            let first_page = u64::try_from(chunk.data_page_offset()).unwrap_or(0);
            // Writers have meant two different formats by the deprecated LZ4.
            chunk.compression_codec() != CompressionCodec::LZ4
                && file.readable_chunk(self.group, leaf).is_ok_and(|range| range.contains(&first_page))
        };
        // A row that stores no id or version inherits one, which the new file must spell out.
        let inherits = matches!(*source.columns[self.column], Column::Lineage(..))
            && !self.leaves.iter().all(|(leaf, _)| matches!(leaf.exact_statistics(file, self.group), Some((0, _))));
        !inherits && self.leaf_indexes().all(is_sound)
    }

    fn read_page_indexes(&self, bytes: &FileBytes) -> Result<Option<Vec<PageIndex>>> {
        let read = |leaf: usize| {
            let chunk = bytes.file.chunk_range(self.group, leaf)?;
            let is_inside = |offset: i64| u64::try_from(offset).is_ok_and(|offset| chunk.contains(&offset));
            let index = PageIndex::read(bytes, self.group, leaf)?;
            Ok(index.filter(|index| index.offsets.page_locations().iter().all(|page| is_inside(page.offset))))
        };
        self.leaf_indexes().map(read).collect()
    }

    /// Whether the footer gives exact statistics, so that the column need not be decoded for them.
    fn is_described_by_footer(&self, source: &SourceFile) -> bool {
        let nullable = source.config.fields[self.column].nullable;
        let statistics = |leaf: &Leaf| leaf.exact_statistics(source.parquet(), self.group);
        self.leaves.iter().all(|(leaf, _)| statistics(leaf).is_some_and(|(nulls, _)| nullable || nulls == 0))
    }

    /// The bytes that [`chunks`](Self::chunks) reads.
    pub(super) fn ranges(&self, source: &SourceFile) -> Result<Vec<Range<u64>>> {
        let file = source.parquet();
        let mut ranges: Vec<_> =
            self.leaf_indexes().filter_map(|leaf| file.bloom_filter_range(self.group, leaf)).collect();
        if !self.is_described_by_footer(source) {
            ranges.extend(source.columns[self.column].ranges(file, self.group)?);
        }
        Ok(ranges)
    }

    /// One chunk per leaf. The catalog's statistics must be exact, so the pages are decoded if the footer's are not.
    pub(super) fn chunks(mut self, source: &SourceFile, bytes: &Arc<FileBytes>) -> Result<Vec<Chunk>> {
        let field = &source.config.fields[self.column];
        let measured =
            if self.is_described_by_footer(source) { None } else { Some(self.measure(source, field, bytes)?) };
        let mut page_indexes = std::mem::take(&mut self.page_indexes).into_iter();
        let chunks = self.leaves.iter().zip(leaves(field)).map(|((leaf, target), field)| {
            let mut entry = self.entry(leaf, target, page_indexes.next(), bytes)?;
            let statistics = match &measured {
                Some(measured) => measured.summarise(field, &mut entry)?,
                None => {
                    let (nulls, (min, max)) = leaf.exact_statistics(&bytes.file, self.group).unwrap_or_default();
                    WrittenColumn { min, max, ..counted(field, &entry, nulls) }
                }
            };
            Ok(Chunk { data: ChunkData::Copied(entry), statistics })
        });
        chunks.collect()
    }

    fn measure(&self, source: &SourceFile, field: &Field, bytes: &Arc<FileBytes>) -> Result<Measurements> {
        let column = vec![Arc::clone(&source.columns[self.column])];
        let mut batches = Batches::new(bytes, self.group, column, &source.kept_mask(self.group), source.zone())?;
        let mut measurements = Measurements::default();
        while let Some((_, arrays)) = batches.next_batch()? {
            check(field, &arrays[0])?;
            measurements.observe(field, &arrays[0])?;
        }
        Ok(measurements)
    }

    /// The footer entry of a chunk in the new file, still with the offsets of the source.
    fn entry(
        &self,
        leaf: &Leaf,
        target: &ColumnDescPtr,
        page_index: Option<PageIndex>,
        bytes: &FileBytes,
    ) -> Result<ColumnCloseResult> {
        let file = &bytes.file;
        let old = file.chunk(self.group, leaf.index);
        let mut new = ColumnChunkMetaData::builder(Arc::clone(target))
            .set_compression_codec(old.compression_codec())
            .set_encodings_mask(*old.encodings_mask())
            .set_num_values(old.num_values())
            .set_total_compressed_size(old.compressed_size())
            .set_total_uncompressed_size(old.uncompressed_size())
            .set_data_page_offset(old.data_page_offset())
            .set_dictionary_page_offset(old.dictionary_page_offset().filter(|offset| *offset > 0))
            .set_unencoded_byte_array_data_bytes(old.unencoded_byte_array_data_bytes())
            .set_repetition_level_histogram(old.repetition_level_histogram().cloned())
            .set_definition_level_histogram(old.definition_level_histogram().cloned());
        if let Some(counts) = old.page_encoding_stats() {
            new = new.set_page_encoding_stats(counts.clone());
        }
        // The new footer declares that all bounds are in their type's order, so those that may not be are left out.
        if let Some(statistics) = old.statistics().filter(|old| leaf.has_sound_order(file, old.is_min_max_deprecated()))
        {
            new = new.set_statistics(statistics.clone());
        }
        let (offset_index, column_index) = page_index.map(|index| (index.offsets, index.bounds)).unzip();
        let bloom_filter =
            file.bloom_filter_range(self.group, leaf.index).map(|range| bytes.read(range)).transpose()?;
        Ok(ColumnCloseResult {
            bytes_written: old.compressed_size().unsigned_abs(),
            rows_written: file.groups[self.group].rows as u64,
            metadata: new.build().map_err(encoding_failed)?,
            bloom_filter: bloom_filter
                .and_then(|bits| Sbbf::from_bytes(&bits).ok())
                .filter(|bits| bits.num_blocks() > 0),
            column_index: column_index.flatten().filter(|_| leaf.has_sound_order(file, false)),
            offset_index,
        })
    }
}
