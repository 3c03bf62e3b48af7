//! The pages of a Parquet input, with the repair that DuckDB's 32-bit delta pages need.

use std::fs::File;
use std::sync::Arc;

use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use lakecull_exec::make_plain;

#[derive(Clone)]
pub(crate) struct WholeFile {
    pub(crate) file: Arc<File>,
    pub(crate) footer: Arc<ParquetMetaData>,
}

impl RowGroups for WholeFile {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| usize::try_from(group.num_rows()).unwrap_or(0)).fold(0, usize::saturating_add)
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(Chunks { of: self.clone(), leaf, next_group: 0 }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.footer.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.footer
    }
}

struct Chunks {
    of: WholeFile,
    leaf: usize,
    next_group: usize,
}

impl PageIterator for Chunks {}

impl Iterator for Chunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        let group = self.of.footer.row_groups().get(self.next_group)?;
        self.next_group += 1;
        let (chunk, rows) = (group.column(self.leaf), usize::try_from(group.num_rows()).unwrap_or(0));
        let pages = SerializedPageReader::new(Arc::clone(&self.of.file), chunk, rows, None);
        Some(pages.map(|inner| Box::new(Pages { inner, column: chunk.column_descr_ptr() }) as _))
    }
}

struct Pages {
    inner: SerializedPageReader<File>,
    column: ColumnDescPtr,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.inner.get_next_page()? else { return Ok(None) };
        if page.encoding() == Encoding::DELTA_BINARY_PACKED && self.column.physical_type() == Physical::INT32 {
            let plain = make_plain(&mut page, &self.column);
            plain.ok_or_else(|| ParquetError::General("a page of packed differences is malformed".into()))?;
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
