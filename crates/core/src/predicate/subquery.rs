//! Subqueries, for the caller that runs them. This crate reads no table, so it only says what to read.
//!
//! ```text
//! for subquery in predicate.subqueries() {
//!     let mut run = subquery.start(…);                // with the answers so far
//!     for batch in rows of run.selection() { run.push(batch) }
//!     run.finish(&mut answers);
//! }
//! predicate.with_answers(answers).bind(…)
//! ```

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::compute::filter;
use foldhash::HashMap;

use super::bind::{self, Answer, Answers, Clock, Context};
use super::bound::{BoundExpression, BoundPredicate, Columns, KeyColumn, KeySetBuilder, computed_id};
use super::error::{needs_engine, unsupported};
use super::function::{Argument, CastMode, common_type};
use super::keys::{KeyArray, SortKey};
use super::syntax::{Expr, Kind, Query};
use super::unbound::Predicate;
use crate::partition::Transform;
use crate::value::to_array;
use crate::{FieldId, Result, Schema, TableName, Value};

/// One subquery of a [`Predicate`].
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Subquery {
    query: Arc<Query>,
    /// What stands before IN.
    subjects: Vec<Expr>,
    /// The subquery that it lies in, if any.
    parent: Option<Arc<Query>>,
}

/// A table, as the names in a condition see it.
#[doc(hidden)]
pub type NamedSchema<'a> = (&'a TableName, &'a Schema);

impl Predicate {
    /// Its subqueries, each after those that it depends on. All must be answered before it can be bound.
    #[doc(hidden)]
    pub fn subqueries(&self) -> Vec<Subquery> {
        let mut found = Vec::new();
        collect(&self.expr, None, &mut found);
        found
    }

    /// Whether it may become TRUE for more rows when a table that it reads loses some.
    #[doc(hidden)]
    pub fn may_widen_as_rows_go(&self) -> bool {
        may_widen(&self.expr)
    }

    /// The same condition, which can be bound if these answer all its subqueries.
    #[doc(hidden)]
    pub fn with_answers(mut self, answers: Arc<Answers>) -> Self {
        self.answers = answers;
        self
    }
}

impl Answers {
    /// Whether this subquery has been answered.
    pub fn has(&self, subquery: &Subquery) -> bool {
        self.get(&subquery.query).is_some()
    }
}

fn collect(expr: &Expr, parent: Option<&Arc<Query>>, found: &mut Vec<Subquery>) {
    expr.kind.children().for_each(|child| collect(child, parent, found));
    if let Kind::Scalar(query) | Kind::InQuery(_, query) = &expr.kind {
        query.expressions().for_each(|inner| collect(inner, Some(query), found));
        let subjects = expr.kind.children().cloned().collect();
        found.push(Subquery { query: Arc::clone(query), subjects, parent: parent.cloned() });
    }
}

/// Only a plain IN, below nothing but AND and OR, is sure not to.
fn may_widen(expr: &Expr) -> bool {
    let has_query = |expr: &Expr| expr.contains(&|kind| matches!(kind, Kind::Scalar(_) | Kind::InQuery(..)));
    match &expr.kind {
        Kind::Junction(_, terms) => terms.iter().any(may_widen),
        Kind::InQuery(subjects, query) if query.extreme.is_none() => {
            subjects.iter().chain(&query.outputs).any(has_query) || query.filter.as_ref().is_some_and(may_widen)
        }
        _ => has_query(expr),
    }
}

fn table_of(query: &Query) -> TableName {
    let (name, namespace) = query.table.split_last().map_or(("", &[][..]), |(name, rest)| (name.as_str(), rest));
    TableName::new(namespace, name)
}

/// The name that qualifies a query's columns.
fn qualifier(query: &Query, table: &TableName) -> TableName {
    query.alias.as_ref().map_or_else(|| table.clone(), |alias| TableName::new(Vec::<String>::new(), alias))
}

impl Subquery {
    /// The table that it reads.
    pub fn table(&self) -> TableName {
        table_of(&self.query)
    }

    /// The table of the subquery that it lies in. None if it lies directly in the predicate.
    pub fn outer_table(&self) -> Option<TableName> {
        self.parent.as_deref().map(table_of)
    }

    /// Binds it. Those that it depends on must be among the answers.
    pub fn start(
        &self,
        answers: &Answers,
        outer: NamedSchema<'_>,
        own: NamedSchema<'_>,
        clock: Clock,
    ) -> Result<SubqueryRun> {
        let outer_name = self.parent.as_ref().map_or_else(|| outer.0.clone(), |parent| qualifier(parent, outer.0));
        let outer = Context { table: &outer_name, schema: outer.1, clock, answers };
        let own = Context { table: &qualifier(&self.query, own.0), schema: own.1, ..outer };
        let is_correlated = |kind: &Kind| matches!(kind, Kind::Name(parts) if !own.knows(parts) && outer.knows(parts));
        if self.query.expressions().any(|expr| expr.contains(&is_correlated)) {
            return Err(needs_engine("a subquery that uses a column of the outer table"));
        }
        let mut outputs = Vec::new();
        for (index, output) in self.query.outputs.iter().enumerate() {
            let mut ty = bind::bind_value(output, own, None)?.ty().clone();
            if let Some(subject) = self.subjects.get(index) {
                ty = common_type([&bind::bind_value(subject, outer, None)?.as_argument(), &Argument::of_type(ty)])?;
            }
            if ty.is_nested() {
                return Err(unsupported(&format!("a subquery that gives values of type {ty}")));
            }
            let output = bind::bind_value(output, own, Some((&ty, CastMode::Exact)))?;
            output.confirm_repeatable()?;
            outputs.push(output);
        }
        let mut groups = Vec::new();
        for group in &self.query.groups {
            let group = bind::bind_value(group, own, None)?;
            if group.ty().is_nested() {
                return Err(unsupported(&format!("GROUP BY values of type {}", group.ty())));
            }
            group.confirm_repeatable()?;
            groups.push(group);
        }
        let filter =
            self.query.filter.as_ref().map_or(Ok(BoundPredicate::always()), |filter| bind::bind(filter, own))?;
        let column = |(index, output): (usize, &BoundExpression)| KeyColumn {
            field: computed_id(index),
            ty: output.ty().clone(),
            transform: Transform::Identity,
        };
        let keys = KeySetBuilder::new(outputs.iter().enumerate().map(column).collect(), clock.zone)?;
        Ok(SubqueryRun {
            query: Arc::clone(&self.query),
            filter,
            outputs,
            keys,
            has_null: false,
            groups,
            extremes: HashMap::default(),
        })
    }
}

/// A subquery that is being shown its rows.
#[doc(hidden)]
#[derive(Debug)]
pub struct SubqueryRun {
    query: Arc<Query>,
    filter: BoundPredicate,
    outputs: Vec<BoundExpression>,
    keys: KeySetBuilder,
    has_null: bool,
    groups: Vec<BoundExpression>,
    /// The least or greatest output so far in each group. Without GROUP BY there is one, whose key is empty.
    extremes: HashMap<Vec<SortKey<'static>>, Value>,
}

impl SubqueryRun {
    /// The rows to show it.
    pub fn filter(&self) -> &BoundPredicate {
        &self.filter
    }

    /// The fields that it must be shown.
    pub fn fields(&self) -> Vec<FieldId> {
        let mut fields: Vec<FieldId> = self.values().flat_map(BoundExpression::columns).copied().collect();
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    /// Takes in some live rows that pass the filter.
    pub fn push(&mut self, rows: &Columns) -> Result<()> {
        let arrays = self.values().map(|value| value.evaluate(rows)).collect::<Result<Vec<_>>>()?;
        match self.query.extreme {
            Some(better) => self.add_extremes(&arrays, better),
            None => self.add_keys(arrays),
        }
    }

    /// The outputs, then what it groups by.
    fn values(&self) -> impl Iterator<Item = &BoundExpression> {
        self.outputs.iter().chain(&self.groups)
    }

    fn add_extremes(&mut self, arrays: &[ArrayRef], better: Ordering) -> Result<()> {
        let keys = arrays
            .iter()
            .zip(self.values())
            .map(|(array, value)| KeyArray::of(array, value.ty()))
            .collect::<Result<Vec<_>>>()?;
        let [outputs, groups @ ..] = &keys[..] else { return Ok(()) };
        let beats = |key: &SortKey<'_>, best: &SortKey<'_>| {
            *key != SortKey::Null && (*best == SortKey::Null || key.cmp(best) == better)
        };
        let mut rows = 0..arrays[0].len();
        // Without groups only the batch's best row matters, which spares a lookup for each of the others.
        if groups.is_empty() {
            let best = rows.reduce(|best, row| if beats(&outputs.get(row), &outputs.get(best)) { row } else { best });
            rows = best.map_or(0..0, |best| best..best + 1);
        }
        for row in rows {
            let group = groups.iter().map(|group| group.get(row).into_owned()).collect();
            let best = self.extremes.entry(group).or_insert(Value::Null);
            if beats(&outputs.get(row), &SortKey::of(best)) {
                *best = Value::from_array(&arrays[0], row)?;
            }
        }
        Ok(())
    }

    fn add_keys(&mut self, mut arrays: Vec<ArrayRef>) -> Result<()> {
        let nulls = arrays.iter().fold(None, |nulls, array| NullBuffer::union(nulls.as_ref(), array.nulls()));
        if let Some(valid) = nulls.filter(|nulls| nulls.null_count() > 0) {
            self.has_null = true;
            let valid = BooleanArray::new(valid.into_inner(), None);
            arrays = arrays.iter().map(|array| filter(array, &valid)).collect::<Result<_, _>>()?;
        }
        self.keys.push(&arrays)
    }

    /// Adds its answer.
    pub fn finish(mut self, answers: &mut Answers) -> Result<()> {
        answers.uses_zone |= self.filter.uses_zone() || self.values().any(BoundExpression::uses_zone);
        let ty = self.outputs[0].ty().clone();
        let mut extremes: Vec<Value> = std::mem::take(&mut self.extremes).into_values().collect();
        let answer = if self.query.extreme.is_some() && self.groups.is_empty() {
            Answer::Value(extremes.pop().unwrap_or(Value::Null), ty)
        } else {
            for values in extremes.chunks(8_192) {
                self.add_keys(vec![to_array(values, &ty)?])?;
            }
            Answer::Keys { keys: Arc::new(self.keys.finish()?), has_null: self.has_null }
        };
        answers.insert(self.query, answer);
        Ok(())
    }
}
