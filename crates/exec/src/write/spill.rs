//! The temporary file for rows that do not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use lakecull_core::{Error, Result};

/// One file for all partitions. It has no name, so the system reclaims it however the process ends.
#[derive(Clone)]
pub(crate) struct Spill(Arc<Mutex<File>>);

/// Where one batch lies in a [`Spill`].
#[derive(Clone)]
pub(crate) struct SpilledBatch {
    spill: Spill,
    start: u64,
    length: usize,
}

impl Spill {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(tempfile::tempfile().map_err(failed)?))))
    }

    pub(crate) fn write(&self, batch: &RecordBatch) -> Result<SpilledBatch> {
        let mut encoder = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        encoder.write(batch)?;
        let bytes = encoder.into_inner()?;
        let mut file = self.file();
        let start = file.seek(SeekFrom::End(0)).map_err(failed)?;
        file.write_all(&bytes).map_err(failed)?;
        Ok(SpilledBatch { spill: self.clone(), start, length: bytes.len() })
    }

    fn file(&self) -> MutexGuard<'_, File> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SpilledBatch {
    pub(crate) fn read(&self) -> Result<RecordBatch> {
        let mut bytes = vec![0; self.length];
        let mut file = self.spill.file();
        file.seek(SeekFrom::Start(self.start)).and_then(|_| file.read_exact(&mut bytes)).map_err(failed)?;
        drop(file);
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        batch.ok_or_else(|| failed(io::ErrorKind::UnexpectedEof.into()))
    }
}

fn failed(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::unavailable(format!(
        "cannot keep rows in a temporary file in {}: {error}; point TMPDIR at a folder with room for the input",
        folder.display()
    ))
    .with_source(error)
}
