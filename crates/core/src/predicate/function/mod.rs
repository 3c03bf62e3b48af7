//! Operators, functions and casts: which types each takes and gives, and its loop over a batch of rows.
//!
//! Start at `table`, which has one entry for each function. An entry is shown a [`Call`](call::Call), with the types of
//! the arguments, and answers with a [`Signature`](call::Signature). Together they make a [`Kernel`].
//!
//! | Modules | What they hold |
//! |---|---|
//! | `batch` | The arguments of one run, and the rows that failed in it |
//! | `call`, `kernel`, `types` | What an entry is asked and answers; the result; the common type of two values |
//! | `cast`, `cast_text` | Conversions |
//! | `arithmetic`, `numeric`, `text`, `pattern`, `json`, `list`, `time`, `time_arithmetic`, `time_text` | The functions |

mod arithmetic;
mod batch;
mod call;
mod cast;
mod cast_text;
mod json;
mod kernel;
mod list;
mod numeric;
mod pattern;
mod table;
mod text;
mod time;
mod time_arithmetic;
mod time_text;
mod types;

pub(crate) use self::batch::{Failures, Vector, first_failure, without_failed};
pub(crate) use self::call::{Argument, Callee, Order, Request, Spelling};
pub(crate) use self::cast::{CastMode, to_float};
pub(crate) use self::kernel::Kernel;
#[cfg(test)]
pub(crate) use self::table::FUNCTIONS;
pub(crate) use self::table::{Form, Function, Shows};
pub(crate) use self::types::{HUGEINT, common_type};
