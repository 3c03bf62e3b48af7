//! Reads the parts of a splice in order, with some files opened and some row groups decoded ahead.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{FilterBuilder, filter, take};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Positions, Result, Zone};
use lakecull_storage::Storage;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Part, memory_size, row_count};
use crate::bitmap::mask_of;
use crate::parquet_file::ParquetFile;
use crate::parquet_file::columns::{Batches, require_rows_at};
use crate::rewrite::copy::{ColumnCopy, CopyPlan};
use crate::rewrite::source::SourceFile;
use crate::workers::{cores, decode, reserve, spawn};
use crate::write::WriterConfig;

const FILES_AHEAD: usize = 12;
const GROUPS_AHEAD: usize = 16;
/// How much of a row group is decoded before its rows are asked for. Most row groups take one step.
const STEP_BYTES: u32 = 24 << 20;
/// The most steps that wait, however many cores there are.
const MOST_STEPS: usize = 6;
/// A row group is worth keeping as it is from this size on, or from half of the layout's.
const LARGE_GROUP_ROWS: usize = 50_000;
const LARGE_GROUP_BYTES: u64 = 4 << 20;

/// The next rows of a splice.
pub(super) enum Piece {
    Whole(WholeGroup),
    /// Each has one array per field of the writer, or none if it has no rows.
    Rows {
        kept: Vec<ArrayRef>,
        aside: Vec<ArrayRef>,
    },
}

/// A row group that is kept as it is.
pub(super) struct WholeGroup {
    pub(super) source: Arc<SourceFile>,
    pub(super) group: usize,
    pub(super) copies: Vec<ColumnCopy>,
}

impl Piece {
    pub(super) fn rows(&self) -> u64 {
        match self {
            Self::Whole(whole) => whole.source.parquet().groups[whole.group].rows as u64,
            Self::Rows { kept, aside } => (row_count(kept) + row_count(aside)) as u64,
        }
    }
}

/// Which chunks may be copied. A file has a page index for every chunk or for none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Copying {
    Never,
    WithPageIndex,
    WithoutPageIndex,
}

#[derive(Clone)]
pub(super) struct PieceReader {
    pub(super) storage: Storage,
    pub(super) config: Arc<WriterConfig>,
    pub(super) zone: Zone,
    pub(super) scrubs: bool,
    pub(super) copying: Copying,
    /// Whether the rows go straight to an encoder, which takes dictionary arrays.
    pub(super) keeps_codes: bool,
}

/// A row group that has wanted rows.
struct WantedGroup {
    source: Arc<SourceFile>,
    aside: Arc<Positions>,
    group: usize,
    /// Empty if it is to be decoded.
    copies: Vec<ColumnCopy>,
    keeps_codes: bool,
}

impl PieceReader {
    /// The largest part decides whether the new files get a page index, so that its chunks can be copied.
    pub(super) async fn copying_for(&self, parts: &[Part]) -> Result<Copying> {
        let largest = parts.iter().max_by_key(|part| part.file.stored.size);
        let is_large = |part: &&Part| self.is_large(part.keep.len(), part.file.stored.size);
        let Some(part) = largest.filter(is_large) else { return Ok(Copying::WithPageIndex) };
        let source = self.open(part).await?;
        let lacks_page_index = self.copy_plan(&source).await?.is_some_and(|plan| plan.lacks_page_index);
        Ok(if lacks_page_index { Copying::WithoutPageIndex } else { Copying::WithPageIndex })
    }

    pub(super) fn read(self, parts: Vec<Part>) -> BoxStream<'static, Result<Piece>> {
        let files = stream::iter(parts).map(move |part| spawn(self.clone().wanted_groups(part))).buffered(FILES_AHEAD);
        let groups = files.map_ok(|groups| stream::iter(groups).map(Ok)).try_flatten().boxed();
        let budget = Arc::new(Semaphore::new(cores().clamp(2, MOST_STEPS) * STEP_BYTES as usize));
        // Shares are taken in order, so the row group that is needed next never waits for a later one.
        let admitted = groups.and_then(move |group: WantedGroup| {
            let memory = reserve(Arc::clone(&budget), group.decoded_bytes());
            async move { Ok(spawn(group.start(memory.await?))) }
        });
        admitted.boxed().try_buffered(GROUPS_AHEAD).map_ok(Decoded::into_stream).try_flatten().boxed()
    }

    async fn wanted_groups(self, part: Part) -> Result<Vec<WantedGroup>> {
        require_rows_at(&part.file, &part.aside)?;
        let source = Arc::new(self.open(&part).await?);
        let plan = if self.copying == Copying::Never { None } else { self.copy_plan(&source).await? };
        let plan = plan.filter(|plan| !plan.lacks_page_index || self.copying == Copying::WithoutPageIndex);
        let mut copies = plan.map(|plan| plan.groups).unwrap_or_default().into_iter();

        let (aside, mut wanted) = (Arc::new(part.aside), Vec::new());
        for (group, rows) in source.parquet().groups.iter().enumerate() {
            let copies = copies.next().filter(|_| self.is_worth_copying(&source, group)).unwrap_or_default();
            if source.keep().range_cardinality(rows.positions()) + aside.range_cardinality(rows.positions()) > 0 {
                let (source, aside) = (Arc::clone(&source), Arc::clone(&aside));
                wanted.push(WantedGroup { source, aside, group, copies, keeps_codes: self.keeps_codes });
            }
        }
        Ok(wanted)
    }

    async fn open(&self, part: &Part) -> Result<SourceFile> {
        require_rows_at(&part.file, &part.keep)?;
        SourceFile::open(&self.storage, &part.file, part.keep.clone(), Arc::clone(&self.config), self.zone).await
    }

    /// None if no row group of the source is to be copied.
    async fn copy_plan(&self, source: &SourceFile) -> Result<Option<CopyPlan>> {
        let is_copied = |group| source.is_untouched(group) && self.is_worth_copying(source, group);
        if !source.kept_groups().into_iter().any(is_copied) || (self.scrubs && repeats_dictionaries(source.parquet())) {
            return Ok(None);
        }
        CopyPlan::new(source).await.map(Some)
    }

    fn is_worth_copying(&self, source: &SourceFile, group: usize) -> bool {
        let (file, target) = (source.parquet(), self.config.layout.target_file_size);
        // Where a file must be split, a row group that is too large would carry its part far past the target.
        let fits = file.size <= target || file.group_bytes(group) <= target / 4;
        fits && self.is_large(file.groups[group].rows as u64, file.group_bytes(group))
    }

    fn is_large(&self, rows: u64, bytes: u64) -> bool {
        rows >= LARGE_GROUP_ROWS.min(self.config.layout.row_group_rows.div_ceil(2)) as u64 || bytes >= LARGE_GROUP_BYTES
    }
}

/// Arrow C++ can write a whole column's dictionary into each row group, with values that only other groups use.
fn repeats_dictionaries(file: &ParquetFile) -> bool {
    file.metadata.file_metadata().created_by().is_none_or(|writer| writer.starts_with("parquet-cpp"))
}

impl WantedGroup {
    /// A guess at the memory of its first step.
    fn decoded_bytes(&self) -> u32 {
        if !self.copies.is_empty() {
            return 0;
        }
        let footer = self.source.parquet().metadata.row_group(self.group);
        let values = footer.num_rows().saturating_mul(self.source.columns.len().try_into().unwrap_or(i64::MAX));
        let bytes = footer.total_byte_size().saturating_add(values.saturating_mul(8));
        u32::try_from(bytes).unwrap_or(u32::MAX).min(STEP_BYTES)
    }

    async fn start(self, memory: OwnedSemaphorePermit) -> Result<Decoded> {
        let Self { source, aside, group, copies, keeps_codes } = self;
        if !copies.is_empty() {
            return Ok(Decoded { ready: vec![Piece::Whole(WholeGroup { source, group, copies })], rest: None, memory });
        }
        let parquet = Arc::clone(source.parquet());
        let ranges = source.columns.iter().map(|column| column.ranges(&parquet, group)).collect::<Result<Vec<_>>>()?;
        let bytes = source.fetch(ranges.concat()).await?;
        decode(&parquet.location, move || {
            let rows = bytes.file.groups[group];
            let kept = source.kept_mask(group);
            let wanted = &kept | &mask_of(&aside, rows.first, rows.rows);
            let batches = Batches::new(&bytes, group, source.columns.clone(), &wanted, source.zone())?;
            let batches = if keeps_codes { batches.keeping_codes() } else { batches };
            let is_kept = filter(&BooleanArray::new(kept, None), &BooleanArray::new(wanted, None))?;
            let is_kept = is_kept.as_boolean().clone();
            let (all_kept, all_aside) = (is_kept.true_count(), is_kept.false_count());
            GroupReader { source, batches, is_kept, all_kept, all_aside }.step(memory)
        })
        .await
    }
}

/// Some pieces of a row group, and the reader of any that follow.
struct Decoded {
    ready: Vec<Piece>,
    rest: Option<GroupReader>,
    memory: OwnedSemaphorePermit,
}

impl Decoded {
    fn into_stream(self) -> BoxStream<'static, Result<Piece>> {
        // The next step starts before this one is handed on, so decoding overlaps with the consumer.
        let advance = |Self { ready, rest, memory }| {
            let next = rest.map(|rest| decode(&Arc::clone(rest.source.parquet()).location, || rest.step(memory)));
            (stream::iter(ready).map(Ok), next)
        };
        let (first, next) = advance(self);
        let later = stream::try_unfold(next, move |next| async move {
            let Some(task) = next else { return Ok::<_, Error>(None) };
            Ok(Some(advance(task.await?)))
        });
        first.chain(later.try_flatten()).boxed()
    }
}

struct GroupReader {
    source: Arc<SourceFile>,
    batches: Batches,
    /// For each wanted row that has not been decoded yet, whether it is kept rather than set aside.
    is_kept: BooleanArray,
    /// The whole row group's counts.
    all_kept: usize,
    all_aside: usize,
}

impl GroupReader {
    fn step(mut self, memory: OwnedSemaphorePermit) -> Result<Decoded> {
        let (mut ready, mut bytes) = (Vec::new(), 0);
        while bytes < STEP_BYTES as usize {
            let Some((rows, columns)) = self.batches.next_batch()? else { break };
            let is_kept = self.is_kept.slice(0, rows);
            self.is_kept = self.is_kept.slice(rows, self.is_kept.len() - rows);
            let (kept, aside) = match is_kept.true_count() {
                0 => (Vec::new(), columns),
                all if all == rows => (columns, Vec::new()),
                _ => (select(&columns, &is_kept)?, select(&columns, &BooleanArray::new(!is_kept.values(), None))?),
            };
            let (kept, aside) =
                (without_large_dictionaries(kept, self.all_kept)?, without_large_dictionaries(aside, self.all_aside)?);
            bytes += memory_size(&kept) + memory_size(&aside);
            ready.push(Piece::Rows { kept, aside });
        }
        Ok(Decoded { ready, rest: (!self.batches.is_finished()).then_some(self), memory })
    }
}

fn select(columns: &[ArrayRef], rows: &BooleanArray) -> Result<Vec<ArrayRef>> {
    let rows = FilterBuilder::new(rows).optimize().build();
    columns.iter().map(|column| Ok(rows.filter(column)?)).collect()
}

/// Spells out the columns whose dictionary is larger than the codes of the `rows` that share it, which is all that
/// [`memory_size`] allows for. A few rows from each of many row groups would otherwise keep every dictionary alive.
fn without_large_dictionaries(columns: Vec<ArrayRef>, rows: usize) -> Result<Vec<ArrayRef>> {
    let settle = |column: ArrayRef| match column.as_any_dictionary_opt() {
        Some(coded) if coded.values().get_buffer_memory_size() > rows * size_of::<u32>() => {
            Ok(take(coded.values(), coded.keys(), None)?)
        }
        _ => Ok(column),
    };
    columns.into_iter().map(settle).collect()
}

#[cfg(test)]
mod tests {
    use arrow::array::{DictionaryArray, Int64Array, UInt32Array};

    use super::*;

    #[test]
    fn a_dictionary_stays_only_with_enough_rows() {
        let entries = Arc::new(Int64Array::from_iter_values(100..1100));
        let coded: ArrayRef = Arc::new(DictionaryArray::new(UInt32Array::from(vec![Some(7), None]), entries));
        let settled = |rows| without_large_dictionaries(vec![Arc::clone(&coded)], rows).unwrap().remove(0);
        assert_eq!(&settled(2000), &coded);
        assert_eq!(settled(1999).as_primitive(), &Int64Array::from(vec![Some(107), None]));
    }
}
