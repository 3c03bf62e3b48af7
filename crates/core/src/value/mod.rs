//! Single values: their order, their text, their Arrow form and the conversions between types.
//!
//! Start at [`Value`]. Each module uses only those in the rows above it:
//!
//! | Modules | What they hold |
//! |---|---|
//! | `calendar`, `cursor` | Dates and units of time; a reader of ASCII text |
//! | `repr`, `numeric` | `Value` and its order; the ranges of the number types |
//! | `message` | Values as error messages show them |
//! | `zone`, `time_math` | Time zones; adding intervals to times, and truncating times |
//! | `text` | DuckDB's text for a value, both ways |
//! | `evolve`, `wide` | What a value reads as after its column's type has changed; 128-bit integers |
//! | `array` | All of that for Arrow arrays |

pub(crate) mod array;
pub(crate) mod calendar;
mod cursor;
mod evolve;
pub(crate) mod message;
pub(crate) mod numeric;
mod repr;
#[cfg(test)]
pub(crate) mod tests;
mod text;
pub(crate) mod time_math;
mod wide;
mod zone;

pub use array::{evolve_array, repeat, to_array, type_of};
pub use message::excerpt;
pub use repr::Value;
pub(crate) use repr::interval_sort_key;
pub use zone::Zone;
