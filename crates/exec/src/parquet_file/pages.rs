//! The decompressed pages of a column chunk, and the sections of one page.

use arrow::buffer::BooleanBuffer;
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::delta;
use super::hybrid::CodeTable;

const SHORTER_THAN_LEVELS: &str = "a page is shorter than its levels";

/// Is shown each page before a decoder is, and can stop the decoder with an error.
pub(super) trait PageObserver: Send {
    fn observe(&mut self, page: &Page, column: &ColumnDescriptor) -> Result<()>;
}

/// The pages of one column chunk. Their counts of values have been checked, so a decoder may allocate by them.
pub(crate) struct Pages {
    inner: Box<dyn PageReader>,
    column: ColumnDescPtr,
    chunk_values: u64,
    observer: Option<Box<dyn PageObserver>>,
}

impl Pages {
    pub(super) fn new(inner: impl PageReader + 'static, chunk: &ColumnChunkMetaData) -> Self {
        let chunk_values = u64::try_from(chunk.num_values()).unwrap_or(0);
        Self { inner: Box::new(inner), column: chunk.column_descr_ptr(), chunk_values, observer: None }
    }

    pub(super) fn observed_by(self, observer: impl PageObserver + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.inner.get_next_page()? else { return Ok(None) };
        let most = if page.is_dictionary_page() { page.buffer().len() as u64 * 8 } else { self.chunk_values };
        if u64::from(page.num_values()) > most {
            return Err(ParquetError::General(format!("a page claims {} values", page.num_values())));
        }
        if page.encoding() == Encoding::DELTA_BINARY_PACKED && self.column.physical_type() == Physical::INT32 {
            let plain = make_plain(&mut page, &self.column);
            plain.ok_or_else(|| ParquetError::General("a page of packed differences is malformed".into()))?;
        }
        if let Some(observer) = &mut self.observer {
            observer.observe(&page, &self.column)?;
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.inner.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.inner.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.inner.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// Re-encodes a page of 32-bit differences as PLAIN, for the reason given in [`delta`]. None if the page is damaged.
fn make_plain(page: &mut Page, column: &ColumnDescriptor) -> Option<()> {
    let Some(Sections { values, .. }) = Sections::of(page, column).ok()? else { return Some(()) };
    if let Page::DataPage { buf, encoding, num_values, .. } | Page::DataPageV2 { buf, encoding, num_values, .. } = page
    {
        let mut plain = buf[..buf.len() - values.len()].to_vec();
        delta::decode(&values, *num_values as usize, &mut plain)?;
        (*buf, *encoding) = (plain.into(), Encoding::PLAIN);
    }
    Some(())
}

/// The three sections of a data page, still encoded.
pub(crate) struct Sections {
    pub(crate) repetition_levels: Bytes,
    pub(crate) definition_levels: Bytes,
    pub(crate) values: Bytes,
}

impl Sections {
    /// None if the levels are in the deprecated BIT_PACKED encoding, which is left to the Arrow reader.
    pub(crate) fn of(page: &Page, column: &ColumnDescriptor) -> Result<Option<Self>, &'static str> {
        let mut rest = page.buffer().clone();
        let take = |rest: &mut Bytes, length: u32| match length as usize {
            length if length <= rest.len() => Ok(rest.split_to(length)),
            _ => Err(SHORTER_THAN_LEVELS),
        };
        let (repetition_levels, definition_levels) = match page {
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                (take(&mut rest, *rep_levels_byte_len)?, take(&mut rest, *def_levels_byte_len)?)
            }
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
                let kinds =
                    [(column.max_rep_level(), rep_level_encoding), (column.max_def_level(), def_level_encoding)];
                if kinds.iter().any(|(deepest, encoding)| *deepest > 0 && **encoding != Encoding::RLE) {
                    return Ok(None);
                }
                let mut levels = |deepest: i16| {
                    let length = if deepest > 0 { rest.try_get_u32_le().map_err(|_| SHORTER_THAN_LEVELS)? } else { 0 };
                    take(&mut rest, length)
                };
                (levels(column.max_rep_level())?, levels(column.max_def_level())?)
            }
            Page::DictionaryPage { .. } => return Err("a dictionary stands where values should"),
        };
        Ok(Some(Self { repetition_levels, definition_levels, values: rest }))
    }
}

/// Which of `count` encoded levels, each at most `deepest`, equal `level`.
pub(crate) fn levels_equal_to(
    level: i16,
    encoded: &[u8],
    deepest: i16,
    count: usize,
) -> Result<BooleanBuffer, &'static str> {
    if deepest == 0 {
        return Ok(BooleanBuffer::new_set(count));
    }
    let width = u8::try_from(i16::BITS - deepest.leading_zeros()).unwrap_or(u8::MAX);
    CodeTable::new((0..=deepest).map(|other| other == level)).map(encoded, width, count)
}
