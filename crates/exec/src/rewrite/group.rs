//! Rewrites one row group of a source, on all cores.
//!
//! Each column that is not copied has a decoder and an encoder of its own, and they advance together a batch at a
//! time. So only the encoded chunks and one batch are in memory, and a new row group can end after any batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use lakecull_core::Result;

use super::copy::ColumnCopy;
use super::source::SourceFile;
use crate::parquet_file::FileBytes;
use crate::parquet_file::columns::Batches;
use crate::workers::{compute, cores, decode, decoding, map_on_cores};
use crate::write::{Chunk, ColumnEncoder, check};

/// The decoded bytes that the columns of one row group share.
const BATCH_BYTES: usize = 4 << 20;
/// No column's share is smaller, so that narrow columns get whole batches.
const LEAST_BATCH_BYTES: usize = 256 << 10;

/// A new row group, and the work that remains if it does not hold the source group's last row.
pub(super) struct Step {
    /// One per leaf, in file order.
    pub(super) chunks: Vec<Chunk>,
    pub(super) rest: Option<GroupRewrite>,
}

/// The columns of one row group that are being decoded.
pub(super) struct GroupRewrite {
    source: Arc<SourceFile>,
    columns: Vec<ColumnReader>,
    /// A new row group ends once its encoded columns reach this size.
    most_bytes: usize,
}

/// Writes the first new row group for a source's row group: the only one, unless that would be too large.
pub(super) async fn start(
    source: Arc<SourceFile>,
    group: usize,
    copies: Vec<ColumnCopy>,
    most_bytes: usize,
) -> Result<Step> {
    if !copies.is_empty()
        && let Some(chunks) = with_copies(&source, group, copies, most_bytes).await?
    {
        return Ok(Step { chunks, rest: None });
    }
    let (rewrite, _) = GroupRewrite::open(&source, group, &[], most_bytes).await?;
    rewrite.step().await
}

/// A whole row group of copied chunks and of the other columns encoded. None if those others are too large to hold.
async fn with_copies(
    source: &Arc<SourceFile>,
    group: usize,
    copies: Vec<ColumnCopy>,
    most_bytes: usize,
) -> Result<Option<Vec<Chunk>>> {
    let (mut rewrite, bytes) = GroupRewrite::open(source, group, &copies, most_bytes).await?;
    let mut columns = rewrite.encode(usize::MAX).await?;
    if rewrite.rows_at_hand() > 0 {
        return Ok(None);
    }
    let source = Arc::clone(source);
    let describe =
        move |copy: ColumnCopy| decoding(&bytes.file.location, || Ok((copy.column, copy.chunks(&source, &bytes)?)));
    columns.extend(map_on_cores(copies, cores(), describe).await?);
    Ok(Some(in_file_order(columns)))
}

pub(super) fn in_file_order(mut columns: Vec<(usize, Vec<Chunk>)>) -> Vec<Chunk> {
    columns.sort_by_key(|(index, _)| *index);
    columns.into_iter().flat_map(|(_, chunks)| chunks).collect()
}

impl GroupRewrite {
    /// Prepares to decode every column that is not among `copies`. The bytes returned serve those copies too.
    async fn open(
        source: &Arc<SourceFile>,
        group: usize,
        copies: &[ColumnCopy],
        most_bytes: usize,
    ) -> Result<(Self, Arc<FileBytes>)> {
        let mut ranges = Vec::new();
        let mut is_copied = vec![false; source.columns.len()];
        for copy in copies {
            is_copied[copy.column] = true;
            ranges.extend(copy.ranges(source)?);
        }
        let mut decoded = Vec::new();
        for (index, column) in source.columns.iter().enumerate().filter(|(index, _)| !is_copied[*index]) {
            let own = column.ranges(source.parquet(), group)?;
            decoded.push((own.iter().map(|range| range.end - range.start).sum::<u64>(), index));
            ranges.extend(own);
        }
        // The largest columns start first in each round, so that no thread is left with one at the end.
        decoded.sort_by(|left, right| right.cmp(left));
        let bytes = source.fetch(ranges).await?;

        let (source, location) = (Arc::clone(source), &source.parquet().location);
        decode(location, move || {
            let share = (BATCH_BYTES / decoded.len().max(1)).max(LEAST_BATCH_BYTES);
            let wanted = source.kept_mask(group);
            let columns = decoded.into_iter().map(|(_, index)| {
                let column = vec![Arc::clone(&source.columns[index])];
                let batches = Batches::within(share, &bytes, group, column, &wanted, source.zone())?.keeping_codes();
                Ok(ColumnReader { index, batches, at_hand: None })
            });
            let columns = columns.collect::<Result<_>>()?;
            Ok((Self { source, columns, most_bytes }, bytes))
        })
        .await
    }

    /// Encodes the next new row group.
    pub(super) async fn step(mut self) -> Result<Step> {
        let columns = self.encode(self.source.config.layout.row_group_rows.max(1)).await?;
        Ok(Step { chunks: in_file_order(columns), rest: (self.rows_at_hand() > 0).then_some(self) })
    }

    /// The rows that every column has decoded and not yet encoded. After a round, 0 means that none remain.
    fn rows_at_hand(&self) -> usize {
        rows_at_hand(self.columns.iter())
    }

    /// Encodes rows until they end or a limit is reached, and returns each column's chunks with its index.
    async fn encode(&mut self, most_rows: usize) -> Result<Vec<(usize, Vec<Chunk>)>> {
        if self.columns.is_empty() {
            return Ok(Vec::new());
        }
        let config = Arc::clone(&self.source.config);
        let encoders = compute(move || ColumnEncoder::for_row_group(&config)).await?;
        let mut encoders: Vec<_> = encoders.into_iter().map(Some).collect();
        let with_encoder = |reader: ColumnReader| Some((encoders[reader.index].take()?, reader));
        let mut columns: Vec<_> = self.columns.drain(..).filter_map(with_encoder).collect();

        let mut encoded_rows = 0;
        loop {
            // In the very first round nothing is at hand, and the columns only decode.
            let rows = rows_at_hand(columns.iter().map(|(_, reader)| reader)).min(most_rows - encoded_rows);
            let source = Arc::clone(&self.source);
            let advance = move |(mut encoder, mut reader): (ColumnEncoder, ColumnReader)| {
                reader.advance(&source, rows, &mut encoder)?;
                Ok((encoder, reader))
            };
            columns = map_on_cores(columns, cores(), advance).await?;
            encoded_rows += rows;
            let bytes: usize = columns.iter().map(|(encoder, _)| encoder.encoded_bytes()).sum();
            let is_full = encoded_rows == most_rows || (encoded_rows > 0 && bytes >= self.most_bytes);
            if is_full || rows_at_hand(columns.iter().map(|(_, reader)| reader)) == 0 {
                break;
            }
        }

        let finish = |(encoder, reader): (ColumnEncoder, ColumnReader)| Ok(((reader.index, encoder.finish()?), reader));
        let chunks;
        (chunks, self.columns) = map_on_cores(columns, cores(), finish).await?.into_iter().unzip();
        Ok(chunks)
    }
}

fn rows_at_hand<'a>(columns: impl Iterator<Item = &'a ColumnReader>) -> usize {
    columns.map(|column| column.at_hand.as_ref().map_or(0, Array::len)).min().unwrap_or(0)
}

/// The kept values of one column.
struct ColumnReader {
    index: usize,
    batches: Batches,
    /// Values that are decoded and checked, but not yet encoded. Never empty.
    at_hand: Option<ArrayRef>,
}

impl ColumnReader {
    /// Encodes so many of the values at hand, and decodes the next batch if that leaves none.
    fn advance(&mut self, source: &SourceFile, rows: usize, encoder: &mut ColumnEncoder) -> Result<()> {
        if let Some(values) = self.at_hand.take_if(|_| rows > 0) {
            encoder.write(&values.slice(0, rows))?;
            self.at_hand = (rows < values.len()).then(|| values.slice(rows, values.len() - rows));
        }
        if self.at_hand.is_none() {
            let batch = decoding(&source.parquet().location, || self.batches.next_batch())?;
            self.at_hand = batch.and_then(|(_, mut arrays)| arrays.pop());
            self.at_hand.iter().try_for_each(|values| check(&source.config.fields[self.index], values))?;
        }
        Ok(())
    }
}
