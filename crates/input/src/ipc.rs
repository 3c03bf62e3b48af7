//! Arrow IPC streams as input.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use lakecull_core::{Error, Result, Schema};

use crate::part::Part;
use crate::task::Sink;
use crate::text::unreadable;
use crate::{schema, typed};

const BLOCK: usize = 1 << 20;
const END_OF_STREAM: [u8; 8] = *b"\xff\xff\xff\xff\0\0\0\0";

/// Returns whether the stream has rows.
pub(crate) fn read(bytes: Box<dyn Read>, part: &Arc<Part>, sink: &mut Sink<'_>) -> Result<bool> {
    let mut stream = IpcStream::new(bytes, &part.name);
    let mut rows = 0;
    while let Some(batch) = stream.next_batch()? {
        typed::tasks(part, &batch, &mut rows).into_iter().try_for_each(&mut *sink)?;
    }
    Ok(rows > 0)
}

/// The columns of a table that would hold the stream.
pub(crate) fn schema(bytes: Box<dyn Read>, name: &str) -> Result<Schema> {
    let mut stream = IpcStream::new(bytes, name);
    stream.next_batch()?;
    let schema = stream.decoder.schema().ok_or_else(|| stream.damaged("it has no schema"))?;
    schema::from_arrow(&schema).map_err(|error| error.context(name))
}

/// Arrow's `StreamReader` allocates whatever a damaged length asks for, and its decoder only what has arrived.
struct IpcStream<'a> {
    bytes: Box<dyn Read>,
    name: &'a str,
    decoder: StreamDecoder,
    block: Buffer,
    last_bytes: Vec<u8>,
}

impl<'a> IpcStream<'a> {
    fn new(bytes: Box<dyn Read>, name: &'a str) -> Self {
        Self { bytes, name, decoder: StreamDecoder::new(), block: Buffer::default(), last_bytes: Vec::new() }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while !self.block.is_empty() || self.read_block()? {
            if let Some(batch) = self.decoder.decode(&mut self.block).map_err(|error| self.damaged(error))? {
                return Ok(Some(batch));
            }
        }
        // The format lets a writer omit the marker, but so does one that fails between two batches.
        if self.decoder.finish().is_err() || self.last_bytes != END_OF_STREAM {
            return Err(self.damaged("it stops before its end-of-stream marker"));
        }
        Ok(None)
    }

    /// Returns false at the end of the bytes.
    fn read_block(&mut self) -> Result<bool> {
        let mut block = Vec::with_capacity(BLOCK);
        let read = self.bytes.by_ref().take(BLOCK as u64).read_to_end(&mut block);
        let length = read.map_err(|error| unreadable(self.name, error))?;
        self.last_bytes.extend(&block[length.saturating_sub(END_OF_STREAM.len())..]);
        self.last_bytes.drain(..self.last_bytes.len().saturating_sub(END_OF_STREAM.len()));
        self.block = Buffer::from_vec(block);
        Ok(length > 0)
    }

    fn damaged(&self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{} is not one whole Arrow stream: {why}", self.name))
    }
}
