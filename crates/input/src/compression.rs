//! Unpacks gzip and zstd while they are read.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use flate2::bufread::MultiGzDecoder;
use lakecull_core::Error;

use crate::expansion::ExpansionLimit;

/// The endings that a compressed file adds to the name of its content.
pub(crate) const EXTENSIONS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];
const BLOCK: u64 = 256 << 10;
const MOST_AHEAD: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Codec {
    Gzip,
    Zstd,
}

impl Codec {
    pub(crate) fn by_magic(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd begins with a frame that decoders skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The content of all members or frames. A file that is cut short or fails its checksum ends in an error.
    pub(crate) fn unpack(self, bytes: Box<dyn Read>, limit: ExpansionLimit) -> io::Result<Box<dyn Read>> {
        let packed = Rc::new(Cell::new(0));
        let bytes = Counted { bytes: BufReader::with_capacity(32 << 10, bytes), count: Rc::clone(&packed) };
        let decoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
        };
        Ok(Box::new(Unpacker { codec: self, decoder, limit, packed, unpacked: 0, ready: VecDeque::new() }))
    }

    /// Tells the decoder's complaints from failures of the disk or the store beneath it.
    fn explain(self, error: io::Error) -> io::Error {
        if error.raw_os_error().is_some() || error.get_ref().is_some_and(|cause| cause.is::<Error>()) {
            return error;
        }
        let name = match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        };
        io::Error::other(Error::invalid(format!("it is not a whole {name} file ({error}); copy or export it again")))
    }
}

/// Counts what the decoder has taken. What waits in the buffer would make a file's start seem to expand less.
struct Counted {
    bytes: BufReader<Box<dyn Read>>,
    count: Rc<Cell<u64>>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.count.set(self.count.get() + length as u64);
        Ok(length)
    }
}

impl BufRead for Counted {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.bytes.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.bytes.consume(length);
        self.count.set(self.count.get() + length as u64);
    }
}

struct Unpacker {
    codec: Codec,
    decoder: Box<dyn Read>,
    limit: ExpansionLimit,
    packed: Rc<Cell<u64>>,
    unpacked: u64,
    ready: VecDeque<u8>,
}

impl Unpacker {
    /// Keeps unpacking while the file expands unusually fast, so that one past the limit is refused before its rows
    /// have been parsed, which takes far longer.
    fn refill(&mut self) -> io::Result<()> {
        let mut ready = Vec::from(std::mem::take(&mut self.ready));
        loop {
            let read = self.decoder.by_ref().take(BLOCK).read_to_end(&mut ready);
            let length = read.map_err(|error| self.codec.explain(error))?;
            self.unpacked += length as u64;
            self.limit.check(self.packed.get(), self.unpacked).map_err(io::Error::other)?;
            if length == 0 || self.limit.is_ordinary(self.packed.get(), self.unpacked) || ready.len() > MOST_AHEAD {
                self.ready = ready.into();
                return Ok(());
            }
        }
    }
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            self.refill()?;
        }
        self.ready.read(buffer)
    }
}
