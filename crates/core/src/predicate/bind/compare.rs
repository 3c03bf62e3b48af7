//! Binds each kind of test.

use std::borrow::Cow;

use super::operand::{Operand, Subject, computed};
use super::{Binder, Wanted};
use crate::predicate::bound::{BoundPredicate, Node};
use crate::predicate::constant::Constant;
use crate::predicate::expr::{Comparison, Expr, Junction};
use crate::predicate::key::Key;
use crate::predicate::like::{Like, Pattern};
use crate::predicate::pair::{Accepted, Pair};
use crate::predicate::parse::unsupported;
use crate::predicate::place::Place;
use crate::predicate::ranges::Ranges;
use crate::{Error, Result, Type};

/// Each may need a substring searcher of its own.
const BYTES_PER_WILDCARD: usize = 512;

impl Binder<'_> {
    /// With `null_is_value`, NULL equals NULL and differs from everything else.
    pub(super) fn comparison(
        &self,
        comparison: Comparison,
        [left, right]: &[Expr; 2],
        null_is_value: bool,
        wanted: Wanted,
    ) -> Result<BoundPredicate> {
        match (left.is_condition(), right.is_condition()) {
            (true, _) => self.condition_with(left, comparison, right, null_is_value, wanted),
            (_, true) => self.condition_with(right, comparison.mirrored(), left, null_is_value, wanted),
            _ => self.compare(&self.operand(left)?, comparison, &self.operand(right)?, null_is_value, wanted),
        }
    }

    /// `(a < b) = FALSE` and the like.
    fn condition_with(
        &self,
        condition: &Expr,
        comparison: Comparison,
        other: &Expr,
        null_is_value: bool,
        wanted: Wanted,
    ) -> Result<BoundPredicate> {
        let other = match self.operand(other)? {
            Operand::Constant(constant) if *constant == Constant::Null => None,
            Operand::Constant(constant) if matches!(*constant, Constant::Boolean(_)) => {
                Some(*constant == Constant::Boolean(true))
            }
            _ => return Err(computed("a condition used as a value", condition)),
        };
        let outcome = |truth: Option<bool>| match truth.zip(other) {
            Some((truth, other)) => Some(comparison.accepts(truth.cmp(&other))),
            None => null_is_value.then_some(truth == other),
        };
        self.condition(condition, wanted.through(outcome))
    }

    fn compare(
        &self,
        left: &Operand<'_>,
        comparison: Comparison,
        right: &Operand<'_>,
        null_is_value: bool,
        wanted: Wanted,
    ) -> Result<BoundPredicate> {
        match (left, right) {
            (Operand::Column(column), Operand::Constant(constant)) => {
                self.with_constant(column, comparison, constant, null_is_value, wanted)
            }
            (Operand::Constant(constant), Operand::Column(column)) => {
                self.with_constant(column, comparison.mirrored(), constant, null_is_value, wanted)
            }
            (Operand::Column(left), Operand::Column(right)) if left.derived.or(right.derived).is_some() => {
                Err(unsupported("comparing the date or year of a column with another column"))
            }
            (Operand::Column(left), Operand::Column(right)) => {
                let accepted = Accepted {
                    orders: Accepted::ORDERS.map(|order| wanted.has(Some(comparison.accepts(order)))),
                    one_null: wanted.has(null_is_value.then_some(false)),
                    both_null: wanted.has(null_is_value.then_some(true)),
                };
                Ok(BoundPredicate::of(Node::Pair(Pair::new(left.field, right.field, accepted, &self.folder)?)))
            }
            (Operand::Constant(left), Operand::Constant(right)) => {
                let truth = if **left == Constant::Null || **right == Constant::Null {
                    null_is_value.then_some(left == right)
                } else {
                    Some(self.compare_constants(left, comparison, right)?)
                };
                Ok(BoundPredicate::constant(wanted.has(truth)))
            }
        }
    }

    pub(super) fn with_constant(
        &self,
        column: &Subject<'_>,
        comparison: Comparison,
        constant: &Constant,
        null_is_value: bool,
        wanted: Wanted,
    ) -> Result<BoundPredicate> {
        if *constant == Constant::Null {
            let (outside, on_null) = (null_is_value.then_some(false), null_is_value.then_some(true));
            return column.test(Ranges::uniform(false), outside, on_null, wanted);
        }
        let place = self.folder.place(constant, column.ty()).map_err(|error| column.explain(error))?;
        column.test(place.keys(comparison), Some(false), null_is_value.then_some(false), wanted)
    }

    /// The side whose type the other would take stands in for a column.
    fn compare_constants(&self, left: &Constant, comparison: Comparison, right: &Constant) -> Result<bool> {
        let rank = |constant: &Constant| match constant {
            Constant::Text(_) => 0,
            Constant::Number(_) => 1,
            _ => 2,
        };
        if rank(left) < rank(right) {
            return self.compare_constants(right, comparison.mirrored(), left);
        }
        let (ty, value) = left.to_value()?;
        Ok(self.folder.place(right, &ty)?.keys(comparison).contains(&Key::of(&value)))
    }

    pub(super) fn is_null(&self, operand: &Operand<'_>, wanted: Wanted) -> Result<BoundPredicate> {
        self.compare(operand, Comparison::Eq, &Operand::Constant(Cow::Owned(Constant::Null)), true, wanted)
    }

    pub(super) fn between(&self, [subject, low, high]: &[Expr; 3], wanted: Wanted) -> Result<BoundPredicate> {
        let (mut subject, mut bounds) = (self.operand(subject)?, [self.operand(low)?, self.operand(high)?]);
        self.unify(&mut subject, &mut bounds)?;
        self.junction(Junction::And, wanted, &|wanted| {
            let tests = [Comparison::GtEq, Comparison::LtEq].into_iter().zip(&bounds);
            tests.map(|(comparison, bound)| self.compare(&subject, comparison, bound, false, wanted)).collect()
        })
    }

    pub(super) fn in_list(&self, subject: &Expr, list: &[Expr], wanted: Wanted) -> Result<BoundPredicate> {
        let mut subject = self.operand(subject)?;
        let mut items = list.iter().map(|item| self.operand(item)).collect::<Result<Vec<_>>>()?;
        self.unify(&mut subject, &mut items)?;
        if let Operand::Constant(constant) = &subject {
            self.spend(items.len(), constant.to_string().len(), "copies of the value before IN")?;
        }
        match &subject {
            Operand::Column(column)
                if !items.is_empty() && items.iter().all(|item| matches!(item, Operand::Constant(_))) =>
            {
                self.in_constants(column, items, wanted)
            }
            _ => self.junction(Junction::Or, wanted, &|wanted| {
                items.iter().map(|item| self.compare(&subject, Comparison::Eq, item, false, wanted)).collect()
            }),
        }
    }

    fn in_constants(&self, column: &Subject<'_>, items: Vec<Operand<'_>>, wanted: Wanted) -> Result<BoundPredicate> {
        let (mut points, mut sets, mut outside) = (Vec::with_capacity(items.len()), Vec::new(), Some(false));
        for item in items {
            let Operand::Constant(constant) = item else { continue };
            if *constant == Constant::Null {
                outside = None;
                continue;
            }
            match self.folder.place(&constant, column.ty()).map_err(|error| column.explain(error))? {
                Place::At(key) => points.push(key),
                Place::Before(_) => {}
                split @ Place::Split { .. } => sets.push(split.keys(Comparison::Eq)),
            }
        }
        sets.push(Ranges::points(points));
        column.test(Ranges::join(Junction::Or, sets), outside, None, wanted)
    }

    pub(super) fn like(
        &self,
        [subject, pattern]: &[Expr; 2],
        escape: Option<char>,
        wanted: Wanted,
    ) -> Result<BoundPredicate> {
        let operand = self.operand(subject)?;
        let Operand::Constant(text) = self.operand(pattern)? else {
            return Err(computed("a LIKE pattern from a column", pattern));
        };
        let text = text_of(&text)?;
        self.spend(text.map_or(0, |text| text.matches(['%', '_']).count()), BYTES_PER_WILDCARD, "LIKE patterns")?;
        let pattern = text.map(|text| Pattern::new(text, escape)).transpose()?;
        match (operand, pattern) {
            (Operand::Column(column), _) if !matches!(column.ty(), Type::Varchar | Type::Json) => {
                Err(column.explain(Error::invalid(format!("LIKE needs text, not {}", column.ty()))))
            }
            (_, None) => Ok(BoundPredicate::constant(wanted.null)),
            (Operand::Constant(text), Some(pattern)) => {
                Ok(BoundPredicate::constant(wanted.has(text_of(&text)?.map(|text| pattern.matches(text.as_bytes())))))
            }
            (Operand::Column(column), Some(pattern)) => Ok(match pattern.as_ranges() {
                Some(set) => column.test(set, Some(false), None, wanted)?,
                None if wanted.true_ == wanted.false_ => column.test(Ranges::uniform(true), None, None, wanted)?,
                None => BoundPredicate::of(Node::Like(Like::new(column.field.id, pattern, wanted.false_, wanted.null))),
            }),
        }
    }
}

fn text_of(constant: &Constant) -> Result<Option<&str>> {
    match constant {
        Constant::Null => Ok(None),
        Constant::Text(text) | Constant::Varchar(text) => Ok(Some(text)),
        other => Err(Error::invalid(format!("LIKE needs text, not {}", other.abridged()))),
    }
}
