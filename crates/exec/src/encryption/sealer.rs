//! Turns a plain Parquet file into an encrypted one, a row group at a time and only in memory.

use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{Error, Result, StoredFile};
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use super::pages::{RawPage, arranged};
use super::{ALGORITHM, Cipher, MAGIC, fresh_key};
use crate::write::encoding_failed;

/// The footer's length and the closing magic.
const TRAILER_BYTES: usize = 8;

/// Encrypts a whole plain file under a fresh key, and updates its entry.
pub(crate) fn seal_file(plain: &Bytes, file: &mut StoredFile) -> Result<Bytes> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(plain).map_err(encoding_failed)?;
    let mut sealer = Sealer::new(metadata.file_metadata().schema_descr().root_schema_ptr(), file)?;
    sealer.push(plain, metadata.row_groups())?;
    sealer.finish(file)
}

/// An encrypted file that is being written.
pub(crate) struct Sealer {
    cipher: Cipher,
    /// Takes the encrypted chunks, and works out the footer.
    writer: SerializedFileWriter<Vec<u8>>,
    /// How much of the plain file has been pushed.
    plain_bytes: u64,
}

impl Sealer {
    /// Gives `file` a fresh key.
    pub(crate) fn new(schema: TypePtr, file: &mut StoredFile) -> Result<Self> {
        let cipher = Cipher::new(file.key.insert(fresh_key()?))?;
        let properties = WriterProperties::builder()
            .set_created_by(concat!("lakecull version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let mut writer =
            SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build())).map_err(encoding_failed)?;
        writer.flush().map_err(|error| encoding_failed(error.into()))?;
        *writer.inner_mut() = MAGIC.to_vec();
        Ok(Self { cipher, writer, plain_bytes: 0 })
    }

    /// Takes the next bytes of the plain file, which end between row groups. `groups` are all of its row groups so far.
    pub(crate) fn push(&mut self, plain: &Bytes, groups: &[RowGroupMetaData]) -> Result<()> {
        for group in groups.iter().skip(self.writer.flushed_row_groups().len()) {
            let mut sealed_group = self.writer.next_row_group().map_err(encoding_failed)?;
            for chunk in group.columns() {
                let pages = chunk_within(plain, self.plain_bytes, chunk).and_then(|bytes| arranged(chunk, &bytes));
                let (pages, uncompressed_size) = pages.map_err(encoding_failed)?;
                let (mut sealed, mut first_data_page) = (Vec::new(), 0);
                for page in &pages {
                    self.cipher.seal_into(&page.header, &mut sealed)?;
                    self.cipher.seal_into(&page.body, &mut sealed)?;
                    if page.is_dictionary {
                        first_data_page = sealed.len();
                    }
                }
                let entry = sealed_entry(group, chunk, &pages, uncompressed_size, first_data_page, sealed.len());
                entry
                    .and_then(|entry| sealed_group.append_column(&Bytes::from(sealed), entry))
                    .map_err(encoding_failed)?;
            }
            sealed_group.close().map_err(encoding_failed)?;
        }
        self.plain_bytes += plain.len() as u64;
        Ok(())
    }

    /// The encrypted bytes since the last call.
    pub(crate) fn take(&mut self) -> Result<Vec<u8>> {
        self.writer.flush().map_err(|error| encoding_failed(error.into()))?;
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    /// The rest of the file. Its sizes go into `file`.
    pub(crate) fn finish(mut self, file: &mut StoredFile) -> Result<Bytes> {
        let (mut rest, before_footer) = (self.take()?, self.writer.bytes_written());
        self.writer.finish().map_err(encoding_failed)?;
        let (plain_footer, mut footer) = (self.take()?, ALGORITHM.to_vec());
        self.cipher.seal_into(&plain_footer[..plain_footer.len() - TRAILER_BYTES], &mut footer)?;
        let length = u32::try_from(footer.len()).map_err(|_| Error::unsupported("a footer exceeds 4 GiB"))?;
        (file.size, file.footer_size) = ((before_footer + footer.len() + TRAILER_BYTES) as u64, Some(length));
        rest.extend(footer.iter().chain(&length.to_le_bytes()).chain(MAGIC));
        Ok(rest.into())
    }
}

/// The bytes of a chunk, out of the part of its file that starts at `offset`.
fn chunk_within(part: &Bytes, offset: u64, chunk: &ColumnChunkMetaData) -> ParquetResult<Bytes> {
    let (start, length) = chunk.byte_range();
    let within = |at: u64| usize::try_from(at.checked_sub(offset)?).ok().filter(|at| *at <= part.len());
    let range = within(start).zip(within(start + length));
    range.map(|(start, end)| part.slice(start..end)).ok_or_else(|| ParquetError::General("a chunk is missing".into()))
}

/// The footer entry of a chunk's encrypted pages, with offsets from their start.
fn sealed_entry(
    group: &RowGroupMetaData,
    plain: &ColumnChunkMetaData,
    pages: &[RawPage],
    uncompressed_size: i64,
    first_data_page: usize,
    length: usize,
) -> ParquetResult<ColumnCloseResult> {
    let mut entry = ColumnChunkMetaData::builder(plain.column_descr_ptr())
        .set_compression_codec(plain.compression_codec())
        .set_encodings(pages.iter().map(|page| page.encoding).chain([Encoding::RLE]).collect())
        .set_num_values(plain.num_values())
        .set_total_uncompressed_size(uncompressed_size)
        .set_total_compressed_size(length.try_into()?)
        .set_dictionary_page_offset((first_data_page > 0).then_some(0))
        .set_data_page_offset(first_data_page.try_into()?);
    if let Some(statistics) = plain.statistics() {
        entry = entry.set_statistics(statistics.clone());
    }
    Ok(ColumnCloseResult {
        bytes_written: length as u64,
        rows_written: group.num_rows().try_into()?,
        metadata: entry.build()?,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    })
}
