//! Appends encoded row groups to the files of their partitions, and stores those files.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use lakecull_core::{Error, NewDataFile, Result};
use lakecull_storage::{GuardedUpload, Uploads};
use tokio::sync::OwnedSemaphorePermit;

use super::encode::EncodedGroup;
use super::{FileBuilder, FileOptions, Segment, WriterConfig};
use crate::workers::compute;

/// The files that are being written.
pub(super) struct OpenFiles {
    config: Arc<WriterConfig>,
    options: FileOptions,
    uploads: Uploads,
    by_partition: HashMap<usize, (FileBuilder, GuardedUpload)>,
}

/// A file whose last bytes are ready to be stored.
pub(super) struct ClosingFile {
    file: NewDataFile,
    tail: Bytes,
    /// None if the tail is the whole file.
    upload: Option<GuardedUpload>,
    uploads: Uploads,
    _memory: OwnedSemaphorePermit,
}

enum Appended {
    Open(Box<FileBuilder>),
    Finished(NewDataFile),
}

impl OpenFiles {
    pub(super) fn new(config: Arc<WriterConfig>, options: FileOptions, uploads: Uploads) -> Self {
        Self { config, options, uploads, by_partition: HashMap::default() }
    }

    /// Adds a row group to its partition's file, and returns the file if that completes it.
    pub(super) async fn append(&mut self, group: EncodedGroup) -> Result<Option<ClosingFile>> {
        let EncodedGroup { partition, is_last, chunks, memory } = group;
        let (builder, upload) = self.by_partition.remove(&partition.index).unzip();
        let mut builder = match builder {
            Some(builder) => builder,
            None => FileBuilder::new(&self.config, self.options.clone(), &partition.values)?,
        };
        let (segments, appended) = compute(move || {
            builder.append(chunks)?;
            if is_last || builder.is_full() {
                return builder.finish().map(|(segments, file)| (segments, Appended::Finished(file)));
            }
            Ok((builder.take_segments()?, Appended::Open(Box::new(builder))))
        })
        .await?;
        let [Segment::Bytes(bytes)] = segments.as_slice() else {
            return Err(Error::invalid("a row group of new rows refers to another file"));
        };
        match appended {
            Appended::Finished(file) => {
                let uploads = self.uploads.clone();
                Ok(Some(ClosingFile { file, tail: bytes.clone(), upload, uploads, _memory: memory }))
            }
            Appended::Open(builder) => {
                let mut upload = match upload {
                    Some(upload) => upload,
                    None => self.uploads.upload(builder.location().to_owned()).await?,
                };
                upload.write(bytes.clone()).await?;
                self.by_partition.insert(partition.index, (*builder, upload));
                Ok(None)
            }
        }
    }
}

impl ClosingFile {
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
