//! Binds subqueries that have been run, by their answers.

use std::sync::Arc;

use foldhash::HashMap;

use super::binder::Binder;
use super::truth::TruthSet;
use crate::predicate::bound::{BoundExpression, BoundPredicate, KeySet, Node, RangeTest};
use crate::predicate::function::{Argument, CastMode, common_type};
use crate::predicate::keys::Ranges;
use crate::predicate::syntax::{Expr, Query};
use crate::{Error, Result, Type, Value};

/// What a subquery gave.
#[derive(Clone, Debug)]
pub(crate) enum Answer {
    Value(Value, Type),
    /// Its rows without a NULL, under computed ids, and whether it had any other.
    Keys {
        keys: Arc<KeySet>,
        has_null: bool,
    },
}

/// The answers to the subqueries of some predicates.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Answers {
    /// By the query's address. Holding the query keeps that from being used again.
    by_query: HashMap<usize, (Arc<Query>, Answer)>,
    pub(crate) uses_zone: bool,
}

impl Answers {
    pub(crate) fn insert(&mut self, query: Arc<Query>, answer: Answer) {
        self.by_query.insert(Arc::as_ptr(&query).addr(), (query, answer));
    }

    pub(crate) fn get(&self, query: &Arc<Query>) -> Option<&Answer> {
        self.by_query.get(&Arc::as_ptr(query).addr()).map(|(_, answer)| answer)
    }
}

fn unanswered() -> Error {
    Error::unsupported(
        "a subquery may stand only in a command's condition; write its value here, or use `lakecull sql`",
    )
}

impl Binder<'_> {
    pub(super) fn scalar(&self, query: &Arc<Query>) -> Result<BoundExpression> {
        match self.answers.get(query) {
            Some(Answer::Value(value, ty)) => Ok(BoundExpression::constant(value.clone(), ty.clone())),
            _ => Err(unanswered()),
        }
    }

    /// IN is TRUE if the row is among the keys. Otherwise it is FALSE, unless either side has a NULL and the subquery
    /// has rows: then it is NULL.
    pub(super) fn in_query(&self, subjects: &[Expr], query: &Arc<Query>, wanted: TruthSet) -> Result<BoundPredicate> {
        let Some(Answer::Keys { keys, has_null }) = self.answers.get(query) else { return Err(unanswered()) };
        let mut inputs = Vec::new();
        for (subject, column) in subjects.iter().zip(keys.columns()) {
            let subject = self.value(subject)?;
            if common_type([&subject.as_argument(), &Argument::of_type(column.ty.clone())])? != column.ty {
                return Err(Error::invalid(
                    "a column before IN changed its type while the subquery ran; run this again",
                ));
            }
            subject.confirm_repeatable()?;
            self.spend(subject.size(), super::value::BYTES_PER_NODE, "parts")?;
            inputs.push((column.field, self.cast(subject, &column.ty, CastMode::Exact)?));
        }
        if keys.is_empty() && !has_null {
            return Ok(BoundPredicate::constant(wanted.false_));
        }
        let null_tests = |is_null: bool| {
            let test = move |(id, input): &(_, BoundExpression)| {
                RangeTest::new(*id, input.ty(), Ranges::uniform(!is_null), is_null)
            };
            inputs.iter().map(move |input| BoundPredicate::of(Node::Ranges(test(input))))
        };
        let is_member = BoundPredicate::keys(Arc::clone(keys));
        let is_absent = BoundPredicate::of(Node::NotKeys(Arc::clone(keys)));
        let is_absent_value = BoundPredicate::all(null_tests(false).chain([is_absent.clone()]));
        let (is_false, is_null) = match has_null {
            true => (BoundPredicate::never(), is_absent),
            false => (is_absent_value, BoundPredicate::any(null_tests(true))),
        };
        let outcomes = [(wanted.true_, is_member), (wanted.false_, is_false), (wanted.null, is_null)];
        let test = BoundPredicate::any(outcomes.into_iter().filter_map(|(is_wanted, test)| is_wanted.then_some(test)));
        Ok(if test.columns().is_empty() { test } else { test.computing(inputs) })
    }
}
