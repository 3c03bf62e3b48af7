//! What a predicate asks of one column's bounds, for a catalog that can test them where they are stored.

use std::ops::RangeInclusive;

use crate::partition::Transform;
use crate::predicate::bound::{BoundPredicate, Node};
use crate::predicate::syntax::Junction;
use crate::{Field, Type};

impl BoundPredicate {
    /// A range that holds the field's value in every row for which this is TRUE. An open end is that of `i128`.
    ///
    /// None if no such range is known, if NULL may match, or if the field's values are not
    /// [integers](crate::Value::Integer).
    pub fn span_of(&self, field: &Field) -> Option<RangeInclusive<i128>> {
        if field.ty.is_float() || field.ty == Type::Interval {
            return None;
        }
        span(self, field).map(|(low, high)| low..=high)
    }
}

fn span(predicate: &BoundPredicate, field: &Field) -> Option<(i128, i128)> {
    match predicate.node() {
        Node::Ranges(test) if test.field == field.id && test.ty == field.ty && !test.on_null => {
            let set = &test.set;
            let (first, last) = (set.edges.first()?.as_integer()?, set.edges.last()?.as_integer()?);
            let low = if set.starts_inside { i128::MIN } else { first };
            Some((low, if set.is_inside(set.edges.len()) { i128::MAX } else { last.saturating_sub(1) }))
        }
        Node::Keys(keys) => {
            let (_, values) = keys.columns().iter().zip(keys.values()).find(|(column, _)| {
                column.field == field.id && column.ty == field.ty && column.transform == Transform::Identity
            })?;
            if values.has_null() { None } else { values.integer_bounds() }
        }
        Node::Junction(Junction::And, parts) => {
            let spans = parts.iter().filter_map(|part| span(part, field));
            spans.reduce(|left, right| (left.0.max(right.0), left.1.min(right.1)))
        }
        Node::Junction(Junction::Or, parts) => parts.iter().try_fold((i128::MAX, i128::MIN), |(low, high), part| {
            span(part, field).map(|(start, end)| (low.min(start), high.max(end)))
        }),
        _ => None,
    }
}
