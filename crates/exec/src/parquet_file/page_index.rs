//! The page index of one column chunk: where its pages lie, and the bounds of their values.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::schema::types::{SchemaDescriptor, Type as Node};

use super::{FileBytes, ParquetFile};

/// A chunk's offset index and column index, which agree with each other and with the row group.
pub(crate) struct PageIndex {
    pub(crate) offsets: OffsetIndexMetaData,
    /// Writers leave the column index out where they have no bounds, as for NaN.
    pub(crate) bounds: Option<ColumnIndexMetaData>,
    /// The rows of each page, counted from the group's first.
    pub(crate) pages: Vec<Range<usize>>,
}

impl PageIndex {
    /// The bytes of a chunk's column index, an empty range if it has none, and those of its offset index.
    pub(crate) fn ranges(file: &ParquetFile, group: usize, leaf: usize) -> Option<[Range<u64>; 2]> {
        let chunk = file.chunk(group, leaf);
        let range = |offset: Option<i64>, length: Option<i32>| file.index_range(offset?, length?);
        let bounds = range(chunk.column_index_offset(), chunk.column_index_length()).unwrap_or_default();
        Some([bounds, range(chunk.offset_index_offset(), chunk.offset_index_length())?])
    }

    /// None if the chunk has no index, or one that makes no sense.
    pub(crate) fn read(source: &FileBytes, group: usize, leaf: usize) -> Result<Option<Self>> {
        let file = &source.file;
        let Some([bounds, offsets]) = Self::ranges(file, group, leaf) else { return Ok(None) };
        Ok(Self::parse(file.chunk(group, leaf), &source.read(bounds)?, &source.read(offsets)?, file.groups[group].rows))
    }

    /// `parquet` decodes page indexes only for a whole file, so this one is presented as a file of a single chunk.
    fn parse(chunk: &ColumnChunkMetaData, bounds: &[u8], offsets: &[u8], rows: usize) -> Option<Self> {
        let root = Node::group_type_builder("schema").with_fields(vec![chunk.column_descr().self_type_ptr()]);
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root.build().ok()?)));
        let moved = chunk.clone().into_builder().set_column_index_offset((!bounds.is_empty()).then_some(0));
        let moved = moved.set_offset_index_offset(Some(bounds.len().try_into().ok()?)).build().ok()?;
        let group = RowGroupMetaData::builder(Arc::clone(&schema)).add_column_metadata(moved).build().ok()?;
        let file = ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), vec![group]);
        let mut reader =
            ParquetMetaDataReader::new_with_metadata(file).with_page_index_policy(PageIndexPolicy::Required);
        reader.read_page_indexes(&Bytes::from([bounds, offsets, &[0]].concat())).ok()?;
        let mut file = reader.finish().ok()?.into_builder();
        let offsets = file.take_offset_index()?.pop()?.pop()?;
        let bounds = file.take_column_index().and_then(|mut groups| groups.pop()?.pop());
        let bounds = bounds.filter(|bounds| !matches!(bounds, ColumnIndexMetaData::NONE));

        let starts = offsets.page_locations().iter().map(|page| usize::try_from(page.first_row_index).ok());
        let starts: Vec<usize> = starts.chain([Some(rows)]).collect::<Option<_>>()?;
        let pages: Vec<Range<usize>> = starts.windows(2).map(|pair| pair[0]..pair[1]).collect();
        let agrees = |bounds: &ColumnIndexMetaData| {
            bounds.num_pages() == pages.len() as u64
                && bounds.null_counts().is_none_or(|counts| counts.len() == pages.len())
        };
        let is_sound = starts[0] == 0 && !pages.iter().any(Range::is_empty) && bounds.as_ref().is_none_or(agrees);
        is_sound.then_some(Self { offsets, bounds, pages })
    }
}
