//! Values in Arrow arrays.
//!
//! Each [`Type`](crate::Type) has one [Arrow form](crate::Type::to_arrow). `values` converts between that form and
//! single values, `types` finds the type for an Arrow field, and `evolve` brings any other array into the form.

mod evolve;
pub(crate) mod integers;
mod types;
mod values;

pub use evolve::evolve_array;
pub use types::type_of;
pub use values::{repeat, to_array};
