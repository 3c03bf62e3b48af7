//! One column chunk, put together from pages that are already encoded.

use std::io::{self, Write};

use bytes::Bytes;
use lakecull_core::Codec;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::parquet_file::compression;

/// A chunk of a required column.
pub(super) struct ColumnWriter {
    sink: TrackedWrite<Vec<u8>>,
    codec: Codec,
    encoding: Encoding,
    first_data_page: usize,
    uncompressed: usize,
    values: u64,
}

impl ColumnWriter {
    /// A chunk whose pages have this encoding.
    pub(super) fn new(encoding: Encoding, codec: Codec) -> Self {
        Self { sink: TrackedWrite::new(Vec::new()), codec, encoding, first_data_page: 0, uncompressed: 0, values: 0 }
    }

    /// A chunk whose pages index these plain-encoded entries.
    pub(super) fn with_dictionary(entries: Vec<u8>, count: usize, codec: Codec) -> Result<Self> {
        let mut writer = Self::new(Encoding::RLE_DICTIONARY, codec);
        let num_values = count.try_into()?;
        writer.write(entries, |buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        writer.first_data_page = writer.sink.bytes_written();
        Ok(writer)
    }

    /// Adds a page of `count` values, which `encode` writes.
    pub(super) fn page(&mut self, count: usize, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let mut bytes = Vec::new();
        encode(&mut bytes);
        let (num_values, encoding) = (count.try_into()?, self.encoding);
        self.values += count as u64;
        self.write(bytes, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    pub(super) fn finish(self, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let bytes = Bytes::from(self.sink.into_inner()?);
        let has_dictionary = self.first_data_page > 0;
        let encodings = [self.encoding, Encoding::RLE].into_iter().chain(has_dictionary.then_some(Encoding::PLAIN));
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(compression(self.codec))
            .set_encodings(encodings.collect())
            .set_num_values(self.values.try_into()?)
            .set_total_compressed_size(bytes.len().try_into()?)
            .set_total_uncompressed_size(self.uncompressed.try_into()?)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(self.first_data_page.try_into()?)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.values,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }

    fn write(&mut self, bytes: Vec<u8>, page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let size = bytes.len();
        let page = CompressedPage::new(page(compress(self.codec, bytes)?.into()), size);
        self.uncompressed += SerializedPageWriter::new(&mut self.sink).write_page(page)?.uncompressed_size;
        Ok(())
    }
}

/// Compresses at the codec's fastest level, since packed integers gain little from a higher one.
fn compress(codec: Codec, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    match codec {
        Codec::Uncompressed => Ok(bytes),
        Codec::Snappy => Ok(snap::raw::Encoder::new().compress_vec(&bytes)?),
        Codec::Lz4 => Ok(lz4_flex::block::compress(&bytes)),
        Codec::Zstd => zstd::bulk::compress(&bytes, 1),
        Codec::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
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
