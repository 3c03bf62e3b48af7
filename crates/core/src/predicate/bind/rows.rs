//! Comparisons of rows, such as `(a, b) IN ((1, 2), (3, 4))`.
//!
//! DuckDB compares rows as it sorts them: NULL equals NULL and exceeds every value. So the result is never NULL.

use super::binder::Binder;
use super::operand::BoundOperand;
use super::truth::TruthSet;
use crate::predicate::bound::BoundPredicate;
use crate::predicate::syntax::{Comparison, Expr, Junction, Kind};
use crate::{Error, Result};

/// Ordering two rows takes tests in the square of their width.
const MOST_VALUES: usize = 64;

pub(super) fn is_row(expr: &Expr) -> bool {
    matches!(expr.kind, Kind::Row(_))
}

impl<'a> Binder<'a> {
    /// Whether the comparison holds between the subject and any of the others.
    pub(super) fn compare_rows(
        &self,
        subject: &Expr,
        comparison: Comparison,
        others: &[Expr],
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        let subject = self.row(subject, None)?;
        let truth = wanted.true_;
        let mut tests = Vec::with_capacity(others.len());
        for other in others {
            tests.push(self.compare_row(&subject, comparison, &self.row(other, Some(subject.len()))?, truth)?);
        }
        Ok(if wanted.true_ == wanted.false_ {
            BoundPredicate::constant(truth)
        } else {
            join(Junction::Or, tests, truth)
        })
    }

    fn row<'e>(&self, expr: &'e Expr, width: Option<usize>) -> Result<Vec<BoundOperand<'e>>>
    where
        'a: 'e,
    {
        match &expr.kind {
            Kind::Row(items) if items.len() > MOST_VALUES => {
                Err(Error::invalid(format!("a row has at most {MOST_VALUES} values")))
            }
            Kind::Row(items) if width.is_none_or(|width| width == items.len()) => {
                items.iter().map(|item| self.operand(item)).collect()
            }
            _ => Err(Error::invalid("a row such as (a, b) can only be compared with a row of as many values")),
        }
    }

    /// The test that the comparison has this truth value.
    fn compare_row(
        &self,
        left: &[BoundOperand<'_>],
        comparison: Comparison,
        right: &[BoundOperand<'_>],
        truth: bool,
    ) -> Result<BoundPredicate> {
        let wanted = TruthSet::only(Some(truth));
        let equal =
            || left.iter().zip(right).map(|(left, right)| self.compare(left, Comparison::Eq, right, true, wanted));
        match comparison {
            Comparison::Eq => Ok(join(Junction::And, equal().collect::<Result<_>>()?, truth)),
            Comparison::NotEq => self.compare_row(left, Comparison::Eq, right, !truth),
            Comparison::GtEq => self.compare_row(left, Comparison::Lt, right, !truth),
            Comparison::Gt | Comparison::LtEq => self.compare_row(right, comparison.mirrored(), left, truth),
            Comparison::Lt => {
                let mut ways = Vec::new();
                for (index, (left, right)) in left.iter().zip(right).enumerate() {
                    let mut tests = equal().take(index).collect::<Result<Vec<_>>>()?;
                    tests.push(self.sorts_before(left, right, truth)?);
                    ways.push(join(Junction::And, tests, truth));
                }
                Ok(join(Junction::Or, ways, truth))
            }
        }
    }

    fn sorts_before(&self, left: &BoundOperand<'_>, right: &BoundOperand<'_>, truth: bool) -> Result<BoundPredicate> {
        let wanted = TruthSet { true_: truth, false_: !truth, null: !truth };
        let only_right_is_null = vec![self.is_null(left, wanted.negated())?, self.is_null(right, wanted)?];
        let ways = vec![
            self.compare(left, Comparison::Lt, right, false, wanted)?,
            join(Junction::And, only_right_is_null, truth),
        ];
        Ok(join(Junction::Or, ways, truth))
    }
}

/// Joins tests that each say whether a term has this truth value, into the test of whether the whole has.
fn join(junction: Junction, tests: Vec<BoundPredicate>, truth: bool) -> BoundPredicate {
    BoundPredicate::join(if truth { junction } else { junction.opposite() }, tests)
}
