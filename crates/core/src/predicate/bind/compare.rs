//! Binds each kind of test: comparisons, IS NULL, BETWEEN, IN and LIKE.

use std::borrow::Cow;

use super::binder::Binder;
use super::boundary::Boundary;
use super::coerce::column_comparison;
use super::literal;
use super::operand::{BoundOperand, ColumnOperand};
use super::truth::TruthSet;
use crate::predicate::bound::{AcceptedOrders, BoundPredicate, Node, computed_index};
use crate::predicate::keys::{Ranges, SortKey};
use crate::predicate::like::{LikeTest, Pattern};
use crate::predicate::syntax::{Comparison, Constant, Expr, Junction};
use crate::{Error, Result, Type, Value};

/// The memory that a wildcard in a LIKE pattern may take, since each can need a substring searcher of its own.
const BYTES_PER_WILDCARD: usize = 512;

impl Binder<'_> {
    /// With `null_is_value`, as in IS NOT DISTINCT FROM, NULL equals NULL and differs from everything else.
    pub(super) fn compare(
        &self,
        left: &BoundOperand<'_>,
        comparison: Comparison,
        right: &BoundOperand<'_>,
        null_is_value: bool,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        match (left, right) {
            (BoundOperand::Column(column), BoundOperand::Constant(constant)) => {
                self.with_constant(column, comparison, constant, null_is_value, wanted)
            }
            (BoundOperand::Constant(constant), BoundOperand::Column(column)) => {
                self.with_constant(column, comparison.mirrored(), constant, null_is_value, wanted)
            }
            (BoundOperand::Column(left), BoundOperand::Column(right)) => {
                let accepted = AcceptedOrders {
                    orders: AcceptedOrders::ORDERS.map(|order| wanted.has(Some(comparison.accepts(order)))),
                    one_null: wanted.has(null_is_value.then_some(false)),
                    both_null: wanted.has(null_is_value.then_some(true)),
                };
                Ok(BoundPredicate::of(Node::Comparison(column_comparison(
                    &*self.whole(left)?,
                    &*self.whole(right)?,
                    accepted,
                    &self.literals,
                )?)))
            }
            (BoundOperand::Constant(left), BoundOperand::Constant(right)) => {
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
        column: &ColumnOperand<'_>,
        comparison: Comparison,
        constant: &Constant,
        null_is_value: bool,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        if *constant == Constant::Null {
            let (outside, on_null) = (null_is_value.then_some(false), null_is_value.then_some(true));
            return column.test(Ranges::uniform(false), outside, on_null, wanted);
        }
        let boundary = self.boundary(column, constant)?;
        column.test(boundary.matching(comparison), Some(false), null_is_value.then_some(false), wanted)
    }

    fn boundary(&self, column: &ColumnOperand<'_>, constant: &Constant) -> Result<Boundary> {
        // `doc->'kind'` is `"bot"` with its quotes, so `<> 'bot'` would quietly match every row.
        if *column.ty() == Type::Json
            && computed_index(column.field.id).is_some()
            && matches!(constant, Constant::Text(_))
        {
            let is_json = self.call("json_valid", vec![literal::typed(constant)?])?;
            if is_json.as_constant() == Some(&Value::Integer(0)) {
                let message = format!("{} is not JSON; to compare text, write ->> instead of ->", constant.excerpt());
                return Err(column.in_context(Error::invalid(message)));
            }
        }
        self.literals.locate(constant, column.ty()).map_err(|error| column.in_context(error))
    }

    /// Compares two constants by treating the one with the more definite type as a column of one value.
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
        Ok(self.literals.locate(right, &ty)?.matching(comparison).contains(&SortKey::of(&value)))
    }

    pub(super) fn is_null(&self, operand: &BoundOperand<'_>, wanted: TruthSet) -> Result<BoundPredicate> {
        self.compare(operand, Comparison::Eq, &BoundOperand::Constant(Cow::Owned(Constant::Null)), true, wanted)
    }

    pub(super) fn between(&self, [subject, low, high]: &[Expr; 3], wanted: TruthSet) -> Result<BoundPredicate> {
        let (mut subject, mut bounds) = (self.operand(subject)?, [self.operand(low)?, self.operand(high)?]);
        self.unify(&mut subject, &mut bounds)?;
        self.junction(Junction::And, wanted, &|wanted| {
            let tests = [Comparison::GtEq, Comparison::LtEq].into_iter().zip(&bounds);
            tests.map(|(comparison, bound)| self.compare(&subject, comparison, bound, false, wanted)).collect()
        })
    }

    pub(super) fn in_list(&self, subject: &Expr, list: &[Expr], wanted: TruthSet) -> Result<BoundPredicate> {
        let (subject, mut items) = (self.operand(subject)?, Vec::with_capacity(list.len()));
        for item in list {
            items.push(self.operand(item)?);
        }
        self.among(subject, items, wanted)
    }

    fn among<'e>(
        &self,
        mut subject: BoundOperand<'e>,
        mut items: Vec<BoundOperand<'e>>,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        self.unify(&mut subject, &mut items)?;
        if let BoundOperand::Constant(constant) = &subject {
            self.spend(items.len(), constant.to_string().len(), "copies of the value before IN")?;
        }
        let all_constant = items.iter().all(|item| item.as_constant().is_some());
        match &subject {
            BoundOperand::Column(column) if all_constant && !items.is_empty() => {
                self.in_constants(column, items, wanted)
            }
            _ => self.junction(Junction::Or, wanted, &|wanted| {
                items.iter().map(|item| self.compare(&subject, Comparison::Eq, item, false, wanted)).collect()
            }),
        }
    }

    /// Binds `column IN (constants)` as one set, which is quicker than joining a test for each.
    fn in_constants(
        &self,
        column: &ColumnOperand<'_>,
        items: Vec<BoundOperand<'_>>,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        let (mut points, mut sets) = (Vec::with_capacity(items.len()), Vec::new());
        // The result for a value that is not in the list. A NULL in the list makes it NULL.
        let mut outside = Some(false);
        for item in items {
            let BoundOperand::Constant(constant) = item else { continue };
            if *constant == Constant::Null {
                outside = None;
                continue;
            }
            match self.boundary(column, &constant)? {
                Boundary::At(key) => points.push(key),
                Boundary::Before(_) => {}
                split @ Boundary::Split { .. } => sets.push(split.matching(Comparison::Eq)),
            }
        }
        sets.push(Ranges::points(points));
        column.test(Ranges::join(Junction::Or, sets), outside, None, wanted)
    }

    pub(super) fn like(
        &self,
        [subject, pattern]: &[Expr; 2],
        escape: Option<char>,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        let operand = self.operand(subject)?;
        let text = match self.operand(pattern)? {
            BoundOperand::Constant(text) => text,
            BoundOperand::Column(patterns) => return self.like_by_row(&operand, &patterns, escape, wanted),
        };
        let text = text_of(&text)?;
        self.spend(text.map_or(0, |text| text.matches(['%', '_']).count()), BYTES_PER_WILDCARD, "LIKE patterns")?;
        let pattern = text.map(|text| Pattern::new(text, escape)).transpose()?;
        match (operand, pattern) {
            (BoundOperand::Column(column), _) if !matches!(column.ty(), Type::Varchar | Type::Json) => {
                Err(column.in_context(Error::invalid(format!("LIKE needs text, not {}", column.ty()))))
            }
            (_, None) => Ok(BoundPredicate::constant(wanted.null)),
            (BoundOperand::Constant(text), Some(pattern)) => {
                Ok(BoundPredicate::constant(wanted.has(text_of(&text)?.map(|text| pattern.matches(text.as_bytes())))))
            }
            (BoundOperand::Column(column), Some(pattern)) => Ok(match pattern.as_ranges() {
                Some(set) => column.test(set, Some(false), None, wanted)?,
                // TRUE and FALSE are wanted alike, so all that matters is whether the value is NULL.
                None if wanted.true_ == wanted.false_ => column.test(Ranges::uniform(true), None, None, wanted)?,
                None => {
                    BoundPredicate::of(Node::Like(LikeTest::new(column.field.id, pattern, wanted.false_, wanted.null)))
                }
            }),
        }
    }

    fn like_by_row(
        &self,
        subject: &BoundOperand<'_>,
        patterns: &ColumnOperand<'_>,
        escape: Option<char>,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        let subject = match subject {
            BoundOperand::Constant(constant) => literal::typed(constant)?,
            BoundOperand::Column(column) => self.value_of(column)?,
        };
        let escape = literal::typed(&Constant::Text(String::from_iter(escape).into()))?;
        let matches = self.operand_of(self.call("like_escape", vec![subject, self.value_of(patterns)?, escape])?)?;
        self.compare(
            &matches,
            Comparison::Eq,
            &BoundOperand::Constant(Cow::Owned(Constant::Boolean(true))),
            false,
            wanted,
        )
    }
}

fn text_of(constant: &Constant) -> Result<Option<&str>> {
    match constant {
        Constant::Null => Ok(None),
        Constant::Text(text) | Constant::Varchar(text) => Ok(Some(text)),
        other => Err(Error::invalid(format!("LIKE needs text, not {}", other.excerpt()))),
    }
}
