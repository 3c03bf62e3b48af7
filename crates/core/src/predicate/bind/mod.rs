//! From the syntax tree to the bound tree. Start at [`bind`].
//!
//! Binding removes NOT and SQL's third truth value. Each condition is bound for the set of truth values that are wanted
//! of it: the whole is wanted TRUE; under NOT, FALSE is wanted instead; under IS NOT TRUE, both FALSE and NULL. The
//! result is a test that matches exactly the rows where the condition has a wanted value.
//!
//! | Modules | What they bind |
//! |---|---|
//! | `condition`, `compare` | AND, OR and NOT; each kind of test |
//! | `operand`, `unify` | The sides of a test; the common type of those of IN and BETWEEN |
//! | `names`, `extract` | Column names; `ts::DATE` and `year(ts)` |
//! | `fold`, `cast` | Constant expressions |
//! | `boundary`, `coerce` | A constant against a column's type; two columns against each other |
//! | `binder`, `truth` | The state that they share; sets of truth values |

mod binder;
mod boundary;
mod cast;
mod coerce;
mod compare;
mod condition;
mod extract;
mod fold;
mod names;
mod operand;
mod truth;
mod unify;

use self::binder::Binder;
pub use self::fold::Clock;
pub(super) use self::names::field_of;
use self::truth::TruthSet;
use super::bound::BoundPredicate;
use super::syntax::Expr;
use crate::{Result, Schema, TableName};

pub(super) fn bind(expr: &Expr, table: &TableName, schema: &Schema, clock: Clock) -> Result<BoundPredicate> {
    let binder = Binder::new(table, schema, clock);
    let bound = binder.condition(expr, TruthSet::only(Some(true)))?;
    Ok(bound.using_zone(binder.folder.uses_zone.get()))
}
