//! Writing a Parquet file of positions: the path as one dictionary entry, the positions packed or plain.
//!
//! The pages are encoded here, because the `parquet` crate's writer hashes the path once for every row.
//! `examples/position_files.rs` compares the two.

use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{Codec, DatedPositions, Error, Positions, Result, SnapshotId};
use parquet::basic::{Encoding, LogicalType, Repetition, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type as Node;

use super::blocks::Blocks;
use super::{DATE_NAME, EncodedDelete};
use crate::parquet_file::columns::ROW_VERSION;
use crate::parquet_file::{ColumnWriter, footer_size, packing};

/// A page is closed at the first end of a block of positions after this many.
const PAGE_ROWS: usize = 16_384;

/// How positions are stored.
#[derive(Clone, Copy)]
pub(super) enum Pages {
    /// As packed differences, which DuckDB reads and a codec would not shrink further.
    Packed,
    /// As Iceberg's Java library stores them. Impala, for one, cannot decode differences.
    Plain(Codec),
}

/// The file for `positions`. If `dated` is given, its groups divide exactly those positions among them.
pub(super) fn write(
    data_location: &str,
    positions: &Positions,
    dated: Option<&DatedPositions>,
    ids: [i32; 2],
    pages: Pages,
) -> Result<EncodedDelete> {
    let refuse = |cause: &dyn std::fmt::Display| Error::invalid(format!("no delete file for {data_location}: {cause}"));
    let groups = dated.into_iter().flat_map(DatedPositions::groups).map(|(date, group)| Some((date?, group)));
    let groups: Vec<_> = groups.collect::<Option<_>>().ok_or_else(|| refuse(&"a position has no snapshot"))?;
    if positions.max().is_some_and(|last| i64::try_from(last).is_err()) {
        return Err(refuse(&"a position exceeds 63 bits"));
    }
    let bytes = encode(data_location, positions, &groups, ids, pages).map_err(|error| refuse(&error))?;
    Ok(EncodedDelete {
        footer_size: footer_size(&bytes),
        bytes,
        extension: "parquet",
        count: positions.len(),
        blob: None,
        dates: groups.first().zip(groups.last()).map(|((first, _), (last, _))| *first..=*last),
    })
}

fn encode(
    path: &str,
    positions: &Positions,
    dates: &[(SnapshotId, &Positions)],
    ids: [i32; 2],
    pages: Pages,
) -> ParquetResult<Bytes> {
    let column = |name, physical, logical, id| {
        let column = Node::primitive_type_builder(name, physical).with_repetition(Repetition::REQUIRED);
        column.with_logical_type(logical).with_id(Some(id)).build().map(Arc::new)
    };
    let mut fields = vec![
        column("file_path", Physical::BYTE_ARRAY, Some(LogicalType::String), ids[0])?,
        column("pos", Physical::INT64, None, ids[1])?,
    ];
    if !dates.is_empty() {
        fields.push(column(DATE_NAME, Physical::INT64, None, ROW_VERSION.0)?);
    }
    let schema = Arc::new(Node::group_type_builder("schema").with_fields(fields).build()?);
    let created_by = concat!("lakecull version ", env!("CARGO_PKG_VERSION"));
    let properties = Arc::new(WriterProperties::builder().set_created_by(created_by.to_owned()).build());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, properties)?;
    if !positions.is_empty() {
        let descriptors = file.schema_descr().columns().to_vec();
        let mut group = file.next_row_group()?;
        for (chunk, descriptor) in chunks(path, positions, dates, pages)?.into_iter().zip(descriptors) {
            let (bytes, closed) = chunk.finish(descriptor)?;
            group.append_column(&bytes, closed)?;
        }
        group.close()?;
    }
    Ok(file.into_inner()?.into())
}

fn chunks(
    path: &str,
    positions: &Positions,
    dates: &[(SnapshotId, &Positions)],
    pages: Pages,
) -> ParquetResult<Vec<ColumnWriter>> {
    let (encoding, codec) = match pages {
        Pages::Packed => (Encoding::DELTA_BINARY_PACKED, Codec::Uncompressed),
        Pages::Plain(codec) => (Encoding::PLAIN, codec),
    };
    let entry = [&u32::try_from(path.len())?.to_le_bytes(), path.as_bytes()].concat();
    let mut paths = ColumnWriter::with_dictionary(entry, 1, codec)?;
    let mut rows = ColumnWriter::new(encoding, codec);
    let entries = dates.iter().flat_map(|(date, _)| date.get().to_le_bytes()).collect();
    let mut dating =
        (!dates.is_empty()).then(|| ColumnWriter::with_dictionary(entries, dates.len(), codec)).transpose()?;

    let groups = dates.iter().map(|(_, group)| Blocks::of(group)).collect::<Result<Vec<_>, _>>()?;
    let mut groups: Vec<_> = groups.iter().map(|group| group.iter().peekable()).collect();
    let mut code_at = vec![0u32; if dates.is_empty() { 0 } else { 1 << 16 }];
    let slot = |position: &u32| (position & 0xffff) as usize;

    let (mut page, mut codes, mut members) = (Vec::new(), Vec::new(), Vec::new());
    let blocks = Blocks::of(positions)?;
    let mut blocks = blocks.iter().peekable();
    while let Some(block) = blocks.next() {
        let known = page.len();
        block.expand(&mut page);
        for (code, group) in (0..).zip(&mut groups) {
            if let Some(part) = group.next_if(|part| (part.high, part.start) == (block.high, block.start)) {
                members.clear();
                part.expand(&mut members);
                members.iter().for_each(|position| code_at[slot(position)] = code);
            }
        }
        if !dates.is_empty() {
            codes.extend(page[known..].iter().map(|position| code_at[slot(position)]));
        }
        if page.len() >= PAGE_ROWS || blocks.peek().is_none_or(|next| next.high != block.high) {
            paths.page(page.len(), |out| packing::zero_indices(page.len(), out))?;
            rows.page(page.len(), |out| match pages {
                Pages::Packed => packing::deltas(block.high, &page, out),
                Pages::Plain(_) => {
                    out.extend(
                        page.iter().flat_map(|low| (u64::from(block.high) << 32 | u64::from(*low)).to_le_bytes()),
                    );
                }
            })?;
            if let Some(dating) = &mut dating {
                let largest = u32::try_from(dates.len() - 1)?;
                dating.page(page.len(), |out| packing::indices(&codes, largest, out))?;
            }
            page.clear();
            codes.clear();
        }
    }
    Ok([paths, rows].into_iter().chain(dating).collect())
}
