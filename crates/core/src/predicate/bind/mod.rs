//! From syntax to tests that either hold for a row or do not.
//!
//! Each condition is bound for the truth values that are wanted of it. The whole is wanted TRUE; under NOT, FALSE is
//! wanted instead; under IS NOT TRUE, both FALSE and NULL. So no negation and no third value is left to evaluate.

mod compare;
mod operand;
mod unify;

use std::cell::Cell;

use self::operand::Operand;
use super::Clock;
use super::bound::BoundPredicate;
use super::constant::Constant;
use super::expr::{Comparison, Expr, Junction, Kind};
use super::fold::Folder;
use super::parse::unsupported;
use super::tokens::abridged;
use crate::{Error, Result, Schema, TableName, Type};

/// For the parts of a bound predicate that can be far larger than their text.
const BUDGET_BYTES: usize = 128 << 20;

pub(super) fn bind(expr: &Expr, table: &TableName, schema: &Schema, clock: Clock) -> Result<BoundPredicate> {
    let binder = Binder { table, schema, folder: Folder::new(clock), doubled: Cell::new(false), spent: Cell::new(0) };
    let bound = binder.condition(expr, Wanted::only(Some(true)))?;
    Ok(bound.using_zone(binder.folder.zone_mattered.get()))
}

/// A set of SQL's truth values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Wanted {
    true_: bool,
    false_: bool,
    null: bool,
}

impl Wanted {
    fn when(wanted: impl Fn(Option<bool>) -> bool) -> Self {
        Self { true_: wanted(Some(true)), false_: wanted(Some(false)), null: wanted(None) }
    }

    fn only(truth: Option<bool>) -> Self {
        Self::when(|other| other == truth)
    }

    fn has(self, truth: Option<bool>) -> bool {
        truth.map_or(self.null, |truth| if truth { self.true_ } else { self.false_ })
    }

    /// What is wanted of `x` when this is wanted of `function(x)`.
    fn through(self, function: impl Fn(Option<bool>) -> Option<bool>) -> Self {
        Self::when(|truth| self.has(function(truth)))
    }

    fn negated(self) -> Self {
        self.through(|truth| truth.map(|truth| !truth))
    }
}

struct Binder<'a> {
    table: &'a TableName,
    schema: &'a Schema,
    folder: Folder,
    /// Whether the terms being bound are bound twice.
    doubled: Cell<bool>,
    spent: Cell<usize>,
}

impl Binder<'_> {
    /// Holds for the rows where the condition has one of the wanted values.
    fn condition(&self, expr: &Expr, wanted: Wanted) -> Result<BoundPredicate> {
        match &expr.kind {
            Kind::Not(inner) => self.condition(inner, wanted.negated()),
            Kind::Junction(junction, terms) => self
                .junction(*junction, wanted, &|wanted| terms.iter().map(|term| self.condition(term, wanted)).collect()),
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

    fn junction(
        &self,
        junction: Junction,
        wanted: Wanted,
        terms: &dyn Fn(Wanted) -> Result<Vec<BoundPredicate>>,
    ) -> Result<BoundPredicate> {
        // In the order FALSE, NULL, TRUE, an AND is the least of its terms and an OR the greatest. So "at least" and
        // "at most" pass straight down to the terms, and the other sets are made of one of each.
        let at_least = |wanted| Ok(BoundPredicate::join(junction, terms(wanted)?));
        let at_most = |wanted| Ok(BoundPredicate::join(junction.opposite(), terms(wanted)?));
        match wanted {
            Wanted { true_, false_, null } if true_ == false_ && true_ == null => {
                terms(wanted).map(|_| BoundPredicate::constant(null))
            }
            Wanted { true_: true, false_: false, .. } => at_least(wanted),
            Wanted { true_: false, false_: true, .. } => at_most(wanted),
            Wanted { null, .. } => {
                // Each nesting would double the work.
                if self.doubled.replace(true) {
                    return Err(unsupported("IS NULL of a condition that holds another such test"));
                }
                let high = Wanted { true_: true, false_: false, null };
                let halves = vec![at_least(high)?, at_most(high.negated())?];
                self.doubled.set(false);
                Ok(BoundPredicate::join(if null { Junction::And } else { Junction::Or }, halves))
            }
        }
    }

    fn spend(&self, count: usize, bytes_each: usize, what: &str) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(count.saturating_mul(bytes_each)));
        if self.spent.get() > BUDGET_BYTES {
            return Err(Error::invalid(format!(
                "the condition's {what} would take over {} MiB; split it",
                BUDGET_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// A column or constant that stands alone as a condition.
    fn boolean(&self, expr: &Expr, wanted: Wanted) -> Result<BoundPredicate> {
        match self.operand(expr)? {
            Operand::Constant(constant) => match *constant {
                Constant::Null => Ok(BoundPredicate::constant(wanted.null)),
                Constant::Boolean(truth) => Ok(BoundPredicate::constant(wanted.has(Some(truth)))),
                _ => {
                    Err(Error::invalid(format!("{} is not a condition; compare a column with it", constant.abridged())))
                }
            },
            Operand::Column(column) if *column.ty() == Type::Boolean => {
                self.with_constant(&column, Comparison::Eq, &Constant::Boolean(true), false, wanted)
            }
            Operand::Column(column) => Err(Error::invalid(format!(
                "{} is {}, not a condition; compare it with a value",
                abridged(&expr.to_string()),
                column.ty()
            ))),
        }
    }
}
