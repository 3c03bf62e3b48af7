//! Footers in which a writer gave a field of its own a number that Parquet later gave to Bloom filters.
//!
//! Thrift's own readers skip a field that has another type than they expect. The `parquet` crate reads it as the
//! expected type, and loses its place.

use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};

// The types of Thrift's compact protocol.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

/// The fields that lead from the footer to a column chunk's metadata.
const COLUMN_METADATA: [u64; 3] = [4, 1, 3];
/// The fields of a Bloom filter's offset and length, with their types. Every field from these on is optional.
const BLOOM_FILTER: [(u64, u8); 2] = [(14, I64), (15, I32)];
/// 8,192, as a field's header spells it. Parquet has no such field.
const UNUSED_ID: [u8; 3] = [0x80, 0x80, 0x01];
const DEEPEST: u8 = 32;

/// Decodes a footer, without such fields if it cannot be decoded with them.
pub fn decode_footer(footer: &[u8], options: Option<&ParquetMetaDataOptions>) -> Result<ParquetMetaData> {
    ParquetMetaDataReader::decode_metadata_with_options(footer, options).or_else(|error| {
        let mut walk = Walk { footer, at: 0, path: Vec::new(), mended: Vec::new(), copied: 0 };
        if walk.value(STRUCT, 0).is_none() || walk.copied == 0 {
            return Err(error);
        }
        walk.mended.extend_from_slice(&footer[walk.copied..]);
        ParquetMetaDataReader::decode_metadata_with_options(&walk.mended, options)
    })
}

/// Copies a footer, and gives each such field a number that readers skip. Its methods fail on what is not Thrift.
struct Walk<'a> {
    footer: &'a [u8],
    at: usize,
    path: Vec<u64>,
    /// The footer up to `copied`, with the new numbers.
    mended: Vec<u8>,
    copied: usize,
}

impl Walk<'_> {
    fn value(&mut self, ty: u8, depth: u8) -> Option<()> {
        match ty {
            TRUE | FALSE | BYTE => self.skip(1),
            I16 | I32 | I64 => self.varint().map(drop),
            DOUBLE => self.skip(8),
            BINARY => {
                let length = usize::try_from(self.varint()?).ok()?;
                self.skip(length)
            }
            LIST | SET if depth < DEEPEST => {
                let header = self.byte()?;
                let items = if header >> 4 == 15 { self.varint()? } else { u64::from(header >> 4) };
                (0..items).try_for_each(|_| self.value(header & 15, depth + 1))
            }
            STRUCT if depth < DEEPEST => self.fields(depth + 1),
            _ => None,
        }
    }

    fn fields(&mut self, depth: u8) -> Option<()> {
        let mut id = 0_u64;
        loop {
            let start = self.at;
            let header = self.byte()?;
            let (step, ty) = (header >> 4, header & 15);
            if ty == 0 {
                return Some(());
            }
            id = if step == 0 { self.varint()? >> 1 } else { id.checked_add(u64::from(step))? };
            if self.path == COLUMN_METADATA && BLOOM_FILTER.iter().any(|field| field.0 == id && field.1 != ty) {
                self.mended.extend_from_slice(&self.footer[self.copied..start]);
                self.mended.push(ty);
                self.mended.extend_from_slice(&UNUSED_ID);
                self.copied = self.at;
            }
            // A boolean field has its value in its header.
            if ty != TRUE && ty != FALSE {
                self.path.push(id);
                self.value(ty, depth)?;
                self.path.pop();
            }
        }
    }

    fn varint(&mut self) -> Option<u64> {
        let mut rest = self.footer.get(self.at..)?;
        let value = super::delta::varint(&mut rest)?;
        self.at = self.footer.len() - rest.len();
        Some(value)
    }

    fn byte(&mut self) -> Option<u8> {
        let byte = *self.footer.get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.at = self.at.checked_add(bytes).filter(|end| *end <= self.footer.len())?;
        Some(())
    }
}
