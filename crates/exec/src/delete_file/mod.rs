//! The codecs of delete files: Parquet files of positions or keys, and deletion vectors in Puffin files.
//!
//! They turn bytes into positions and back, and neither fetch nor store anything.

mod blocks;
mod equality;
mod position_reader;
mod position_writer;
pub(crate) mod puffin;
pub(crate) mod vector;

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
pub(crate) use equality::EqualityKeys;
use lakecull_core::{
    DatedPositions, DeleteContent, DeleteEncoding, Error, Result, SnapshotId, StoredFile, WrittenDelete,
};
pub(crate) use position_reader::{ByPath, PositionFile};

use self::position_writer::Pages;
use crate::encryption::seal_file;

/// The field ids of the path and position columns in Iceberg's position files.
const ICEBERG_IDS: [i32; 2] = [2_147_483_546, 2_147_483_545];
/// The same in DuckLake's.
const DUCKLAKE_IDS: [i32; 2] = [2_147_483_646, 2_147_483_645];
/// The column that dates each row of a DuckLake delete file.
const DATE_NAME: &str = "_ducklake_internal_snapshot_id";

/// A delete file, ready to store.
#[derive(Clone, Debug)]
pub struct EncodedDelete {
    /// The whole file.
    pub bytes: Bytes,
    /// The extension of its name, without the dot.
    pub extension: &'static str,
    /// The length of a Parquet footer, without the closing 8 bytes.
    pub footer_size: Option<u32>,
    /// How many positions it lists.
    pub count: u64,
    /// The bytes of the deletion vector within the file.
    pub blob: Option<Range<u64>>,
    /// The earliest and latest date in it, if it dates its positions.
    pub dates: Option<RangeInclusive<SnapshotId>>,
}

impl EncodedDelete {
    /// The bytes to store, and their catalog entry. `stem` is the location without its ending.
    pub(crate) fn into_file(self, stem: &str, is_encrypted: bool) -> Result<(Bytes, WrittenDelete)> {
        let Self { bytes, extension, footer_size, count, blob, dates } = self;
        let location = format!("{stem}-delete.{extension}");
        let mut stored = StoredFile { location, size: bytes.len() as u64, footer_size, key: None };
        let bytes = if is_encrypted { seal_file(&bytes, &mut stored)? } else { bytes };
        Ok((bytes, WrittenDelete { stored, count, blob, absorbs: Vec::new(), dates }))
    }
}

/// Encodes the delete file of the data file at `data_location`.
///
/// Under [`DeleteEncoding::DatedPositions`], content that takes over older deletes or asks for it is dated, its new positions with
/// `snapshot`. [`DeleteEncoding::Refused`] is an `Unsupported` error.
pub fn encode_delete(
    encoding: &DeleteEncoding,
    data_location: &str,
    content: &DeleteContent,
    snapshot: Option<SnapshotId>,
) -> Result<EncodedDelete> {
    let positions = content.carried.all() | &content.new;
    match encoding {
        DeleteEncoding::DatedPositions => {
            let takes_over = !content.absorbs.is_empty() || content.carried.groups().next().is_some();
            let dated = (takes_over || content.needs_dates).then(|| {
                DatedPositions::merge([content.carried.clone(), DatedPositions::new(snapshot, content.new.clone())])
            });
            position_writer::write(data_location, &positions, dated.as_ref(), DUCKLAKE_IDS, Pages::Packed)
        }
        DeleteEncoding::Positions(codec) => {
            position_writer::write(data_location, &positions, None, ICEBERG_IDS, Pages::Plain(*codec))
        }
        DeleteEncoding::Vector => puffin::write(data_location, &positions),
        DeleteEncoding::Refused(reason) => Err(Error::unsupported(reason)),
    }
}
