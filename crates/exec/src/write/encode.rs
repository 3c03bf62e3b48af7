//! Turns rows into column chunks.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::take;
use lakecull_core::Result;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use tokio::sync::OwnedSemaphorePermit;

use super::buffer::BufferedGroup;
use super::check::to_stored;
use super::flat::FlatWriter;
use super::piece::{Piece, to_batches};
use super::route::Partition;
use super::schema::leaves;
use super::stats::{FloatStatistics, summarise};
use super::{Chunk, ChunkData, WriterConfig, encoding_failed};
use crate::workers::{compute, map_on_cores};

/// Less than this is not worth a thread of its own.
const BYTES_PER_THREAD: usize = 512 << 10;

/// Encodes one top-level column of one row group.
pub(crate) struct ColumnEncoder {
    config: Arc<WriterConfig>,
    /// Into [`WriterConfig::fields`].
    index: usize,
    writers: Writers,
    floats: FloatStatistics,
}

enum Writers {
    Flat(Box<dyn FlatWriter>),
    /// One per leaf.
    General(Vec<ArrowColumnWriter>),
}

impl ColumnEncoder {
    /// The encoders of a new row group, one per column.
    pub(crate) fn for_row_group(config: &Arc<WriterConfig>) -> Result<Vec<Self>> {
        let mut writers = config.leaf_writers()?.into_iter();
        let encoders = config.fields.iter().enumerate().map(|(index, field)| {
            let (first_leaf, general) = (config.parquet.num_columns() - writers.len(), leaves(field).len());
            let general = writers.by_ref().take(general).collect();
            let writers = config.flat_writer(index, first_leaf).map_or(Writers::General(general), Writers::Flat);
            Self { config: Arc::clone(config), index, writers, floats: FloatStatistics::default() }
        });
        Ok(encoders.collect())
    }

    /// Appends values that have passed [`check`](super::check()). They may be the codes of a dictionary.
    pub(crate) fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let stored = self.config.stored.field(self.index);
        if let Some(coded) = array.as_dictionary_opt() {
            let ty = coded.values().data_type();
            return match &mut self.writers {
                Writers::Flat(writer) if ty == stored.data_type() && !ty.is_floating() => {
                    writer.write_coded(coded).map_err(encoding_failed)
                }
                _ => self.write(&take(coded.values(), coded.keys(), None)?),
            };
        }
        self.floats.observe(&self.config.fields[self.index], array)?;
        let array = to_stored(array, stored)?;
        let written = match &mut self.writers {
            Writers::Flat(writer) => writer.write(&array),
            Writers::General(writers) => compute_leaves(stored, &array)
                .and_then(|levels| writers.iter_mut().zip(levels).try_for_each(|(writer, leaf)| writer.write(&leaf))),
        };
        written.map_err(encoding_failed)
    }

    /// Roughly how large its chunks would be if it finished now.
    pub(crate) fn encoded_bytes(&self) -> usize {
        match &self.writers {
            Writers::Flat(writer) => writer.encoded_bytes(),
            Writers::General(writers) => writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum(),
        }
    }

    /// One chunk per leaf.
    pub(crate) fn finish(self) -> Result<Vec<Chunk>> {
        let field = &self.config.fields[self.index];
        let writers = match self.writers {
            Writers::General(writers) => writers,
            Writers::Flat(writer) => {
                let (pages, mut closed) = writer.finish().map_err(encoding_failed)?;
                let statistics = summarise(field, &mut closed, &self.floats)?;
                return Ok(vec![Chunk { data: ChunkData::Built(pages, closed), statistics }]);
            }
        };
        let chunks = writers.into_iter().zip(leaves(field)).map(|(writer, leaf)| {
            let mut chunk = writer.close().map_err(encoding_failed)?;
            let statistics = summarise(leaf, chunk.close_mut(), &self.floats)?;
            Ok(Chunk { data: ChunkData::Encoded(chunk), statistics })
        });
        chunks.collect()
    }
}

/// A row group on its way to its partition's file.
pub(super) struct EncodedGroup {
    pub(super) partition: Arc<Partition>,
    pub(super) is_last: bool,
    /// One per leaf, in file order.
    pub(super) chunks: Vec<Chunk>,
    pub(super) memory: OwnedSemaphorePermit,
}

/// Encodes a buffered row group, several columns at a time.
pub(super) async fn encode(
    config: Arc<WriterConfig>,
    group: BufferedGroup,
    memory: OwnedSemaphorePermit,
) -> Result<EncodedGroup> {
    let BufferedGroup { partition, pieces, is_last, .. } = group;
    let threads = pieces.iter().map(Piece::bytes).sum::<usize>() / BYTES_PER_THREAD;
    let (batches, mut encoders) =
        compute(move || Ok((to_batches(pieces)?, ColumnEncoder::for_row_group(&config)?))).await?;
    // The largest columns start first, so that no thread is left with one at the end.
    let size = |index: usize| batches.first().map(|batch| batch.column(index).get_buffer_memory_size());
    encoders.sort_by_cached_key(|encoder| Reverse(size(encoder.index)));
    let encode_column = move |mut encoder: ColumnEncoder| {
        let index = encoder.index;
        batches.iter().try_for_each(|batch| encoder.write(batch.column(index)))?;
        Ok((index, encoder.finish()?))
    };
    let mut columns = map_on_cores(encoders, threads, encode_column).await?;
    columns.sort_by_key(|(index, _)| *index);
    Ok(EncodedGroup {
        partition,
        is_last,
        chunks: columns.into_iter().flat_map(|(_, chunks)| chunks).collect(),
        memory,
    })
}
