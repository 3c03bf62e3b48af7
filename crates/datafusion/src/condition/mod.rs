//! What lakecull's own predicates can say about a DataFusion condition.
//!
//! DataFusion's rules decide which rows match, for the whole condition. A part is handed to `core` only for the
//! values on which the two are certain to agree, so that it prunes and proves without ever changing the answer.

mod correlated;
mod leaf;
mod monotone;
mod opaque;
mod subquery;

use datafusion::catalog::Session;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use lakecull_core::predicate::{BoundPredicate, Clock, Predicate};
use lakecull_core::{TableState, Zone};

pub(crate) use self::opaque::DataFusionTest;
pub(crate) use self::subquery::{confirm_null_aware, sound, sound_query, subquery_of};

/// The rows for which a condition is TRUE, enclosed from both sides.
pub(crate) struct Translation {
    /// The condition is TRUE for each of these.
    pub(crate) must: BoundPredicate,
    /// It is TRUE for none but these.
    pub(crate) may: BoundPredicate,
    /// `must` and `may` differ on none but these rows.
    unsure: BoundPredicate,
    /// The predicate that is TRUE for the same rows, if there is one.
    pub(crate) equivalent: Option<Predicate>,
}

impl Translation {
    fn exact(bound: BoundPredicate, equivalent: Option<Predicate>) -> Self {
        Self { must: bound.clone(), may: bound, unsure: BoundPredicate::never(), equivalent }
    }

    fn unknown() -> Self {
        let (must, may) = (BoundPredicate::never(), BoundPredicate::always());
        Self { must, may, unsure: BoundPredicate::always(), equivalent: None }
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.unsure.is_never()
    }

    /// The exact predicate, given a test of the whole condition. Statistics rule the test out wherever they can.
    pub(crate) fn completed_by(self, test: BoundPredicate) -> BoundPredicate {
        self.must.or(BoundPredicate::all([self.may, self.unsure, test]))
    }
}

pub(crate) struct Translator<'a> {
    table: &'a TableState,
    /// Needed to see through functions of a column.
    session: Option<&'a dyn Session>,
}

impl<'a> Translator<'a> {
    pub(crate) fn new(table: &'a TableState, session: Option<&'a dyn Session>) -> Self {
        Self { table, session }
    }

    /// The condition has been through DataFusion's type coercion.
    pub(crate) fn translate(&self, condition: &Expr) -> Translation {
        self.part(condition, false, 0)
    }

    fn part(&self, expr: &Expr, negated: bool, depth: u32) -> Translation {
        const MAX_DEPTH: u32 = 64;
        match expr {
            _ if depth > MAX_DEPTH => Translation::unknown(),
            Expr::Not(inner) => self.part(inner, !negated, depth + 1),
            Expr::Alias(alias) => self.part(&alias.expr, negated, depth + 1),
            Expr::IsTrue(inner) if !negated => self.part(inner, false, depth + 1),
            Expr::IsFalse(inner) if !negated => self.part(inner, true, depth + 1),
            Expr::BinaryExpr(BinaryExpr { op: junction @ (Operator::And | Operator::Or), .. }) => {
                let parts: Vec<_> = terms(expr, *junction).map(|term| self.part(term, negated, depth + 1)).collect();
                joined(parts, (*junction == Operator::And) != negated)
            }
            Expr::InList(list) if self.subject(&list.expr).is_none() && is_short_and_exact(&list.list) => {
                let equals =
                    |item: &Expr| self.part(&(*list.expr).clone().eq(item.clone()), negated != list.negated, depth + 1);
                joined(list.list.iter().map(equals).collect(), negated != list.negated)
            }
            _ => self.leaf(expr, negated).unwrap_or_else(Translation::unknown),
        }
    }

    fn exactly(&self, predicate: Predicate) -> Option<Translation> {
        Some(Translation::exact(self.bind(predicate.clone())?, Some(predicate)))
    }

    fn bind(&self, predicate: Predicate) -> Option<BoundPredicate> {
        // Every constant is folded and typed by now, so the clock is never read.
        let clock = Clock { now: chrono::DateTime::UNIX_EPOCH, zone: Zone::UTC };
        predicate.bind(&self.table.name, &self.table.schema, clock).ok()
    }
}

/// Whether an IN list may be treated as a chain of `=`. Each member costs a bisection, and DataFusion's lists compare
/// floats by their bits.
fn is_short_and_exact(members: &[Expr]) -> bool {
    let is_exact =
        |member: &Expr| member.as_literal().is_some_and(|value| !value.is_null() && !value.data_type().is_floating());
    (1..=32).contains(&members.len()) && members.iter().all(is_exact)
}

/// The terms of a chain of one operator, without recursion, since a chain can be very long.
fn terms(expr: &Expr, junction: Operator) -> impl Iterator<Item = &Expr> {
    let mut pending = vec![expr];
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                Expr::BinaryExpr(BinaryExpr { left, op, right }) if *op == junction => {
                    pending.extend([&**right, &**left])
                }
                term => return Some(term),
            }
        }
    })
}

fn joined(parts: Vec<Translation>, conjunction: bool) -> Translation {
    let join = |side: fn(&Translation) -> &BoundPredicate| {
        let sides = parts.iter().map(side).cloned();
        if conjunction { BoundPredicate::all(sides) } else { BoundPredicate::any(sides) }
    };
    if parts.iter().all(Translation::is_exact) {
        let bound = join(|part| &part.must);
        let terms: Option<Vec<Predicate>> = parts.into_iter().map(|part| part.equivalent).collect();
        let join = if conjunction { Predicate::and } else { Predicate::or };
        return Translation::exact(bound, terms.and_then(|terms| terms.into_iter().reduce(join)));
    }
    let unsure = BoundPredicate::any(parts.iter().map(|part| part.unsure.clone()));
    Translation { must: join(|part| &part.must), may: join(|part| &part.may), unsure, equivalent: None }
}
