//! Encodes top-level columns of numbers or strings, which are nearly all that tables hold.
//!
//! The `parquet` crate's writer compares, hashes and packs one value at a time, and that was most of a rewrite's time.
//! Here each of those is a loop over many values. Nested columns and the rarer types are left to that crate.

mod dictionary;
mod lists;
mod pages;
#[cfg(test)]
mod tests;

use arrow::array::{Array, BooleanBufferBuilder, DictionaryArray};
use arrow::compute::take;
use arrow::datatypes::{DataType, UInt32Type};
use bytes::Bytes;
use lakecull_core::Codec;
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use self::dictionary::Dictionary;
use self::lists::{List, Numbers, Strings};
use self::pages::Pages;

/// The limits below are checked after each step of this many rows, or of a page's bytes.
const STEP_ROWS: usize = 4096;
const PAGE_ROWS: usize = 5 * STEP_ROWS;
const PAGE_BYTES: usize = 1 << 20;
/// A dictionary pays if its entries are used this often on average. Otherwise compression alone does as well.
const USES_PER_ENTRY: usize = 5;

/// The encoder of one column chunk.
pub(super) trait FlatWriter: Send {
    fn write(&mut self, array: &dyn Array) -> Result<()>;

    /// The same for values that come as codes. An entry that no row uses is not written.
    fn write_coded(&mut self, array: &DictionaryArray<UInt32Type>) -> Result<()>;

    /// Roughly how large the chunk would be if it finished now.
    fn encoded_bytes(&self) -> usize;

    fn finish(self: Box<Self>) -> Result<(Bytes, ColumnCloseResult)>;
}

/// None if the column is not of a kind that is encoded here.
pub(super) fn writer(stored: &DataType, column: ColumnDescPtr, codec: Codec) -> Option<Box<dyn FlatWriter>> {
    match (stored, column.physical_type()) {
        (DataType::Utf8 | DataType::Binary, Physical::BYTE_ARRAY) => {
            Some(Box::new(Writer::new(Strings::default(), column, codec)))
        }
        (_, physical) => Some(Box::new(Writer::new(Numbers::new(stored, physical)?, column, codec))),
    }
}

/// Starts with a dictionary, and goes on in plain pages if that grows too large.
struct Writer<L> {
    pages: Pages<L>,
    dictionary: Option<Dictionary<L>>,
    /// For each row that is in no page yet, whether it has a value.
    present: BooleanBufferBuilder,
    /// Those values, unless the dictionary has them.
    values: L,
}

impl<L: List> Writer<L> {
    fn new(values: L, column: ColumnDescPtr, codec: Codec) -> Self {
        let dictionary = Some(Dictionary::new(values.clone()));
        let pages = Pages::new(values.clone(), column, codec);
        Self { pages, dictionary, present: BooleanBufferBuilder::new(0), values }
    }

    fn step(&mut self, array: &dyn Array) -> Result<()> {
        note_presence(&mut self.present, array);
        self.values.extend(array)?;
        let Some(dictionary) = &mut self.dictionary else { return self.end_page_if_full() };
        dictionary.add(&self.values);
        self.values.clear();
        if dictionary.is_full() { self.end_dictionary() } else { Ok(()) }
    }

    fn end_page_if_full(&mut self) -> Result<()> {
        if self.present.len() >= PAGE_ROWS || self.values.bytes() >= PAGE_BYTES { self.end_page() } else { Ok(()) }
    }

    fn end_page(&mut self) -> Result<()> {
        self.pages.plain(&self.present.finish(), &self.values)?;
        self.values.clear();
        Ok(())
    }

    /// Writes the rows so far with their dictionary if that pays, and otherwise spells their values out.
    fn end_dictionary(&mut self) -> Result<()> {
        let Some(Dictionary { entries, codes, .. }) = self.dictionary.take() else { return Ok(()) };
        let present = self.present.finish();
        if !codes.is_empty() && entries.len() * USES_PER_ENTRY <= codes.len() {
            return self.pages.coded(&present, &entries, &codes);
        }
        let mut codes = codes.into_iter();
        for is_present in &present {
            self.present.append(is_present);
            if let Some(code) = is_present.then(|| codes.next()).flatten() {
                self.values.push(entries.get(code.into()));
            }
            self.end_page_if_full()?;
        }
        Ok(())
    }
}

impl<L: List> FlatWriter for Writer<L> {
    fn write(&mut self, array: &dyn Array) -> Result<()> {
        let row_bytes = array.to_data().get_slice_memory_size()? / array.len().max(1);
        let step = (PAGE_BYTES / row_bytes.max(1)).clamp(1, STEP_ROWS);
        (0..array.len()).step_by(step).try_for_each(|at| self.step(&array.slice(at, step.min(array.len() - at))))
    }

    fn write_coded(&mut self, array: &DictionaryArray<UInt32Type>) -> Result<()> {
        for at in (0..array.len()).step_by(STEP_ROWS) {
            let Some(dictionary) = &mut self.dictionary else {
                return self.write(&take(array.values(), &array.keys().slice(at, array.len() - at), None)?);
            };
            let codes = array.keys().slice(at, STEP_ROWS.min(array.len() - at));
            note_presence(&mut self.present, &codes);
            dictionary.add_coded(array.values(), &codes)?;
            if dictionary.is_full() {
                self.end_dictionary()?;
            }
        }
        Ok(())
    }

    fn encoded_bytes(&self) -> usize {
        let coded = self.dictionary.as_ref().map_or(0, |so_far| so_far.entries.bytes() + size_of_val(&*so_far.codes));
        self.pages.size() + self.values.bytes() + coded
    }

    fn finish(mut self: Box<Self>) -> Result<(Bytes, ColumnCloseResult)> {
        self.end_dictionary()?;
        if !self.present.is_empty() {
            self.end_page()?;
        }
        self.pages.finish()
    }
}

fn note_presence(present: &mut BooleanBufferBuilder, array: &dyn Array) {
    match array.nulls() {
        Some(nulls) => present.append_buffer(nulls.inner()),
        None => present.append_n(array.len(), true),
    }
}
