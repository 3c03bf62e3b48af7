//! Binds a condition: walks its ANDs, ORs and NOTs, and hands each test to `compare`.

use super::binder::Binder;
use super::operand::{BoundOperand, unsupported_in};
use super::truth::TruthSet;
use crate::predicate::bound::BoundPredicate;
use crate::predicate::syntax::{Comparison, Constant, Expr, Kind};
use crate::value::excerpt;
use crate::{Error, Result, Type};

impl Binder<'_> {
    /// The test that matches the rows where the condition has one of the wanted values.
    pub(super) fn condition(&self, expr: &Expr, wanted: TruthSet) -> Result<BoundPredicate> {
        match &expr.kind {
            Kind::Not(inner) => self.condition(inner, wanted.negated()),
            Kind::Junction(junction, terms) => {
                let bind_terms = |wanted| terms.iter().map(|term| self.condition(term, wanted)).collect();
                self.junction(*junction, wanted, &bind_terms)
            }
            Kind::Is(inner, None) if !inner.is_condition() => self.is_null(&self.operand(inner)?, wanted),
            Kind::Is(inner, tested) => self.condition(inner, wanted.through(|truth| Some(truth == *tested))),
            Kind::Compare(comparison, sides) => self.comparison(*comparison, sides, false, wanted),
            Kind::NotDistinct(sides) => self.comparison(Comparison::Eq, sides, true, wanted),
            Kind::In(operand, list) => self.in_list(operand, list, wanted),
            Kind::Between(three) => self.between(three, wanted),
            Kind::Like(sides, escape) => self.like(sides, *escape, wanted),
            _ => self.boolean(expr, wanted),
        }
    }

    /// With `null_is_value`, NULL equals NULL and differs from everything else.
    fn comparison(
        &self,
        comparison: Comparison,
        [left, right]: &[Expr; 2],
        null_is_value: bool,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        match (left.is_condition(), right.is_condition()) {
            (true, _) => self.condition_with(left, comparison, right, null_is_value, wanted),
            (_, true) => self.condition_with(right, comparison.mirrored(), left, null_is_value, wanted),
            _ => self.compare(&self.operand(left)?, comparison, &self.operand(right)?, null_is_value, wanted),
        }
    }

    /// Binds a condition that is compared with a truth value, as in `(a < b) = FALSE`.
    fn condition_with(
        &self,
        condition: &Expr,
        comparison: Comparison,
        other: &Expr,
        null_is_value: bool,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        let other = match self.operand(other)?.as_constant() {
            Some(Constant::Null) => None,
            Some(Constant::Boolean(truth)) => Some(*truth),
            _ => return Err(unsupported_in("a condition used as a value", condition)),
        };
        let outcome = |truth: Option<bool>| match truth.zip(other) {
            Some((truth, other)) => Some(comparison.accepts(truth.cmp(&other))),
            None => null_is_value.then_some(truth == other),
        };
        self.condition(condition, wanted.through(outcome))
    }

    /// A column or constant that stands alone as a condition.
    fn boolean(&self, expr: &Expr, wanted: TruthSet) -> Result<BoundPredicate> {
        match self.operand(expr)? {
            BoundOperand::Constant(constant) => match *constant {
                Constant::Null => Ok(BoundPredicate::constant(wanted.null)),
                Constant::Boolean(truth) => Ok(BoundPredicate::constant(wanted.has(Some(truth)))),
                _ => {
                    Err(Error::invalid(format!("{} is not a condition; compare a column with it", constant.excerpt())))
                }
            },
            BoundOperand::Column(column) if *column.ty() == Type::Boolean => {
                self.with_constant(&column, Comparison::Eq, &Constant::Boolean(true), false, wanted)
            }
            BoundOperand::Column(column) => Err(Error::invalid(format!(
                "{} is {}, not a condition; compare it with a value",
                excerpt(&expr.to_string()),
                column.ty()
            ))),
        }
    }
}
