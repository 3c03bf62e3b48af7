//! Arrow IPC streams and files as input.
//!
//! Arrow's own readers allocate whatever a length in the file asks for, so the messages are cut out and checked here,
//! and only then decoded.

use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, MessageHeader, MetadataVersion, root_as_footer, root_as_message};
use lakecull_core::{Error, Result, Schema};

use crate::expansion::ExpansionLimit;
use crate::input_file::InputFile;
use crate::part::Part;
use crate::task::Sink;
use crate::text::unreadable;
use crate::{ReadOptions, schema, typed};

pub(crate) const CONTINUATION: [u8; 4] = [0xff; 4];
/// Room for more than this is made only as the bytes arrive.
const LARGEST_RESERVATION: usize = 64 << 20;

pub(crate) enum Ipc {
    Stream(Box<dyn Read>),
    /// Also known as Feather.
    File(InputFile),
}

/// Returns whether there are rows.
pub(crate) fn read(ipc: Ipc, part: &Arc<Part>, sink: &mut Sink<'_>) -> Result<bool> {
    let mut messages = Messages::new(ipc, &part.name);
    // With V1 the decoder takes each message at its own version.
    let mut decoder = FileDecoder::new(messages.schema()?, MetadataVersion::V1);
    let mut rows = 0;
    while let Some(message) = messages.next()? {
        if let Some(batch) = messages.decode(&message, &mut decoder, &part.target.options)? {
            typed::tasks(part, &batch, &mut rows).into_iter().try_for_each(&mut *sink)?;
        }
    }
    Ok(rows > 0)
}

/// The columns of a table that would hold the rows.
pub(crate) fn schema(ipc: Ipc, name: &str) -> Result<Schema> {
    schema::from_arrow(&*Messages::new(ipc, name).schema()?).map_err(|error| error.context(name))
}

struct Messages<'a> {
    ipc: Ipc,
    name: &'a str,
    /// Where a file's remaining messages start, the last one first.
    offsets: Vec<i64>,
}

struct Message {
    bytes: Buffer,
    header_start: usize,
    body_start: usize,
}

impl<'a> Messages<'a> {
    fn new(ipc: Ipc, name: &'a str) -> Self {
        Self { ipc, name, offsets: Vec::new() }
    }

    /// To be called first.
    fn schema(&mut self) -> Result<SchemaRef> {
        let (message, footer);
        let schema = if let Ipc::Stream(_) = self.ipc {
            message = self.next()?.ok_or_else(|| self.damaged("it has no schema"))?;
            self.header(&message)?.header_as_schema()
        } else {
            footer = self.footer()?;
            let footer = root_as_footer(&footer).map_err(|error| self.damaged(error))?;
            let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
            self.offsets = blocks.map(Block::offset).collect();
            self.offsets.reverse();
            footer.schema()
        };
        let schema = schema.filter(|schema| schema.endianness().equals_to_target_endianness());
        Ok(Arc::new(fb_to_schema(schema.ok_or_else(|| self.damaged("it has no schema in this machine's byte order"))?)))
    }

    fn footer(&mut self) -> Result<Vec<u8>> {
        let mut tail = Vec::new();
        self.seek(SeekFrom::End(-10))?;
        self.append(10, &mut tail)?;
        let length =
            read_footer_length(tail.try_into().unwrap_or_default()).ok().and_then(|length| i64::try_from(length).ok());
        let length = length.ok_or_else(|| self.damaged("it has no footer"))?;
        let mut footer = Vec::new();
        self.seek(SeekFrom::End(-10 - length))?;
        self.append(length, &mut footer).map(|()| footer)
    }

    fn next(&mut self) -> Result<Option<Message>> {
        if let Ipc::File(_) = self.ipc {
            let Some(offset) = self.offsets.pop() else { return Ok(None) };
            self.seek(SeekFrom::Start(offset.unsigned_abs()))?;
        }
        let mut bytes = Vec::new();
        self.append(4, &mut bytes)?;
        if bytes == CONTINUATION {
            self.append(4, &mut bytes)?;
        }
        let (header_start, length) = (bytes.len(), bytes.last_chunk().copied().map_or(0, i32::from_le_bytes));
        if length == 0 {
            let is_last = matches!(self.ipc, Ipc::Stream(_)) && self.read_up_to(1, &mut bytes)? == 0;
            return if is_last { Ok(None) } else { Err(self.damaged("more follows its end marker")) };
        }
        self.append(length.into(), &mut bytes)?;
        let body = root_as_message(&bytes[header_start..]).map_err(|error| self.damaged(error))?.bodyLength();
        let body_start = bytes.len();
        self.append(body, &mut bytes)?;
        Ok(Some(Message { bytes: Buffer::from_vec(bytes), header_start, body_start }))
    }

    /// None for a dictionary.
    fn decode(
        &self,
        message: &Message,
        decoder: &mut FileDecoder,
        options: &ReadOptions,
    ) -> Result<Option<RecordBatch>> {
        let header = self.header(message)?;
        let batch = header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
        let batch = batch.ok_or_else(|| self.damaged("one of its messages holds no rows"))?;
        check_expansion(batch, &message.bytes[message.body_start..], options.expansion_limit())
            .map_err(|error| error.context(self.name))?;
        let body_start = i32::try_from(message.body_start).map_err(|error| self.damaged(error))?;
        let block = Block::new(0, body_start, header.bodyLength());
        let decoded = match header.header_type() {
            MessageHeader::DictionaryBatch => decoder.read_dictionary(&block, &message.bytes).map(|()| None),
            _ => decoder.read_record_batch(&block, &message.bytes),
        };
        decoded.map_err(|error| self.damaged(error))
    }

    fn header<'m>(&self, message: &'m Message) -> Result<arrow::ipc::Message<'m>> {
        root_as_message(&message.bytes[message.header_start..]).map_err(|error| self.damaged(error))
    }

    fn seek(&mut self, to: SeekFrom) -> Result<()> {
        let Ipc::File(file) = &mut self.ipc else { return Ok(()) };
        file.seek(to).map(drop).map_err(|_| self.damaged("it is cut short"))
    }

    /// The format lets a stream omit its end marker, but so does a writer that fails between two batches.
    fn append(&mut self, length: i64, bytes: &mut Vec<u8>) -> Result<()> {
        let length = usize::try_from(length).map_err(|_| self.damaged("one of its lengths is negative"))?;
        if self.read_up_to(length, bytes)? < length {
            return Err(self.damaged("it stops before its end marker"));
        }
        Ok(())
    }

    fn read_up_to(&mut self, length: usize, bytes: &mut Vec<u8>) -> Result<usize> {
        let source: &mut dyn Read = match &mut self.ipc {
            Ipc::Stream(stream) => stream,
            Ipc::File(file) => file,
        };
        bytes.reserve_exact(length.min(LARGEST_RESERVATION));
        source.take(length as u64).read_to_end(bytes).map_err(|error: io::Error| unreadable(self.name, error))
    }

    fn damaged(&self, why: impl Display) -> Error {
        let kind = if let Ipc::File(_) = self.ipc { "file" } else { "stream" };
        Error::invalid(format!("{} is not one whole Arrow {kind}: {why}", self.name))
    }
}

/// Each compressed buffer begins with the length that it unpacks to.
fn check_expansion(batch: arrow::ipc::RecordBatch<'_>, body: &[u8], limit: ExpansionLimit) -> Result<()> {
    let buffers = batch.compression().and(batch.buffers()).into_iter().flatten().filter(|buffer| buffer.length() > 0);
    let lengths = buffers.filter_map(|buffer| {
        let start = body.get(usize::try_from(buffer.offset()).ok()?..)?;
        u64::try_from(i64::from_le_bytes(*start.first_chunk()?)).ok()
    });
    limit.check(body.len() as u64, lengths.fold(0, u64::saturating_add))
}
