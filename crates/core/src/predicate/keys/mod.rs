//! Values in a form that is quick to compare, and sets of them.
//!
//! A [`SortKey`] is one scalar whose plain order is SQL's order. [`Ranges`] is a set of sort keys, which is what a test
//! on one column becomes.
//!
//! `arrays` views Arrow arrays as sort keys, and `bits` has the loops that turn them into one bit per row.
//! `bitmap_filter`, `column`, `hash_index` and `packing` are the structures that make large key sets quick to probe. `rows`
//! joins and groups batches by key, through `packed_index` where the keys are small integers.

mod arrays;
mod bitmap_filter;
pub(crate) mod bits;
mod column;
mod hash_index;
mod packed_index;
mod packing;
mod ranges;
mod rows;
mod sort_key;

pub(crate) use self::arrays::{
    Integers, KeyArray, KeyValues, Strings, in_arrow_form, wide, with_integers, without_dictionary,
};
pub(crate) use self::bitmap_filter::BitmapFilter;
pub(crate) use self::column::{IndexedColumn, StoredColumn};
pub(crate) use self::hash_index::HashIndex;
pub(crate) use self::packing::Packing;
pub(crate) use self::ranges::Ranges;
pub use self::rows::{KeyRows, RowIndex};
pub(crate) use self::sort_key::{
    INFINITY_KEY, KeyBounds, NAN_KEY, SortKey, float_key, float_of_key, has_byte_keys, interval_key,
};
