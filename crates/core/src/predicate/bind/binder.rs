//! The state of one binding, and the rule for ANDs and ORs that several kinds of test share.

use std::cell::{Cell, RefCell};

use super::answers::Answers;
use super::literal::{Clock, LiteralReader};
use super::names::Scope;
use super::truth::TruthSet;
use crate::predicate::bound::{BoundExpression, BoundPredicate};
use crate::predicate::error::unsupported;
use crate::predicate::syntax::Junction;
use crate::{Error, Result, Schema, TableName};

/// The memory allowed for those parts of a bound predicate that can be far larger than their text.
const BUDGET_BYTES: usize = 128 << 20;

/// What gives the names, times and subqueries of an expression their meaning.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    /// The name that may qualify a column.
    pub(crate) table: &'a TableName,
    pub(crate) schema: &'a Schema,
    pub(crate) clock: Clock,
    pub(crate) answers: &'a Answers,
}

impl Context<'_> {
    /// Whether a dotted name means a column or one of its fields.
    pub(crate) fn knows(&self, parts: &[String]) -> bool {
        Scope::new(self.table, self.schema).resolve(parts).is_ok()
    }
}

pub(super) struct Binder<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) literals: LiteralReader,
    pub(super) answers: &'a Answers,
    /// The expression behind each computed column that a test has been given, by its index.
    pub(super) computed: RefCell<Vec<BoundExpression>>,
    /// Whether this is within a branch, which no row may take.
    pub(super) is_conditional: Cell<bool>,
    /// Whether an enclosing junction binds its terms twice.
    binding_twice: Cell<bool>,
    spent_bytes: Cell<usize>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(Context { table, schema, clock, answers }: Context<'a>) -> Self {
        Self {
            scope: Scope::new(table, schema),
            literals: LiteralReader::new(clock),
            answers,
            computed: RefCell::default(),
            is_conditional: Cell::new(false),
            binding_twice: Cell::new(false),
            spent_bytes: Cell::new(0),
        }
    }

    /// Binds an AND or OR. `terms` binds each of its terms for the truth values that it is given.
    ///
    /// In the order FALSE < NULL < TRUE, an AND is the least of its terms and an OR the greatest. So an AND is "at
    /// least NULL" if all its terms are, and "at most NULL" if any is; for an OR it is the other way round.
    pub(super) fn junction(
        &self,
        junction: Junction,
        wanted: TruthSet,
        terms: &dyn Fn(TruthSet) -> Result<Vec<BoundPredicate>>,
    ) -> Result<BoundPredicate> {
        let at_least = |wanted| Ok(BoundPredicate::join(junction, terms(wanted)?));
        let at_most = |wanted| Ok(BoundPredicate::join(junction.opposite(), terms(wanted)?));
        match (wanted.true_, wanted.false_, wanted.null) {
            (true, false, _) => at_least(wanted),
            (false, true, _) => at_most(wanted),
            (true, true, true) | (false, false, false) => {
                // The answer is known, but a mistake in a term must still be reported.
                terms(wanted)?;
                Ok(BoundPredicate::constant(wanted.null))
            }
            // NULL alone is "at least NULL and at most NULL". Not NULL is "at least TRUE or at most FALSE".
            (_, _, null) => {
                // The terms are bound twice, so nesting this would double the work at each level.
                if self.binding_twice.replace(true) {
                    return Err(unsupported("IS NULL of a condition that holds another such test"));
                }
                let high = TruthSet { true_: true, false_: false, null };
                let halves = vec![at_least(high)?, at_most(high.negated())?];
                self.binding_twice.set(false);
                Ok(BoundPredicate::join(if null { Junction::And } else { Junction::Or }, halves))
            }
        }
    }

    /// Counts memory that is about to be used, and fails once the budget is exceeded.
    pub(super) fn spend(&self, count: usize, bytes_each: usize, what: &str) -> Result<()> {
        self.spent_bytes.set(self.spent_bytes.get().saturating_add(count.saturating_mul(bytes_each)));
        if self.spent_bytes.get() > BUDGET_BYTES {
            return Err(Error::invalid(format!(
                "the expression's {what} would take over {} MiB; split it",
                BUDGET_BYTES >> 20
            )));
        }
        Ok(())
    }
}
