//! Parquet files, from footers and pages up to a table's columns. Data files and delete files both come
//! through here. Only the submodule `columns` knows of tables.

mod batch_reader;
mod batch_size;
pub(crate) mod codes;
mod column_writer;
pub(crate) mod columns;
pub(crate) mod delta;
mod file_bytes;
mod footer;
pub(crate) mod hybrid;
pub(crate) mod packing;
mod page_index;
mod pages;
mod private_fields;
pub(crate) mod variant;

pub use batch_reader::BatchReader;
pub(crate) use column_writer::ColumnWriter;
pub(crate) use file_bytes::FileBytes;
pub(crate) use footer::{FooterDetail, ParquetFile};
use lakecull_core::Codec;
pub(crate) use page_index::PageIndex;
pub(crate) use pages::{Sections, levels_equal_to};
use parquet::basic::Compression;
pub use private_fields::decode_footer;

pub(crate) use crate::workers::damaged;

/// The `parquet` crate's name for a codec, at its default level.
pub(crate) fn compression(codec: Codec) -> Compression {
    match codec {
        Codec::Uncompressed => Compression::UNCOMPRESSED,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Gzip => Compression::GZIP(Default::default()),
        Codec::Brotli => Compression::BROTLI(Default::default()),
        Codec::Lz4 => Compression::LZ4_RAW,
        Codec::Zstd => Compression::ZSTD(Default::default()),
    }
}

/// The length of a footer without the closing 8 bytes, from the last bytes of a file that was just written.
pub(crate) fn footer_size(tail: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*tail.strip_suffix(b"PAR1")?.last_chunk()?))
}
