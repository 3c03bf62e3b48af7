//! One column of a key set.

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;

use crate::predicate::kernel::{CellValues, Cells, with_nulls};
use crate::predicate::key::{Extent, Key, has_byte_keys};
use crate::predicate::sieve::Sieve;
use crate::{Error, Result, Type};

/// This part of each distinct key, by the key's number.
#[derive(Debug)]
pub(super) struct Stored {
    pub(super) ty: Type,
    values: Values,
    is_null: BooleanBufferBuilder,
}

#[derive(Debug)]
enum Values {
    Integers(Vec<i128>),
    Strings { bytes: Vec<u8>, offsets: Vec<usize> },
}

impl Stored {
    pub(super) fn new(ty: Type) -> Result<Self> {
        if ty.is_nested() || matches!(ty, Type::Opaque(_)) {
            return Err(Error::unsupported(format!("a column of type {ty} cannot be part of a key")));
        }
        let values = if has_byte_keys(&ty) {
            Values::Strings { bytes: Vec::new(), offsets: vec![0] }
        } else {
            Values::Integers(Vec::new())
        };
        Ok(Self { ty, values, is_null: BooleanBufferBuilder::new(0) })
    }

    /// Keys in another unit or scale would match other rows, so the array's type is checked.
    pub(super) fn cells_of(&self, array: &ArrayRef) -> Result<Cells> {
        if !has_byte_keys(&self.ty) && *array.data_type() != self.ty.to_arrow()? {
            return Err(Error::invalid(format!(
                "keys of type {} were given as Arrow's {}",
                self.ty,
                array.data_type()
            )));
        }
        Cells::of(array, &self.ty)
    }

    pub(super) fn push(&mut self, key: &Key<'_>) {
        self.is_null.append(*key == Key::Null);
        match &mut self.values {
            Values::Integers(integers) => integers.push(key.as_integer().unwrap_or(0)),
            Values::Strings { bytes, offsets } => {
                bytes.extend_from_slice(key.as_bytes().unwrap_or_default());
                offsets.push(bytes.len());
            }
        }
    }

    #[inline]
    pub(super) fn get(&self, id: u32) -> Key<'_> {
        let index = id as usize;
        match &self.values {
            _ if self.is_null.get_bit(index) => Key::Null,
            Values::Integers(integers) => Key::Integer(integers[index]),
            Values::Strings { bytes, offsets } => Key::bytes(&bytes[offsets[index]..offsets[index + 1]]),
        }
    }

    fn ids(&self) -> impl Iterator<Item = u32> {
        (0..=u32::MAX).take(self.is_null.len())
    }

    /// Most comparisons are settled by a word that sits beside the number, without a look at the column.
    fn ids_in_order(&self) -> Vec<u32> {
        let lead = |id| match self.get(id) {
            Key::Null => i64::MIN,
            Key::Integer(integer) => i64::try_from(integer).unwrap_or(if integer < 0 { i64::MIN } else { i64::MAX }),
            Key::Bytes(bytes) => {
                i64::from_be_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))) ^ i64::MIN
            }
        };
        let mut led: Vec<(i64, u32)> = self.ids().map(|id| (lead(id), id)).collect();
        led.sort_unstable_by(|left, right| left.0.cmp(&right.0).then_with(|| self.get(left.1).cmp(&self.get(right.1))));
        led.iter().map(|(_, id)| *id).collect()
    }
}

#[derive(Debug)]
pub(super) struct Part {
    pub(super) stored: Stored,
    /// The keys' numbers in the order of this part, NULLs first.
    pub(super) sorted: Vec<u32>,
    nulls: usize,
    sieve: Sieve,
}

impl Part {
    pub(super) fn new(mut stored: Stored) -> Self {
        match &mut stored.values {
            Values::Integers(integers) => integers.shrink_to_fit(),
            Values::Strings { bytes, .. } => bytes.shrink_to_fit(),
        }
        let sorted = stored.ids_in_order();
        let nulls = sorted.partition_point(|id| stored.get(*id) == Key::Null);
        let keys = || stored.ids().map(|id| stored.get(id));
        let integer = |id: Option<&u32>| stored.get(*id?).as_integer();
        let dense = integer(sorted.get(nulls)).zip(integer(sorted.last())).and_then(|(low, high)| {
            Sieve::dense(low, high, sorted.len(), keys().filter_map(|key| key.as_integer()).map(|key| (key, key)))
        });
        let sieve = dense.unwrap_or_else(|| Sieve::hashed(sorted.len(), keys()));
        Self { stored, sorted, nulls, sieve }
    }

    pub(super) fn has_null(&self) -> bool {
        self.nulls > 0
    }

    /// The keys in which this part is NULL.
    pub(super) fn null_ids(&self) -> &[u32] {
        &self.sorted[..self.nulls]
    }

    /// The keys in which this part is within the extent.
    pub(super) fn ids_within(&self, extent: &Extent<'_>) -> &[u32] {
        let ids = &self.sorted[self.nulls..];
        let ids = &ids[extent.low.as_ref().map_or(0, |low| ids.partition_point(|id| self.stored.get(*id) < *low))..];
        &ids[..extent.high.as_ref().map_or(ids.len(), |high| ids.partition_point(|id| self.stored.get(*id) <= *high))]
    }

    /// The rows whose value may be this part of some key.
    pub(super) fn sift(&self, cells: &Cells) -> BooleanBuffer {
        let passed = match &cells.values {
            CellValues::Integers(integers) => self.sieve.integers(integers),
            CellValues::Strings(strings) => self.sieve.strings(strings),
        };
        with_nulls(passed, cells.nulls.as_ref(), self.has_null())
    }

    #[inline]
    pub(super) fn place_in_sieve(&self, key: &Key<'_>) -> Option<u32> {
        self.sieve.place_of(key.as_integer()?)
    }

    pub(super) fn is_sifted_exactly(&self) -> bool {
        self.sieve.is_exact()
    }
}
