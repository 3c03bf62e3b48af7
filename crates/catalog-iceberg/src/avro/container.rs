use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use lakecull_core::{Error, Result};
use serde_json::Value as Json;
use uuid::Uuid;
use zstd::zstd_safe::DCtx;

use super::encode::put_size;
use super::{AvroType, Cursor, malformed, put_bytes};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA: &str = "avro.schema";
const CODEC: &str = "avro.codec";
const BLOCK_BYTES: usize = 256 << 10;
/// The most that one block, or one metadata file, may hold once it is decompressed.
const LARGEST_INFLATED: u64 = 1 << 30;

/// An Avro object container file.
pub(crate) struct Container<'a> {
    pub(crate) header: BTreeMap<&'a str, &'a [u8]>,
    pub(crate) avro_type: AvroType,
    /// The length of the whole file.
    pub(crate) length: u64,
    sync: &'a [u8],
    blocks: Cursor<'a>,
}

impl<'a> Container<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes.strip_prefix(MAGIC).ok_or_else(|| malformed("it is not an Avro file"))?);
        let mut header = BTreeMap::new();
        cursor.items(|cursor| {
            let key = str::from_utf8(cursor.bytes()?).map_err(|_| malformed("a header key is not UTF-8"))?;
            header.insert(key, cursor.bytes()?);
            Ok(())
        })?;
        let avro_type = parse_schema(header.get(SCHEMA).copied().unwrap_or_default())?;
        Ok(Self { header, avro_type, length: bytes.len() as u64, sync: cursor.take(16)?, blocks: cursor })
    }

    pub(crate) fn schema(&self) -> Result<Json> {
        schema_of(self.header.get(SCHEMA).copied().unwrap_or_default())
    }

    /// Calls `record` to read each record in turn. One block is in memory at a time.
    pub(crate) fn records(&self, mut record: impl FnMut(&mut Cursor<'_>) -> Result<()>) -> Result<()> {
        let mut blocks = self.blocks;
        let mut inflater = Inflater::new(self.header.get(CODEC).copied().unwrap_or(b"null"));
        while !blocks.rest().is_empty() {
            let (count, stored) = (blocks.size()?, blocks.bytes()?);
            if blocks.take(16)? != self.sync {
                return Err(malformed("a block does not end in the file's marker"));
            }
            let block = inflater.inflate(stored)?;
            if count > block.len() {
                return Err(malformed("a block has more records than bytes"));
            }
            let mut cursor = Cursor::new(block);
            (0..count).try_for_each(|_| record(&mut cursor))?;
            if !cursor.rest().is_empty() {
                return Err(malformed("a block is longer than its records"));
            }
        }
        Ok(())
    }
}

/// Decompresses a file's blocks. pyiceberg writes one for each record, so the decoders are reused.
struct Inflater<'a> {
    codec: &'a [u8],
    deflate: Option<DeflateDecoder<&'a [u8]>>,
    zstd: Option<DCtx<'static>>,
    block: Vec<u8>,
}

impl<'a> Inflater<'a> {
    fn new(codec: &'a [u8]) -> Self {
        Self { codec, deflate: None, zstd: None, block: Vec::new() }
    }

    fn inflate(&mut self, stored: &'a [u8]) -> Result<&[u8]> {
        self.block.clear();
        let outcome = match self.codec {
            b"null" => return Ok(stored),
            b"deflate" => {
                let decoder = self.deflate.get_or_insert_with(|| DeflateDecoder::new(stored));
                decoder.reset(stored);
                read_at_most(decoder, &mut self.block)
            }
            b"zstandard" => {
                let context = self.zstd.get_or_insert_with(DCtx::create);
                read_at_most(zstd::Decoder::with_context(stored, context), &mut self.block)
            }
            b"snappy" => {
                unsnap(stored).map(|block| self.block = block).ok_or_else(|| std::io::Error::other("bad Snappy data"))
            }
            other => {
                return Err(Error::unsupported(format!(
                    "the Avro codec {:?} cannot be read; rewrite the manifests with gzip, snappy or zstd",
                    String::from_utf8_lossy(other)
                )));
            }
        };
        outcome.map_err(|error| malformed(&format!("a block cannot be decompressed: {error}")))?;
        Ok(&self.block)
    }
}

/// Reads a decompressor to its end, unless it gives more than any real file holds.
pub(crate) fn read_at_most(source: impl Read, inflated: &mut Vec<u8>) -> std::io::Result<()> {
    let mut limited = source.take(LARGEST_INFLATED + 1);
    limited.read_to_end(inflated)?;
    if limited.limit() == 0 { Err(std::io::Error::other("it holds more than 1 GiB")) } else { Ok(()) }
}

fn unsnap(stored: &[u8]) -> Option<Vec<u8>> {
    let (data, checksum) = stored.split_last_chunk()?;
    // Snappy never expands data by more than this, so a larger stated length is refused before memory is set aside.
    snap::raw::decompress_len(data).ok().filter(|length| length / 32 <= data.len())?;
    let inflated = snap::raw::Decoder::new().decompress_vec(data).ok()?;
    (crc32fast::hash(&inflated) == u32::from_be_bytes(*checksum)).then_some(inflated)
}

fn schema_of(text: &[u8]) -> Result<Json> {
    serde_json::from_slice(text).map_err(|error| malformed(&format!("the schema is not JSON: {error}")))
}

/// Parses a schema through a cache. A table's manifests share a few schemas,
/// and parsing one costs more than reading a small manifest.
fn parse_schema(text: &[u8]) -> Result<AvroType> {
    const KEPT: usize = 16;
    static RECENT: Mutex<Vec<(Vec<u8>, AvroType)>> = Mutex::new(Vec::new());
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, avro_type)) = recent().iter().find(|(known, _)| known == text) {
        return Ok(avro_type.clone());
    }
    let avro_type = AvroType::parse(&schema_of(text)?)?;
    let mut recent = recent();
    recent.insert(0, (text.to_vec(), avro_type.clone()));
    recent.truncate(KEPT);
    Ok(avro_type)
}

/// Builds a container file in memory.
pub(crate) struct ContainerWriter {
    file: Vec<u8>,
    sync: Uuid,
    block: Vec<u8>,
    records: usize,
}

impl ContainerWriter {
    pub(crate) fn new<'a>(schema: &Json, header: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let schema = schema.to_string();
        let mut entries: BTreeMap<&str, &[u8]> = header.into_iter().collect();
        // Deflate is the one codec that every reader has.
        entries.extend([(SCHEMA, schema.as_bytes()), (CODEC, b"deflate")]);
        let (mut file, sync) = (MAGIC.to_vec(), Uuid::new_v4());
        put_size(&mut file, entries.len());
        for (key, value) in entries {
            put_bytes(&mut file, key.as_bytes());
            put_bytes(&mut file, value);
        }
        file.push(0);
        file.extend_from_slice(sync.as_bytes());
        Self { file, sync, block: Vec::new(), records: 0 }
    }

    pub(crate) fn record(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        write(&mut self.block)?;
        self.records += 1;
        if self.block.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<Bytes> {
        if self.records > 0 {
            self.flush()?;
        }
        Ok(self.file.into())
    }

    fn flush(&mut self) -> Result<()> {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        let stored = encoder.write_all(&self.block).and_then(|()| encoder.finish());
        let stored = stored.map_err(|error| Error::unavailable(format!("cannot compress a manifest: {error}")))?;
        put_size(&mut self.file, std::mem::take(&mut self.records));
        put_bytes(&mut self.file, &stored);
        self.file.extend_from_slice(self.sync.as_bytes());
        self.block.clear();
        Ok(())
    }
}
