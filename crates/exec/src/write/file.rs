//! Appends encoded row groups to data files.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use lakecull_core::{NewDataFile, Result, StoredFile, WrittenColumn};
use lakecull_storage::{GuardedUpload, Uploads};
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use tokio::sync::OwnedSemaphorePermit;

use super::encode::Encoded;
use super::encoding_failed;
use super::path::new_location;
use super::shape::Shape;
use super::stats::merge;
use crate::workers::compute;

/// Parquet numbers row groups with 16 signed bits.
const MOST_ROW_GROUPS: usize = 32_000;

/// The files that are open, by partition.
pub(super) struct Files {
    shape: Arc<Shape>,
    uploads: Uploads,
    open: HashMap<usize, (Draft, GuardedUpload)>,
}

/// A file that lacks only its last bytes.
pub(super) struct Complete {
    file: NewDataFile,
    tail: Bytes,
    upload: Option<GuardedUpload>,
    uploads: Uploads,
    _memory: OwnedSemaphorePermit,
}

struct Draft {
    writer: SerializedFileWriter<Vec<u8>>,
    file: NewDataFile,
}

impl Files {
    pub(super) fn new(shape: Arc<Shape>, uploads: Uploads) -> Self {
        Self { shape, uploads, open: HashMap::default() }
    }

    /// Adds a row group to its partition's file, and returns the file if that completes it.
    pub(super) async fn append(&mut self, group: Encoded) -> Result<Option<Complete>> {
        let Encoded { partition, is_last, mut chunks, memory } = group;
        let (draft, upload) = self.open.remove(&partition.index).unzip();
        let mut draft = match draft {
            Some(draft) => draft,
            None => Draft::new(&self.shape, &partition.values)?,
        };
        let target_size = self.shape.layout.target_file_size;
        let row_id = chunks.pop_if(|_| self.shape.stores_row_ids).map(|(chunk, _)| chunk);
        let (draft, bytes, is_complete) = compute(move || {
            let (chunks, columns): (Vec<_>, _) = chunks.into_iter().unzip();
            draft.count(columns)?;
            draft.append(chunks.into_iter().chain(row_id).collect()).map_err(encoding_failed)?;
            let is_complete = is_last
                || draft.writer.bytes_written() as u64 >= target_size
                || draft.writer.flushed_row_groups().len() >= MOST_ROW_GROUPS;
            let bytes = draft.take_bytes(is_complete).map_err(encoding_failed)?;
            Ok((draft, bytes, is_complete))
        })
        .await?;
        if is_complete {
            let uploads = self.uploads.clone();
            return Ok(Some(Complete { file: draft.file, tail: bytes, upload, uploads, _memory: memory }));
        }
        let mut upload = match upload {
            Some(upload) => upload,
            None => self.uploads.upload(draft.file.stored.location.clone()).await?,
        };
        upload.write(bytes).await?;
        self.open.insert(partition.index, (draft, upload));
        Ok(None)
    }
}

impl Complete {
    pub(super) async fn close(self) -> Result<NewDataFile> {
        match self.upload {
            Some(mut upload) => {
                upload.write(self.tail).await?;
                upload.finish().await?;
            }
            None => self.uploads.put(self.file.stored.location.clone(), self.tail).await?,
        }
        Ok(self.file)
    }
}

impl Draft {
    fn new(shape: &Shape, partition: &[lakecull_core::Value]) -> Result<Self> {
        let file = NewDataFile {
            stored: StoredFile { location: new_location(shape, partition)?, size: 0, footer_size: None },
            record_count: 0,
            partition: partition.to_vec(),
            columns: Vec::new(),
            lineage: shape.lineage(),
        };
        Ok(Self { writer: shape.file_writer()?, file })
    }

    fn count(&mut self, columns: Vec<WrittenColumn>) -> Result<()> {
        if self.file.columns.is_empty() {
            self.file.columns = columns;
            return Ok(());
        }
        self.file.columns.iter_mut().zip(columns).try_for_each(|(total, part)| merge(total, part))
    }

    fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<(), ParquetError> {
        let size: u64 = chunks.iter().map(|chunk| chunk.close().bytes_written).sum();
        // Room for a footer too, so that closing seldom copies the buffer.
        self.writer.inner_mut().reserve(usize::try_from(size)? + chunks.len() * 1024);
        let mut group = self.writer.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        self.file.record_count += u64::try_from(group.close()?.num_rows())?;
        Ok(())
    }

    /// The bytes since the last call, with the footer if the file is complete.
    fn take_bytes(&mut self, is_complete: bool) -> Result<Bytes, ParquetError> {
        if is_complete {
            self.writer.finish()?;
        }
        self.writer.flush()?;
        let bytes = std::mem::take(self.writer.inner_mut());
        self.file.stored.size += bytes.len() as u64;
        if let (true, Some(&[a, b, c, d, ..])) = (is_complete, bytes.last_chunk::<8>()) {
            self.file.stored.footer_size = Some(u32::from_le_bytes([a, b, c, d]));
        }
        Ok(bytes.into())
    }
}
