//! The temporary file for rows that do not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use lakecull_core::{Error, Result};

use crate::encryption::{Cipher, fresh_key};

/// One file for all partitions. It has no name, so the system reclaims it however the process ends.
#[derive(Clone)]
pub(crate) struct Spill {
    file: Arc<Mutex<File>>,
    /// Its key is only in memory, so the disk's freed blocks tell nothing of an encrypted lake's rows.
    cipher: Option<Arc<Cipher>>,
}

/// Where one batch lies in a [`Spill`].
#[derive(Clone)]
pub(crate) struct SpilledBatch {
    spill: Spill,
    start: u64,
    length: usize,
}

impl Spill {
    pub(crate) fn new(is_encrypted: bool) -> Result<Self> {
        let cipher = is_encrypted.then(|| Cipher::new(&fresh_key()?).map(Arc::new)).transpose()?;
        Ok(Self { file: Arc::new(Mutex::new(tempfile::tempfile().map_err(failed)?)), cipher })
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.cipher.is_some()
    }

    pub(crate) fn write(&self, batch: &RecordBatch) -> Result<SpilledBatch> {
        let mut encoder = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        encoder.write(batch)?;
        let mut bytes = encoder.into_inner()?;
        if let Some(cipher) = &self.cipher {
            bytes = cipher.seal(&bytes)?;
        }
        let mut file = self.file();
        let start = file.seek(SeekFrom::End(0)).map_err(failed)?;
        file.write_all(&bytes).map_err(failed)?;
        Ok(SpilledBatch { spill: self.clone(), start, length: bytes.len() })
    }

    fn file(&self) -> MutexGuard<'_, File> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SpilledBatch {
    pub(crate) fn read(&self) -> Result<RecordBatch> {
        let mut bytes = vec![0; self.length];
        let mut file = self.spill.file();
        file.seek(SeekFrom::Start(self.start)).and_then(|_| file.read_exact(&mut bytes)).map_err(failed)?;
        drop(file);
        if let Some(cipher) = &self.spill.cipher {
            bytes = cipher.open(bytes).ok_or_else(|| failed(io::ErrorKind::InvalidData.into()))?;
        }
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

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, StringArray};

    use super::*;

    #[test]
    fn the_rows_of_an_encrypted_lake_reach_the_disk_encrypted() {
        let batch =
            RecordBatch::try_from_iter([("s", Arc::new(StringArray::from(vec!["a secret"])) as ArrayRef)]).unwrap();
        for is_encrypted in [false, true] {
            let (spill, mut on_disk) = (Spill::new(is_encrypted).unwrap(), Vec::new());
            assert_eq!(spill.write(&batch).unwrap().read().unwrap(), batch);
            spill.file().rewind().unwrap();
            spill.file().read_to_end(&mut on_disk).unwrap();
            assert_eq!(memchr::memmem::find(&on_disk, b"a secret").is_none(), is_encrypted);
        }
    }
}
