//! Binds a condition: walks its ANDs, ORs and NOTs, and hands each test to `compare`.

use std::borrow::Cow;

use super::binder::Binder;
use super::operand::BoundOperand;
use super::rows::is_row;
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
            Kind::Is(inner, tested) if tested.is_some() || inner.is_condition() => {
                self.condition(inner, wanted.through(|truth| Some(truth == *tested)))
            }
            _ => self.test(expr, wanted).map(|test| self.close(test)),
        }
    }

    fn test(&self, expr: &Expr, wanted: TruthSet) -> Result<BoundPredicate> {
        match &expr.kind {
            Kind::Is(inner, _) => self.operand(inner).and_then(|inner| self.is_null(&inner, wanted)),
            Kind::Compare(comparison, sides) => self.comparison(*comparison, sides, false, wanted),
            Kind::NotDistinct(sides) => self.comparison(Comparison::Eq, sides, true, wanted),
            Kind::In(subject, list) if is_row(subject) => self.compare_rows(subject, Comparison::Eq, list, wanted),
            Kind::In(subject, list) => self.in_list(subject, list, wanted),
            Kind::InQuery(subjects, query) => self.in_query(subjects, query, wanted),
            Kind::Between(three) => self.between(three, wanted),
            Kind::Like(sides, escape) => self.like(sides, *escape, wanted),
            Kind::Call(name, arguments) if name.ends_with("_contains") => self.contains(expr, arguments, wanted),
            _ => self.boolean(expr, wanted),
        }
    }

    /// `x IN [1, 2]` is `list_contains([1, 2], x)`. Without a NULL in the list it is an ordinary IN, which prunes.
    fn contains(&self, call: &Expr, arguments: &[Expr], wanted: TruthSet) -> Result<BoundPredicate> {
        let is_value = |item: &Expr| matches!(&item.kind, Kind::Constant(constant) if *constant != Constant::Null);
        if let (Kind::Call(name, _), [list, subject]) = (&call.kind, arguments)
            && let Kind::Call(inner, items) = &list.kind
            && (&**name, &**inner) == ("list_contains", "list_value")
            && !items.is_empty()
            && items.iter().all(is_value)
        {
            return self.in_list(subject, items, wanted);
        }
        self.boolean(call, wanted)
    }

    /// With `null_is_value`, NULL equals NULL and differs from everything else.
    fn comparison(
        &self,
        comparison: Comparison,
        [left, right]: &[Expr; 2],
        null_is_value: bool,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        match (truth_literal(left), truth_literal(right)) {
            _ if matches!(&right.kind, Kind::Call(name, items) if &**name == "list_value" && items.is_empty()) => {
                let length = self.operand_of(self.call("array_length", vec![self.value(left)?])?)?;
                self.compare(
                    &length,
                    comparison,
                    &BoundOperand::Constant(Cow::Owned(Constant::integer(0))),
                    null_is_value,
                    wanted,
                )
            }
            _ if is_row(left) || is_row(right) => {
                self.compare_rows(left, comparison, std::slice::from_ref(right), wanted)
            }
            (_, Some(truth)) if left.is_condition() => {
                self.condition_with(left, comparison, truth, null_is_value, wanted)
            }
            (Some(truth), _) if right.is_condition() => {
                self.condition_with(right, comparison.mirrored(), truth, null_is_value, wanted)
            }
            _ => self.compare(&self.operand(left)?, comparison, &self.operand(right)?, null_is_value, wanted),
        }
    }

    /// Binds a condition that is compared with TRUE, FALSE or NULL, as in `(a < b) = FALSE`.
    fn condition_with(
        &self,
        condition: &Expr,
        comparison: Comparison,
        other: &Constant,
        null_is_value: bool,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        let other = if let Constant::Boolean(truth) = other { Some(*truth) } else { None };
        let outcome = |truth: Option<bool>| match truth.zip(other) {
            Some((truth, other)) => Some(comparison.accepts(truth.cmp(&other))),
            None => null_is_value.then_some(truth == other),
        };
        self.condition(condition, wanted.through(outcome))
    }

    /// A value that stands alone as a condition.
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

fn truth_literal(expr: &Expr) -> Option<&Constant> {
    if let Kind::Constant(truth @ (Constant::Null | Constant::Boolean(_))) = &expr.kind { Some(truth) } else { None }
}
