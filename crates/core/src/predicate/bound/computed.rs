//! Tests of computed values.
//!
//! `lower(email) LIKE 'a%'` is the same test as `email LIKE 'a%'`, on a column that is made for it. So every kind of
//! test takes expressions, and their statistics, without knowing of them.

use serde::{Deserialize, Serialize};

use super::term::BoundExpression;
use super::tree::{BoundPredicate, Node};
use crate::FieldId;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ComputedTest {
    /// The columns to make, each under its [`computed_id`].
    pub(crate) inputs: Vec<(FieldId, BoundExpression)>,
    pub(crate) test: BoundPredicate,
    /// Whether a row whose value cannot be computed matches, instead of being an error.
    pub(crate) matches_failures: bool,
}

impl ComputedTest {
    pub(super) fn fields(&self) -> Vec<FieldId> {
        fields_read(self.test.columns().iter().copied(), &self.inputs)
    }

    pub(super) fn size(&self) -> usize {
        self.test.size() + self.inputs.iter().map(|(_, input)| input.size()).sum::<usize>()
    }
}

/// The id of a computed column. Those of a table's fields are never negative.
pub(crate) fn computed_id(index: usize) -> FieldId {
    FieldId(i32::MIN.saturating_add(index.try_into().unwrap_or(i32::MAX)))
}

/// The inverse of [`computed_id`]. None for a table's field.
pub(crate) fn computed_index(id: FieldId) -> Option<usize> {
    (id.0 < 0).then(|| id.0.abs_diff(i32::MIN) as usize)
}

/// The table's fields among these, and those that the inputs read.
pub(super) fn fields_read(
    tested: impl Iterator<Item = FieldId>,
    inputs: &[(FieldId, BoundExpression)],
) -> Vec<FieldId> {
    let read = inputs.iter().flat_map(|(_, input)| input.columns()).copied();
    let mut fields: Vec<FieldId> = tested.filter(|id| computed_index(*id).is_none()).collect();
    for field in read {
        if !fields.contains(&field) {
            fields.push(field);
        }
    }
    fields
}

impl BoundPredicate {
    /// The same test, after making these columns for it.
    pub(crate) fn computing(self, inputs: Vec<(FieldId, BoundExpression)>) -> Self {
        if inputs.is_empty() {
            return self;
        }
        Self::of(Node::Computed(ComputedTest { inputs, test: self, matches_failures: false }))
    }

    /// TRUE also where a value that it tests cannot be computed, for a caller that asks which rows might match.
    #[must_use]
    pub fn or_failing(&self) -> Self {
        let node = match self.node() {
            Node::Computed(ComputedTest { inputs, test, .. }) => {
                Node::Computed(ComputedTest { inputs: inputs.clone(), test: test.or_failing(), matches_failures: true })
            }
            Node::Junction(junction, parts) if self.can_fail() => {
                Node::Junction(*junction, parts.iter().map(Self::or_failing).collect())
            }
            _ => return self.clone(),
        };
        Self::of(node).using_zone(self.uses_zone())
    }
}
