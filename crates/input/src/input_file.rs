//! Input that can be read in any order: a file of the user's, or a temporary copy of something else.
//!
//! A copy may hold the rows of an encrypted lake or the keys of an erasure, so it is always encrypted, under a key that
//! is only in memory. It has no name, so it goes with the process however that ends.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use lakecull_exec::{Cipher, fresh_key};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

/// The content of each frame of a copy but the last.
const FRAME_BYTES: usize = 64 << 10;
/// The same frame on disk, with its length, nonce and tag.
const SEALED_BYTES: usize = FRAME_BYTES + 32;

/// A reader with a position of its own. Clones share the file.
#[derive(Clone)]
pub(crate) struct InputFile {
    stored: Arc<Stored>,
    position: u64,
    /// The index and the content of the frame that was opened last.
    frame: Option<(u64, Bytes)>,
}

struct Stored {
    file: Mutex<File>,
    /// None for a file of the user's.
    cipher: Option<Cipher>,
    size: u64,
}

impl InputFile {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        Ok(Self::new(file, None, size))
    }

    /// A temporary copy of all these bytes.
    pub(crate) fn copy_of(mut bytes: impl Read) -> io::Result<Self> {
        let mut copy = CopyWriter::new()?;
        io::copy(&mut bytes, &mut copy)?;
        copy.finish()
    }

    fn new(file: File, cipher: Option<Cipher>, size: u64) -> Self {
        Self { stored: Arc::new(Stored { file: Mutex::new(file), cipher, size }), position: 0, frame: None }
    }

    pub(crate) fn size(&self) -> u64 {
        self.stored.size
    }

    fn at(&self, position: u64) -> Self {
        Self { stored: Arc::clone(&self.stored), position, frame: None }
    }
}

impl Stored {
    fn read_at<T>(&self, offset: u64, read: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        read(&mut file)
    }

    fn open_frame(&self, cipher: &Cipher, index: u64) -> io::Result<Bytes> {
        let (mut sealed, length) = (Vec::with_capacity(SEALED_BYTES), SEALED_BYTES as u64);
        self.read_at(index * length, |file| Read::take(file, length).read_to_end(&mut sealed))?;
        let opened = cipher.open(sealed).filter(|content| !content.is_empty());
        opened.map(Bytes::from).ok_or_else(|| io::Error::other("its temporary copy is damaged"))
    }
}

impl Read for InputFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.stored.cipher {
            _ if self.position >= self.stored.size => 0,
            None => self.stored.read_at(self.position, |file| file.read(buffer))?,
            Some(cipher) => {
                let index = self.position / FRAME_BYTES as u64;
                let start = usize::try_from(self.position % FRAME_BYTES as u64).map_err(io::Error::other)?;
                let content = match self.frame.take() {
                    Some((opened, content)) if opened == index => content,
                    _ => self.stored.open_frame(cipher, index)?,
                };
                let mut rest: &[u8] = content.get(start..).unwrap_or_default();
                let count = Read::read(&mut rest, buffer)?;
                self.frame = Some((index, content));
                count
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for InputFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.stored.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl Length for InputFile {
    fn len(&self) -> u64 {
        self.stored.size
    }
}

impl ChunkReader for InputFile {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if start.saturating_add(length as u64) > self.stored.size {
            return Err(ParquetError::EOF(format!("{length} bytes from byte {start} lie past its end")));
        }
        let mut bytes = vec![0_u8; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(Bytes::from(bytes))
    }
}

impl fmt::Debug for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputFile").field("size", &self.stored.size).finish_non_exhaustive()
    }
}

/// A temporary copy that is being written.
pub(crate) struct CopyWriter {
    file: File,
    cipher: Cipher,
    /// The content of the next frame.
    pending: Vec<u8>,
    size: u64,
}

impl CopyWriter {
    pub(crate) fn new() -> io::Result<Self> {
        let cipher = fresh_key().and_then(|key| Cipher::new(&key)).map_err(io::Error::other)?;
        Ok(Self { file: tempfile::tempfile()?, cipher, pending: Vec::new(), size: 0 })
    }

    pub(crate) fn finish(mut self) -> io::Result<InputFile> {
        self.end_frame()?;
        Ok(InputFile::new(self.file, Some(self.cipher), self.size))
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let sealed = self.cipher.seal(&self.pending).map_err(io::Error::other)?;
        self.pending.clear();
        self.file.write_all(&sealed)
    }
}

impl Write for CopyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() == FRAME_BYTES {
            self.end_frame()?;
        }
        let count = bytes.len().min(FRAME_BYTES - self.pending.len());
        self.pending.extend_from_slice(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    /// Only the last frame may be short, so this writes nothing.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_reads_from_any_place_and_shows_nothing_on_disk() {
        for size in [0, 1, FRAME_BYTES, 2 * FRAME_BYTES + 7] {
            let content: Vec<u8> = b"a secret row\n".iter().copied().cycle().take(size).collect();
            let mut copy = InputFile::copy_of(content.as_slice()).unwrap();
            for start in [size, size / 2, size.saturating_sub(1), 0] {
                let mut rest = Vec::new();
                copy.seek(SeekFrom::Start(start as u64)).unwrap();
                copy.read_to_end(&mut rest).unwrap();
                assert!(rest == content[start..], "from byte {start} of {size}");
            }
            assert!(copy.get_bytes(1, size).is_err());

            let mut on_disk = Vec::new();
            copy.stored.read_at(0, |file| file.read_to_end(&mut on_disk)).unwrap();
            assert!(on_disk.len() > size && memchr::memmem::find(&on_disk, b"secret").is_none());
        }
    }
}
