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
//! | `value`, `literal` | Calls, casts and CASE; the types of literals |
//! | `rows`, `answers` | `(a, b) = (1, 2)`; subqueries, from their answers |
//! | `boundary`, `coerce` | A constant against a column's type; two columns against each other |
//! | `binder`, `truth` | The state that they share; sets of truth values |

mod answers;
mod binder;
mod boundary;
mod coerce;
mod compare;
mod condition;
mod extract;
mod literal;
mod names;
mod operand;
mod rows;
mod truth;
mod unify;
mod value;

pub(super) use self::answers::Answer;
pub use self::answers::Answers;
use self::binder::Binder;
pub(super) use self::binder::Context;
pub use self::literal::Clock;
pub(super) use self::names::field_of;
use self::truth::TruthSet;
use super::bound::{BoundExpression, BoundPredicate};
use super::function::CastMode;
use super::syntax::Expr;
use crate::{Result, Type};

pub(super) fn bind(expr: &Expr, context: Context<'_>) -> Result<BoundPredicate> {
    let binder = Binder::new(context);
    let bound = binder.condition(expr, TruthSet::only(Some(true)))?;
    Ok(bound.using_zone(binder.literals.uses_zone.get() || context.answers.uses_zone))
}

/// Binds a value, and casts it if a type is given.
pub(super) fn bind_value(
    expr: &Expr,
    context: Context<'_>,
    cast: Option<(&Type, CastMode)>,
) -> Result<BoundExpression> {
    let binder = Binder::new(context);
    let value = match cast {
        Some((ty, mode)) => binder.value_as(expr, ty, mode)?,
        None => binder.value(expr)?,
    };
    Ok(value.using_zone(binder.literals.uses_zone.get()))
}
