//! Files, catalog entries and readers to test with.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema};
use bytes::Bytes;
use futures::TryStreamExt;
use lakecull_core::predicate::{BoundPredicate, Clock, Predicate};
use lakecull_core::{
    Carry, Codec, ColumnLookup, DataFile, DataFileId, DeleteEncoding, DeleteId, DeleteSource, Error, ErrorKind,
    ExistingDelete, Field, FieldId, FileFormat, Layout, OnRetire, ParquetFlavor, Result, RowId, Schema, Selection,
    StoredFile, TableId, TableName, TableState, Type, Value, Zone,
};
use lakecull_storage::Storage;
use object_store::memory::InMemory;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use tempfile::TempDir;

use crate::read::Reader;
use crate::read::scan::Scanner;

/// A folder to put files in, on disk or in an object store.
pub(crate) struct Folder {
    pub(crate) storage: Storage,
    pub(crate) prefix: String,
    files: AtomicUsize,
    disk: Option<TempDir>,
}

impl Folder {
    pub(crate) fn local() -> Self {
        let disk = tempfile::tempdir().unwrap();
        let prefix = disk.path().to_str().unwrap().to_owned();
        Self { storage: Storage::default(), prefix, files: AtomicUsize::new(0), disk: Some(disk) }
    }

    pub(crate) fn remote() -> Self {
        let storage = Storage::default();
        storage.register("s3://bucket/", Arc::new(InMemory::new()));
        Self { storage, prefix: "s3://bucket/table".into(), files: AtomicUsize::new(0), disk: None }
    }

    pub(crate) async fn put(&self, bytes: impl Into<Bytes>) -> StoredFile {
        let bytes = bytes.into();
        let location = format!("{}/file-{}", self.prefix, self.files.fetch_add(1, Ordering::Relaxed));
        let stored = StoredFile { location, size: bytes.len() as u64, footer_size: footer_size(&bytes), key: None };
        match self.disk {
            Some(_) => std::fs::write(&stored.location, bytes).unwrap(),
            None => self.storage.put(&stored.location, bytes).await.unwrap(),
        }
        stored
    }

    pub(crate) async fn data_file(&self, bytes: Bytes) -> DataFile {
        let rows = metadata(&bytes).file_metadata().num_rows();
        entry(self.put(bytes).await, rows.try_into().unwrap())
    }

    pub(crate) async fn scan(&self, file: &DataFile, schema: &Schema, sql: &str) -> Result<Vec<u64>> {
        let (file, predicate) = (Arc::new(file.clone()), bind(schema, sql));
        let schema = Arc::new(schema.clone());
        Ok(Scanner::default()
            .scan(&self.storage, &file, &schema, Zone::UTC, predicate, None)
            .await?
            .positions
            .iter()
            .collect())
    }

    pub(crate) fn reader(&self, table: TableState) -> Reader {
        Reader::new(self.storage.clone(), Arc::new(table))
    }

    /// Each row of the file as text, its values joined by `|`.
    pub(crate) async fn rows(&self, file: &DataFile, schema: &Schema) -> Result<Vec<String>> {
        let batches: Vec<_> = self.reader(table(schema, [file.clone()])).scan().try_collect().await?;
        Ok(batches.iter().flat_map(|batch| text(batch, schema)).collect())
    }

    /// The requests made and the bytes read by `work`.
    pub(crate) async fn cost<T>(&self, work: impl Future<Output = T>) -> (T, u64, u64) {
        let before = self.storage.usage();
        let result = work.await;
        let after = self.storage.usage();
        (result, after.requests - before.requests, after.bytes_read - before.bytes_read)
    }
}

pub(crate) fn text(batch: &RecordBatch, schema: &Schema) -> Vec<String> {
    assert_eq!(batch.schema(), schema.to_arrow(&schema.column_ids()).unwrap());
    let cell = |row, (array, field): (&ArrayRef, &Field)| match Value::from_array(array, row).unwrap() {
        Value::Null => "NULL".to_owned(),
        value => value.to_text(&field.ty).unwrap(),
    };
    let row =
        |row| batch.columns().iter().zip(&schema.fields).map(|column| cell(row, column)).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(row).collect()
}

pub(crate) fn entry(stored: StoredFile, record_count: u64) -> DataFile {
    DataFile {
        id: DataFileId::Name(stored.location.as_str().into()),
        stored,
        format: FileFormat::Parquet,
        record_count,
        first_row_id: Some(RowId(1000)),
        version: None,
        has_later_rows: false,
        dates_rows: false,
        sort_order: None,
        lookup: ColumnLookup::IdsElsePosition,
        constants: Vec::new(),
        facts: Default::default(),
        deletes: Vec::new(),
        payload: Default::default(),
    }
}

pub(crate) fn delete(source: DeleteSource, count: Option<u64>) -> ExistingDelete {
    ExistingDelete {
        id: DeleteId::Number(1),
        source,
        since: None,
        count,
        carry: Carry::Always,
        on_retire: OnRetire::Ends,
    }
}

/// A table whose selection is every row and column.
pub(crate) fn table(schema: &Schema, files: impl IntoIterator<Item = DataFile>) -> TableState {
    TableState {
        name: TableName::new(["main"], "t"),
        id: TableId::Number(1),
        snapshot: None,
        next_snapshot: None,
        dated_through: None,
        keeps_history: true,
        schema: Arc::new(schema.clone()),
        selection: Selection { predicate: BoundPredicate::always(), output: schema.column_ids(), zone: Zone::UTC },
        files: files.into_iter().map(Arc::new).collect(),
        files_skipped: 0,
        row_count: None,
        inlined: Vec::new(),
        layout: Layout {
            folder: String::new(),
            file_prefix: String::new(),
            file_mark: None,
            landmarks: Vec::new(),
            partitioning: Default::default(),
            partition_folders: false,
            sort_order: lakecull_core::SortOrder::default(),
            target_file_size: 1,
            row_group_rows: 1,
            codec: Codec::Snappy,
            flavor: ParquetFlavor::DuckDb,
            is_encrypted: false,
            deletes: DeleteEncoding::DatedPositions,
            modes: None,
            lineage: lakecull_core::Lineage::KeepsIds,
        },
        payload: Default::default(),
    }
}

pub(crate) fn field(id: i32, name: &str, ty: Type) -> Field {
    Field::new(FieldId(id), name, ty)
}

pub(crate) fn schema(fields: impl IntoIterator<Item = Field>) -> Schema {
    Schema { fields: fields.into_iter().collect() }
}

pub(crate) fn bind(schema: &Schema, sql: &str) -> BoundPredicate {
    let clock = Clock { now: Default::default(), zone: Zone::UTC };
    let bound =
        Predicate::parse(sql).and_then(|predicate| predicate.bind(&TableName::new(["main"], "t"), schema, clock));
    bound.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// A nullable Arrow field with a Parquet field id, unless that is 0.
pub(crate) fn stored(id: i32, name: &str, data_type: DataType) -> ArrowField {
    let ids = (id != 0).then(|| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    ArrowField::new(name, data_type, true).with_metadata(HashMap::from_iter(ids))
}

pub(crate) fn batch(columns: impl IntoIterator<Item = (i32, &'static str, ArrayRef)>) -> RecordBatch {
    let (fields, arrays): (Vec<_>, Vec<_>) =
        columns.into_iter().map(|(id, name, array)| (stored(id, name, array.data_type().clone()), array)).unzip();
    RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), arrays).unwrap()
}

pub(crate) fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub(crate) fn groups_of(rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_max_row_group_row_count(Some(rows))
}

pub(crate) fn parquet(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Bytes {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

pub(crate) fn metadata(bytes: &Bytes) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(bytes).unwrap()
}

fn footer_size(bytes: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.strip_suffix(b"PAR1")?.last_chunk()?))
}

/// The same pages under a footer in which each chunk has been changed.
pub(crate) fn with_chunks(bytes: &Bytes, change: impl Fn(ColumnChunkMetaData) -> ColumnChunkMetaData) -> Bytes {
    let old = metadata(bytes);
    let groups = old.row_groups().iter().map(|group| {
        let chunks = group.columns().iter().cloned().map(&change).collect();
        group.clone().into_builder().set_column_metadata(chunks).build().unwrap()
    });
    let file = old.file_metadata();
    let file = FileMetaData::new(1, file.num_rows(), None, None, file.schema_descr_ptr(), None);
    let mut rewritten = bytes[..bytes.len() - 8 - footer_size(bytes).unwrap() as usize].to_vec();
    ParquetMetaDataWriter::new(&mut rewritten, &ParquetMetaData::new(file, groups.collect())).finish().unwrap();
    rewritten.into()
}

#[track_caller]
pub(crate) fn assert_names(error: &Error, kind: ErrorKind, file: &StoredFile, words: &str) {
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(message.contains(&file.location) && message.contains(words), "{message}");
}
