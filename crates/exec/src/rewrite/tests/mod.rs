//! Tests of the rewriter, on source files that the `parquet` crate writes.

mod copying;
mod rows;

use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{DataFile, Field, Lineage, NewDataFile, ParquetFlavor, Positions, Schema, TableState, Zone};
use lakecull_storage::Uploads;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use super::{GROUP_BYTES, GroupBudget, RewriteTask, Rewriter};
use crate::read::tests::fixture::{Folder, entry, schema, table};

/// An Iceberg table whose new files are compressed with Snappy.
struct Fixture {
    folder: Folder,
    table: TableState,
    uploads: Uploads,
    group_bytes: u32,
}

impl Fixture {
    fn new(folder: Folder, fields: impl IntoIterator<Item = Field>) -> Self {
        let mut table = table(&schema(fields), []);
        table.layout.folder = format!("{}/", folder.prefix);
        table.layout.flavor = ParquetFlavor::Iceberg;
        table.layout.lineage = Lineage::Fresh;
        (table.layout.target_file_size, table.layout.row_group_rows) = (1 << 30, 1 << 20);
        Self { uploads: Uploads::new(folder.storage.clone()), folder, table, group_bytes: GROUP_BYTES }
    }

    fn local(fields: impl IntoIterator<Item = Field>) -> Self {
        Self::new(Folder::local(), fields)
    }

    /// A rewriter of files that were loaded under this schema.
    fn rewriter(&self, read_as: &Arc<Schema>) -> Rewriter {
        let reader = self.folder.reader(TableState { schema: Arc::clone(read_as), ..self.table.clone() });
        let rewriter = Rewriter::new(reader, Arc::new(self.table.clone()), Zone::UTC, Some(self.uploads.clone()));
        Rewriter { groups: GroupBudget::new(self.group_bytes), ..rewriter }
    }

    async fn remove(&self, source: &DataFile, removed: impl IntoIterator<Item = u64>) -> Vec<NewDataFile> {
        self.rewriter(&self.table.schema).rewrite(without(source, removed)).await.unwrap()
    }

    /// The rows of these files as text, with any further fields after the table's own.
    async fn rows(&self, files: &[NewDataFile], further: &[Field]) -> Vec<String> {
        let schema = schema(self.table.schema.fields.iter().chain(further).cloned());
        let mut rows = Vec::new();
        for file in files {
            // Far from any source's ids, so that an inherited id cannot pass for a stored one.
            let first_row_id = Some(lakecull_core::RowId(90_000));
            let file = DataFile { first_row_id, ..entry(file.stored.clone(), file.record_count) };
            rows.extend(self.folder.rows(&file, &schema).await.unwrap());
        }
        rows
    }

    async fn bytes(&self, file: &NewDataFile) -> Bytes {
        let bytes = self.folder.storage.read(&file.stored.location).await.unwrap();
        assert_eq!(bytes.len() as u64, file.stored.size);
        bytes
    }
}

fn without(source: &DataFile, removed: impl IntoIterator<Item = u64>) -> RewriteTask {
    let removed: Positions = removed.into_iter().collect();
    let keep = (0..source.record_count).collect::<Positions>() - &removed;
    RewriteTask { source: Arc::new(source.clone()), keep, removed }
}

fn footer_with_indexes(bytes: &Bytes) -> ParquetMetaData {
    ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional).parse_and_finish(bytes).unwrap()
}

/// For each row group, a letter per leaf: `c` if it was copied and `e` if it was encoded. The sources of these tests
/// are not compressed, so the codec tells.
fn treatment(bytes: &Bytes) -> Vec<String> {
    let letter = |chunk: &ColumnChunkMetaData| match chunk.compression() {
        Compression::UNCOMPRESSED => 'c',
        _ => 'e',
    };
    footer_with_indexes(bytes).row_groups().iter().map(|group| group.columns().iter().map(letter).collect()).collect()
}
