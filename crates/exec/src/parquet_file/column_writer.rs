//! One column chunk, put together from pages that are already encoded.

use std::io::{self, Write};
use std::ops::Range;

use bytes::Bytes;
use lakecull_core::Codec;
use parquet::basic::{Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::compression;

/// A chunk of a column that is not repeated.
pub(crate) struct ColumnWriter {
    sink: TrackedWrite<Vec<u8>>,
    codec: Codec,
    /// That of the next data page.
    pub(crate) encoding: Encoding,
    page_counts: Vec<PageEncodingStats>,
    first_data_page: usize,
    uncompressed: usize,
    rows: u64,
}

impl ColumnWriter {
    /// A chunk whose pages have this encoding.
    pub(crate) fn new(encoding: Encoding, codec: Codec) -> Self {
        let (sink, page_counts) = (TrackedWrite::new(Vec::new()), Vec::new());
        Self { sink, codec, encoding, page_counts, first_data_page: 0, uncompressed: 0, rows: 0 }
    }

    /// A chunk whose pages index these plain-encoded entries.
    pub(crate) fn with_dictionary(entries: Vec<u8>, count: usize, codec: Codec) -> Result<Self> {
        let mut writer = Self::new(Encoding::RLE_DICTIONARY, codec);
        let num_values = count.try_into()?;
        writer.write(entries, |buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        writer.first_data_page = writer.size();
        Ok(writer)
    }

    pub(crate) fn size(&self) -> usize {
        self.sink.bytes_written()
    }

    /// Adds a page of `rows` rows, whose levels and values `encode` writes. Returns its place in the chunk.
    pub(crate) fn page(&mut self, rows: usize, encode: impl FnOnce(&mut Vec<u8>)) -> Result<Range<usize>> {
        let mut bytes = Vec::new();
        encode(&mut bytes);
        let (num_values, encoding, start) = (rows.try_into()?, self.encoding, self.size());
        self.rows += rows as u64;
        self.write(bytes, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        Ok(start..self.size())
    }

    pub(crate) fn finish(self, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let bytes = Bytes::from(self.sink.into_inner()?);
        let encodings = self.page_counts.iter().map(|pages| pages.encoding).chain([Encoding::RLE]);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(compression(self.codec))
            .set_encodings(encodings.collect())
            .set_page_encoding_stats(self.page_counts)
            .set_num_values(self.rows.try_into()?)
            .set_total_compressed_size(bytes.len().try_into()?)
            .set_total_uncompressed_size(self.uncompressed.try_into()?)
            .set_dictionary_page_offset((self.first_data_page > 0).then_some(0))
            .set_data_page_offset(self.first_data_page.try_into()?)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }

    fn write(&mut self, bytes: Vec<u8>, page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let size = bytes.len();
        let page = page(compress(self.codec, bytes)?.into());
        // A page's header holds both sizes in 32 bits.
        i32::try_from(size.max(page.buffer().len()))?;
        self.count(page.page_type(), page.encoding());
        let page = CompressedPage::new(page, size);
        self.uncompressed += SerializedPageWriter::new(&mut self.sink).write_page(page)?.uncompressed_size;
        Ok(())
    }

    fn count(&mut self, page_type: PageType, encoding: Encoding) {
        match self.page_counts.last_mut() {
            Some(last) if (last.page_type, last.encoding) == (page_type, encoding) => last.count += 1,
            _ => self.page_counts.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
    }
}

/// Compresses at the level that the `parquet` crate takes by default.
fn compress(codec: Codec, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    match codec {
        Codec::Uncompressed => Ok(bytes),
        Codec::Snappy => Ok(snap::raw::Encoder::new().compress_vec(&bytes)?),
        Codec::Lz4 => Ok(lz4_flex::block::compress(&bytes)),
        Codec::Zstd => zstd::bulk::compress(&bytes, 1),
        Codec::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&bytes)?;
            encoder.finish()
        }
        Codec::Brotli => {
            let mut encoder = brotli::CompressorWriter::new(Vec::new(), 4096, 1, 22);
            encoder.write_all(&bytes)?;
            Ok(encoder.into_inner())
        }
    }
}
