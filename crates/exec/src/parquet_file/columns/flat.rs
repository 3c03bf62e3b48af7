//! Decoding the wanted rows of a top-level column whose pages are plain or index a dictionary, as nearly all do.
//!
//! The Arrow reader decodes the unwanted rows between close neighbours, and spells every dictionary entry out. Here
//! unwanted values are stepped over, and a rewrite can hand the codes on to its encoder.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, DictionaryArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, UInt32Type};
use lakecull_core::Result;
use parquet::basic::Encoding;
use parquet::column::page::PageReader;

use super::Leaf;
use super::plain::{self, PlainValues};
use crate::bitmap::{gather, span_of};
use crate::parquet_file::codes::Codes;
use crate::parquet_file::hybrid::OUT_OF_RANGE;
use crate::parquet_file::pages::Pages;
use crate::parquet_file::{FileBytes, Sections, levels_equal_to};

/// Codes are handed on only for entries up to this size, so that spelling them out later cannot take much memory.
const LONGEST_CODED_ENTRY: usize = 64;

/// One column of one row group.
pub(super) struct FlatReader {
    source: Arc<FileBytes>,
    leaf: Leaf,
    pages: Pages,
    /// One bit for each row that has not been passed.
    wanted: BooleanBuffer,
    dictionary: Option<Dictionary>,
    page: Option<OpenPage>,
    /// Rows that are decoded but not taken: values in the stored type, or codes.
    at_hand: Option<ArrayRef>,
    is_coded: bool,
    /// What the rows at hand may take once they are spelt out, unless a single row or page is larger.
    most_bytes: usize,
}

struct Dictionary {
    /// In the stored type.
    entries: ArrayRef,
    /// The same, if they differ in size.
    strings: Option<BinaryArray>,
    longest: usize,
}

struct OpenPage {
    /// For each of its rows that has not been passed, whether it has a value. Never empty.
    present: BooleanBuffer,
    values: Values,
}

enum Values {
    Plain(PlainValues),
    Coded(Codes),
}

impl FlatReader {
    /// None if the footer shows that the chunk needs the Arrow reader.
    pub(super) fn new(
        source: &Arc<FileBytes>,
        group: usize,
        leaf: &Leaf,
        wanted: &BooleanBuffer,
        most_bytes: usize,
    ) -> Result<Option<Self>> {
        if !plain::can_read(leaf, source.file.chunk(group, leaf.index)) {
            return Ok(None);
        }
        Ok(Some(Self {
            pages: source.pages(group, leaf.index)?,
            source: Arc::clone(source),
            leaf: leaf.clone(),
            wanted: wanted.clone(),
            dictionary: None,
            page: None,
            at_hand: None,
            is_coded: false,
            most_bytes,
        }))
    }

    /// Has up to `rows` of the wanted rows at hand, and says how many. None if a page needs the Arrow reader after all.
    pub(super) fn fill(&mut self, rows: usize) -> Result<Option<usize>> {
        if self.at_hand.is_none() {
            let (mut parts, mut count, mut bytes) = (Vec::new(), 0, 0);
            while count < rows && bytes < self.most_bytes.max(1) {
                let Some(page) = self.next_page()? else { return Ok(None) };
                let is_coded = matches!(page.values, Values::Coded(_));
                if count > 0 && is_coded != self.is_coded {
                    self.page = Some(page);
                    break;
                }
                self.is_coded = is_coded;
                let part = self.decode(page, rows - count)?;
                count += part.len();
                bytes += part.get_buffer_memory_size();
                parts.push(part);
            }
            self.at_hand = Some(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        }
        Ok(self.at_hand.as_ref().map(|at_hand| self.rows_that_fit(at_hand, rows.min(at_hand.len()))))
    }

    /// The next rows, in the stored type. If `as_codes` allows, they may come as a dictionary array of that type, whose
    /// entries include values of other rows.
    pub(super) fn take(&mut self, rows: usize, as_codes: bool) -> Result<ArrayRef> {
        let all = self.at_hand.take().ok_or_else(|| self.source.file.miscounted())?;
        self.at_hand = (rows < all.len()).then(|| all.slice(rows, all.len() - rows));
        let taken = all.slice(0, rows);
        let Some(Dictionary { entries, longest, .. }) = self.dictionary.as_ref().filter(|_| self.is_coded) else {
            return Ok(taken);
        };
        let codes = taken.as_primitive::<UInt32Type>();
        Ok(if codes.null_count() == rows {
            new_null_array(entries.data_type(), rows)
        } else if as_codes && *longest <= LONGEST_CODED_ENTRY {
            Arc::new(DictionaryArray::try_new(codes.clone(), Arc::clone(entries))?)
        } else {
            take(entries, codes, None)?
        })
    }

    /// How many of the first `rows` stay within the limit when their codes are spelt out. At least one does.
    fn rows_that_fit(&self, at_hand: &ArrayRef, rows: usize) -> usize {
        let may_exceed = |dictionary: &&Dictionary| self.is_coded && dictionary.longest * rows > self.most_bytes;
        let Some(strings) = self.dictionary.as_ref().filter(may_exceed).and_then(|found| found.strings.as_ref()) else {
            return rows;
        };
        let mut bytes = 0;
        let mut codes = at_hand.as_primitive::<UInt32Type>().iter().take(rows);
        let excess = codes.position(|code| {
            bytes += code.map_or(0, |code| strings.value(code as usize).len());
            bytes > self.most_bytes
        });
        excess.map_or(rows, |row| row.max(1))
    }

    /// The page of the next wanted row. Pages before it are not decompressed.
    fn next_page(&mut self) -> Result<Option<OpenPage>> {
        let source = Arc::clone(&self.source);
        let (miscounted, damaged) = (|| source.file.miscounted(), |cause| source.file.damaged(cause));
        if let Some(page) = self.page.take() {
            if self.wanted.slice(0, page.present.len()).has_true() {
                return Ok(Some(page));
            }
            self.pass(page.present.len());
        }
        loop {
            let next = self.pages.peek_next_page().map_err(|error| source.failed(error))?.ok_or_else(miscounted)?;
            let rows = next.num_levels.unwrap_or(0);
            if rows > self.wanted.len() {
                return Err(miscounted());
            }
            if !next.is_dict && !self.wanted.slice(0, rows).has_true() {
                self.pages.skip_next_page().map_err(|error| source.failed(error))?;
                self.pass(rows);
                continue;
            }
            let page = self.pages.get_next_page().map_err(|error| source.failed(error))?.ok_or_else(miscounted)?;
            if page.is_dictionary_page() {
                if self.dictionary.is_some() {
                    return Err(damaged("a column has two dictionaries"));
                }
                let mut entries = PlainValues::new(&self.leaf, page.buffer().clone());
                let entries = entries.take(page.num_values() as usize, None).map_err(damaged)?;
                self.dictionary = Some(Dictionary::new(self.stored(entries)?));
                continue;
            }
            let descriptor = &self.leaf.descriptor;
            let Some(sections) = Sections::of(&page, descriptor).map_err(damaged)? else { return Ok(None) };
            let deepest = descriptor.max_def_level();
            let present = levels_equal_to(deepest, &sections.definition_levels, deepest, rows).map_err(damaged)?;
            let values = match page.encoding() {
                Encoding::PLAIN => Values::Plain(PlainValues::new(&self.leaf, sections.values)),
                Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY if self.dictionary.is_some() => {
                    Values::Coded(Codes::new(sections.values).map_err(damaged)?)
                }
                _ => return Ok(None),
            };
            return Ok(Some(OpenPage { present, values }));
        }
    }

    /// The page's next wanted rows, up to `most`.
    fn decode(&mut self, OpenPage { present, mut values }: OpenPage, most: usize) -> Result<ArrayRef> {
        let span = span_of(&self.wanted.slice(0, present.len()), most);
        let (wanted, here) = (self.wanted.slice(0, span), present.slice(0, span));
        self.pass(span);
        let count = here.count_set_bits();
        let (keep, nulls) = match (wanted.has_false(), count < span) {
            (false, has_nulls) => (None, has_nulls.then_some(here)),
            (true, false) => (Some(wanted), None),
            (true, true) => (Some(gather(&wanted, &here)), Some(gather(&here, &wanted))),
        };
        let nulls = nulls.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
        let damaged = |cause| self.source.file.damaged(cause);
        let decoded = match &mut values {
            Values::Plain(plain) => {
                let dense = self.stored(plain.take(count, keep.as_ref()).map_err(damaged)?)?;
                match nulls {
                    Some(nulls) if dense.is_empty() => new_null_array(dense.data_type(), nulls.len()),
                    Some(nulls) => take(&dense, &spread(0.., nulls), None)?,
                    None => dense,
                }
            }
            Values::Coded(codes) => {
                let dense = codes.take(count, keep.as_ref()).map_err(damaged)?;
                let entries = self.dictionary.as_ref().map_or(0, |dictionary| dictionary.entries.len());
                let entries = u32::try_from(entries).unwrap_or(u32::MAX);
                if dense.iter().fold(false, |any, code| any | (*code >= entries)) {
                    return Err(damaged(OUT_OF_RANGE));
                }
                Arc::new(match nulls {
                    Some(nulls) => spread(dense, nulls),
                    None => UInt32Array::from(dense),
                })
            }
        };
        let rest = present.slice(span, present.len() - span);
        self.page = (!rest.is_empty()).then_some(OpenPage { present: rest, values });
        Ok(decoded)
    }

    fn stored(&self, raw: ArrayRef) -> Result<ArrayRef> {
        plain::in_stored_type(&self.leaf, raw).map_err(|error| self.source.file.damaged(error))
    }

    fn pass(&mut self, rows: usize) {
        self.wanted = self.wanted.slice(rows, self.wanted.len() - rows);
    }
}

impl Dictionary {
    fn new(entries: ArrayRef) -> Self {
        let texts = entries.as_string_opt::<i32>().map(|texts| BinaryArray::from(texts.clone()));
        let strings = texts.or_else(|| entries.as_binary_opt().cloned());
        let longest = match (&strings, entries.data_type()) {
            (Some(strings), _) => strings.offsets().lengths().max().unwrap_or(0),
            (None, DataType::FixedSizeBinary(width)) => width.unsigned_abs() as usize,
            (None, other) => other.primitive_width().unwrap_or(0),
        };
        Self { entries, strings, longest }
    }
}

/// One number for each row that has a value, with NULLs between them.
fn spread(dense: impl IntoIterator<Item = u32>, nulls: NullBuffer) -> UInt32Array {
    let mut numbers = vec![0; nulls.len()];
    nulls.valid_indices().zip(dense).for_each(|(row, number)| numbers[row] = number);
    UInt32Array::new(numbers.into(), Some(nulls))
}
