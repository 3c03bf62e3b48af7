//! The pages of a plain column chunk, arranged so that DuckDB can read them once they are encrypted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type, Int96Type,
};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

const BATCH_ROWS: usize = 8192;

/// One page as a file holds it.
pub(super) struct RawPage {
    pub(super) header: Bytes,
    pub(super) body: Bytes,
    pub(super) encoding: Encoding,
    pub(super) is_dictionary: bool,
    values: u64,
}

/// The entry of a chunk in a file that holds nothing but these pages of it.
pub(super) fn entry_of(chunk: &ColumnChunkMetaData, pages: &Bytes) -> Result<ColumnChunkMetaData> {
    let entry = chunk.clone().into_builder().set_dictionary_page_offset(None).set_data_page_offset(0);
    entry.set_total_compressed_size(pages.len().try_into()?).build()
}

/// A chunk as one data page after any dictionary, and its size when decompressed.
///
/// DuckDB skips a page by its size without the frame, and so cannot find the next. Several pages are therefore decoded
/// and encoded as one.
pub(super) fn arranged(chunk: &ColumnChunkMetaData, bytes: &Bytes) -> Result<(Vec<RawPage>, i64)> {
    let pages = split(chunk, bytes)?;
    let (dictionary, data): (Vec<&RawPage>, Vec<&RawPage>) = pages.iter().partition(|page| page.is_dictionary);
    if data.len() <= 1 {
        return Ok((pages, chunk.uncompressed_size()));
    }
    let is_indexed = |page: &RawPage| matches!(page.encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    let indexed_values: u64 = data.iter().filter(|page| is_indexed(page)).map(|page| page.values).sum();
    let mut properties = WriterProperties::builder()
        .set_compression(chunk.compression())
        .set_statistics_enabled(EnabledStatistics::None)
        // One page cannot leave its dictionary halfway, so it has one only if the entries have been repeating.
        .set_dictionary_enabled(dictionary.iter().any(|entries| indexed_values > 2 * entries.values))
        .set_dictionary_page_size_limit(usize::MAX)
        .set_data_page_size_limit(usize::MAX)
        .set_data_page_row_count_limit(usize::MAX);
    if chunk.column_type() == Physical::INT64 && data[0].encoding == Encoding::DELTA_BINARY_PACKED {
        properties = properties.set_encoding(Encoding::DELTA_BINARY_PACKED);
    }
    let encode_again = match chunk.column_type() {
        Physical::BOOLEAN => encode_again::<BoolType>,
        Physical::INT32 => encode_again::<Int32Type>,
        Physical::INT64 => encode_again::<Int64Type>,
        Physical::INT96 => encode_again::<Int96Type>,
        Physical::FLOAT => encode_again::<FloatType>,
        Physical::DOUBLE => encode_again::<DoubleType>,
        Physical::BYTE_ARRAY => encode_again::<ByteArrayType>,
        Physical::FIXED_LEN_BYTE_ARRAY => encode_again::<FixedLenByteArrayType>,
    };
    let (encoded, uncompressed_size) = encode_again(chunk, bytes.clone(), properties.build())?;
    Ok((split(chunk, &encoded)?, uncompressed_size))
}

fn encode_again<T: DataType>(
    chunk: &ColumnChunkMetaData,
    pages: Bytes,
    properties: WriterProperties,
) -> Result<(Bytes, i64)> {
    let entry = entry_of(chunk, &pages)?;
    let pages = SerializedPageReader::new(Arc::new(pages), &entry, 0, None)?;
    let mut reader = ColumnReaderImpl::<T>::new(chunk.column_descr_ptr(), Box::new(pages));
    let mut sink = TrackedWrite::new(Vec::new());
    let page_writer = Box::new(SerializedPageWriter::new(&mut sink));
    let mut writer = ColumnWriterImpl::<T>::new(chunk.column_descr_ptr(), Arc::new(properties), page_writer);
    loop {
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let read = reader.read_records(BATCH_ROWS, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
        if read == (0, 0, 0) {
            break;
        }
        let [definitions, repetitions] = [&definitions, &repetitions].map(|all| (!all.is_empty()).then_some(&all[..]));
        writer.write_batch(&values, definitions, repetitions)?;
    }
    let uncompressed_size = writer.close()?.metadata.uncompressed_size();
    Ok((sink.into_inner()?.into(), uncompressed_size))
}

/// Cuts a chunk into its pages, without decompressing them.
fn split(chunk: &ColumnChunkMetaData, bytes: &Bytes) -> Result<Vec<RawPage>> {
    let entry = entry_of(chunk, bytes)?.into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    let finder = Arc::new(BodyFinder { bytes: bytes.clone(), last_body: AtomicU64::new(0) });
    let mut reader = SerializedPageReader::new(Arc::clone(&finder), &entry, 0, None)?;
    let (mut pages, mut start) = (Vec::new(), 0);
    while let Some(page) = reader.get_next_page()? {
        let header = bytes.slice(start..usize::try_from(finder.last_body.load(Ordering::Relaxed))?);
        let (body, encoding, is_dictionary) = (page.buffer().clone(), page.encoding(), page.is_dictionary_page());
        start += header.len() + body.len();
        pages.push(RawPage { header, body, encoding, is_dictionary, values: page.num_values().into() });
    }
    Ok(pages)
}

/// Notes where a page reader fetches each body, since the `parquet` crate does not tell the length of a header.
struct BodyFinder {
    bytes: Bytes,
    last_body: AtomicU64,
}

impl Length for BodyFinder {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl ChunkReader for BodyFinder {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.bytes.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.last_body.store(start, Ordering::Relaxed);
        self.bytes.get_bytes(start, length)
    }
}
