//! A condition as it was written. Start at [`Expr`].
//!
//! `constant` and `number` hold literals, `names` lists the reserved words, and `display` prints a
//! tree as SQL.

mod constant;
mod display;
mod expr;
mod names;
mod number;

pub(crate) use self::constant::Constant;
pub(crate) use self::expr::{Comparison, Expr, Junction, Kind, MAX_DEPTH, Mask, Query, too_deep};
pub(crate) use self::names::is_reserved;
pub(crate) use self::number::Number;
