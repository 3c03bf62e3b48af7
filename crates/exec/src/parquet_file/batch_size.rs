//! How many bytes a batch will take once it is decoded.
//!
//! A footer gives encoded sizes, and those can be thousands of times smaller: a dictionary holds a long string once,
//! DELTA_BYTE_ARRAY holds a shared prefix once, and a run holds a long list in a few bytes. So each page is weighed
//! on its way to the decoder, which is stopped before a batch outgrows its limit.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::buffer::BooleanBuffer;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::delta;
use super::hybrid::CodeTable;
use super::pages::{PageObserver, Sections, levels_equal_to};

/// Dictionary entries longer than this are counted in each page, so that one rare long value shortens few batches.
const LONG_ENTRY: usize = 1024;

/// The estimated size of the batch that is being decoded, which the leaves of one reader add to.
#[derive(Clone)]
pub(super) struct BatchMeter(Arc<Mutex<Totals>>);

struct Totals {
    limit: usize,
    batch: usize,
    leaves: Vec<LeafTotals>,
}

#[derive(Clone, Copy, Default)]
struct LeafTotals {
    /// The weight of the page that the decoder is in, and that the next batch will begin in.
    current_page: usize,
    /// The weights of all pages that this batch has reached.
    pages: usize,
    /// The size of a whole batch of the largest values so far. This is less than `pages` when rows are skipped.
    ceiling: usize,
}

impl LeafTotals {
    fn bytes(self) -> usize {
        self.pages.min(self.ceiling)
    }
}

impl BatchMeter {
    pub(super) fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Totals { limit, batch: 0, leaves: Vec::new() })))
    }

    /// The meter of one more leaf, for batches that decode up to `rows` rows. Converting a value of the leaf adds
    /// `added_bytes` to it.
    pub(super) fn leaf(&self, rows: usize, added_bytes: usize) -> LeafMeter {
        let leaves = &mut self.totals().leaves;
        leaves.push(LeafTotals::default());
        LeafMeter { batch: self.clone(), index: leaves.len() - 1, rows, added_bytes, dictionary: Dictionary::default() }
    }

    pub(super) fn start_batch(&self) {
        let mut totals = self.totals();
        totals.leaves.iter_mut().for_each(|leaf| leaf.pages = leaf.current_page);
        totals.batch = totals.leaves.iter().map(|leaf| leaf.bytes()).fold(0, usize::saturating_add);
    }

    /// The size that the batch had reached, if that is over the limit.
    pub(super) fn excess(&self) -> Option<usize> {
        let totals = self.totals();
        (totals.batch > totals.limit).then_some(totals.batch)
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Weighs the pages of one leaf.
pub(super) struct LeafMeter {
    batch: BatchMeter,
    index: usize,
    rows: usize,
    added_bytes: usize,
    dictionary: Dictionary,
}

impl PageObserver for LeafMeter {
    fn observe(&mut self, page: &Page, column: &ColumnDescriptor) -> Result<()> {
        if page.is_dictionary_page() {
            if column.physical_type() == Physical::BYTE_ARRAY {
                self.dictionary = Dictionary::new(page.buffer());
            }
            return Ok(());
        }
        let (weight, ceiling) = self.weigh(page, column);
        let mut totals = self.batch.totals();
        let old = totals.leaves[self.index];
        let (pages, ceiling) = (old.pages.saturating_add(weight), old.ceiling.max(ceiling));
        let new = LeafTotals { current_page: weight, pages, ceiling };
        totals.leaves[self.index] = new;
        totals.batch = totals.batch.saturating_add(new.bytes() - old.bytes());
        if totals.batch > totals.limit {
            return Err(ParquetError::General("the batch is too large".into()));
        }
        Ok(())
    }
}

impl LeafMeter {
    /// The most bytes that one batch can take from a data page, and from any number of such pages.
    ///
    /// A page that cannot be parsed gets a rough weight. The decoder will report its damage.
    fn weigh(&mut self, page: &Page, column: &ColumnDescriptor) -> (usize, usize) {
        let count = page.num_values() as usize;
        let sections = Sections::of(page, column).ok().flatten();
        let deepest = column.max_rep_level();
        let values = if deepest == 0 {
            count.min(self.rows)
        } else {
            let row_starts = sections.as_ref().map(|page| levels_equal_to(0, &page.repetition_levels, deepest, count));
            row_starts.and_then(Result::ok).map_or(count, |starts| longest_stretch(&starts, self.rows))
        };

        // The mean does for values that are stored whole, since their page is in memory already.
        let mean = page.buffer().len() / count.max(1);
        let (mut usual, mut long_values) = (None, values);
        let longest = match (column.physical_type(), page.encoding()) {
            (Physical::BYTE_ARRAY, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY) => {
                if let Some(found) = sections.and_then(|page| self.dictionary.count_long(&page, column, count)) {
                    (usual, long_values) = (Some(self.dictionary.longest_short), found.min(values));
                }
                self.dictionary.longest
            }
            (Physical::BYTE_ARRAY, Encoding::DELTA_BYTE_ARRAY) => {
                mean + sections.and_then(|page| longest_prefix(&page.values, count)).unwrap_or(0)
            }
            (Physical::BYTE_ARRAY, _) => mean,
            _ => 0,
        };
        let size = |bytes: usize, values: usize| (bytes + slot_bytes(column) + self.added_bytes).saturating_mul(values);
        let weight = size(longest, long_values).saturating_add(size(usual.unwrap_or(0), values - long_values));
        (weight, if deepest == 0 { size(longest, self.rows) } else { usize::MAX })
    }
}

/// The lengths in a dictionary of strings or blobs.
#[derive(Default)]
struct Dictionary {
    longest: usize,
    /// The longest entry that is within [`LONG_ENTRY`].
    longest_short: usize,
    /// Whether each entry exceeds [`LONG_ENTRY`], if any does.
    is_long: Option<CodeTable>,
}

impl Dictionary {
    fn new(plain: &[u8]) -> Self {
        let lengths = || {
            let mut rest = plain;
            std::iter::from_fn(move || {
                let (length, tail) = rest.split_first_chunk()?;
                let entry;
                (entry, rest) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                Some(entry.len())
            })
        };
        let longest = lengths().max().unwrap_or(0);
        if longest <= LONG_ENTRY {
            return Self { longest, longest_short: longest, is_long: None };
        }
        let longest_short = lengths().filter(|length| *length <= LONG_ENTRY).max().unwrap_or(0);
        Self { longest, longest_short, is_long: Some(CodeTable::new(lengths().map(|length| length > LONG_ENTRY))) }
    }

    /// How many of a page's values are long entries. None if the dictionary has none, or they cannot be counted.
    fn count_long(&mut self, page: &Sections, column: &ColumnDescriptor, count: usize) -> Option<usize> {
        let is_long = self.is_long.as_mut()?;
        let deepest = column.max_def_level();
        let present = levels_equal_to(deepest, &page.definition_levels, deepest, count).ok()?.count_set_bits();
        let (width, indices) = page.values.split_first().filter(|(width, _)| is_long.takes(**width))?;
        Some(is_long.map(indices, *width, present).ok()?.count_set_bits())
    }
}

/// The most bytes that a value of a DELTA_BYTE_ARRAY page shares with the one before. Those lengths open the page.
fn longest_prefix(values: &[u8], count: usize) -> Option<usize> {
    let mut lengths = Vec::new();
    delta::decode(values, count, &mut lengths)?;
    let longest = lengths.as_chunks().0.iter().map(|length| u32::from_le_bytes(*length)).max()?;
    Some(values.len().min(longest as usize))
}

/// Roughly what each value of a leaf takes in an Arrow array, NULL or not, apart from the bytes of a string.
pub(super) fn slot_bytes(column: &ColumnDescriptor) -> usize {
    let fixed = column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY;
    usize::try_from(column.type_length()).ok().filter(|_| fixed).unwrap_or(0).max(size_of::<i64>())
}

/// Cuts a mask after every `set` set bits, and gives the length of the longest part, rounded up to whole words.
pub(super) fn longest_stretch(mask: &BooleanBuffer, set: usize) -> usize {
    let (mut longest, mut length, mut found) = (0, 0, 0);
    for word in mask.bit_chunks().iter_padded() {
        length += 64;
        longest = longest.max(length);
        found += word.count_ones() as usize;
        if found >= set {
            (length, found) = (0, 0);
        }
    }
    longest.min(mask.len())
}
