//! The bound predicate: ANDs and ORs of tests that either hold for a row or do not.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::BooleanArray;
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::comparison::ColumnComparison;
use super::computed::ComputedTest;
use super::key_set::KeySet;
use super::range_test::RangeTest;
use crate::predicate::like::LikeTest;
use crate::predicate::syntax::Junction;
use crate::{FieldId, Result, Value};

/// A predicate whose columns and constants are resolved against one schema. Cloning is cheap.
///
/// Ask [`verdict`](Self::verdict) what statistics prove, and [`evaluate`](Self::evaluate) which rows match.
#[derive(Clone, Debug)]
pub struct BoundPredicate {
    tree: Arc<Tree>,
    uses_zone: bool,
}

/// A node, with what would otherwise take a walk over everything beneath it.
#[derive(Debug)]
struct Tree {
    node: Node,
    columns: Vec<FieldId>,
    has_opaque: bool,
    can_fail: bool,
    /// The number of nodes, counting a shared one each time that it is used.
    size: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Node {
    Constant(bool),
    Ranges(RangeTest),
    Like(LikeTest),
    Comparison(ColumnComparison),
    Keys(Arc<KeySet>),
    /// The rows that `Keys` does not match.
    NotKeys(Arc<KeySet>),
    Junction(Junction, Vec<BoundPredicate>),
    Computed(ComputedTest),
    /// This variant must stay last: serde counts a skipped variant when it writes an index, but not when it reads one.
    #[serde(skip)]
    Opaque(Arc<dyn OpaqueTest>),
}

/// How the rows for which a predicate is TRUE follow from its parts, for a scanner that works column by column.
#[derive(Clone, Copy, Debug)]
pub enum Structure<'a> {
    /// Those for which every part is TRUE. Parts with an opaque test come last.
    All(&'a [BoundPredicate]),
    /// Those for which any part is TRUE.
    Any(&'a [BoundPredicate]),
    /// A pure function of this one column's value, so it may be evaluated on a dictionary.
    Column(FieldId),
    /// Anything else: it must be evaluated on whole rows, once each.
    Rows,
}

/// A condition that only its supplier can evaluate.
pub trait OpaqueTest: Debug + Send + Sync {
    /// The fields that it reads. It is given them in their types' [Arrow forms](crate::Type::to_arrow).
    fn columns(&self) -> &[FieldId];

    /// TRUE, FALSE or NULL for each row.
    fn evaluate(&self, columns: &Columns) -> Result<BooleanArray>;
}

impl BoundPredicate {
    /// TRUE for every row.
    pub fn always() -> Self {
        Self::constant(true)
    }

    /// TRUE for no row.
    pub fn never() -> Self {
        Self::constant(false)
    }

    /// TRUE for rows whose key is in the set.
    pub fn keys(keys: Arc<KeySet>) -> Self {
        let uses_zone = keys.uses_zone();
        if keys.is_empty() {
            return Self::never();
        }
        let inputs = keys.inputs().to_vec();
        Self::of(Node::Keys(keys)).computing(inputs).using_zone(uses_zone)
    }

    /// A test that a query engine supplies. It proves nothing on statistics.
    pub fn opaque(test: Arc<dyn OpaqueTest>) -> Self {
        Self::of(Node::Opaque(test))
    }

    /// Whether it is TRUE for no row, whatever the rows.
    pub fn is_never(&self) -> bool {
        matches!(self.node(), Node::Constant(false))
    }

    /// Whether the result depends on the clock's zone.
    pub fn uses_zone(&self) -> bool {
        self.uses_zone
    }

    /// Whether it holds an [`OpaqueTest`], whose answer for a row may differ from one call to the next.
    pub fn has_opaque(&self) -> bool {
        self.tree.has_opaque
    }

    /// Whether evaluating it can fail for a row, as a cast or an overflow does. Such an error is only the caller's
    /// concern if the row is live.
    pub fn can_fail(&self) -> bool {
        self.tree.can_fail
    }

    pub(crate) fn size(&self) -> usize {
        self.tree.size
    }

    /// The fields that it reads, sorted: top-level columns, or fields nested in structs.
    pub fn columns(&self) -> &[FieldId] {
        &self.tree.columns
    }

    /// Its key sets, in an order that serialising keeps.
    pub fn key_sets(&self) -> Vec<&Arc<KeySet>> {
        match self.node() {
            Node::Keys(keys) => vec![keys],
            Node::Computed(computed) => computed.test.key_sets(),
            Node::Junction(_, parts) => parts.iter().flat_map(Self::key_sets).collect(),
            _ => Vec::new(),
        }
    }

    /// Its outermost structure.
    pub fn structure(&self) -> Structure<'_> {
        match (self.only_column(), self.node()) {
            (Some(field), _) => Structure::Column(field),
            (None, Node::Junction(Junction::And, parts)) => Structure::All(parts),
            (None, Node::Junction(Junction::Or, parts)) => Structure::Any(parts),
            (None, _) => Structure::Rows,
        }
    }

    /// For a [`Structure::Column`] that is TRUE for at most `limit` values and not for NULL: those values.
    ///
    /// None for floats and intervals, where equal values can be stored differently.
    pub fn points(&self, limit: usize) -> Option<Vec<Value>> {
        match self.node() {
            Node::Ranges(test) => test.points(limit),
            Node::Keys(keys) => keys.points(limit),
            _ => None,
        }
    }

    pub(crate) fn node(&self) -> &Node {
        &self.tree.node
    }

    pub(crate) fn constant(holds: bool) -> Self {
        Self::of(Node::Constant(holds))
    }

    pub(crate) fn using_zone(self, uses_zone: bool) -> Self {
        Self { uses_zone, ..self }
    }

    pub(crate) fn of(node: Node) -> Self {
        let mut columns = match &node {
            Node::Constant(_) => Vec::new(),
            Node::Ranges(test) => match test.as_constant() {
                Some(holds) => return Self::constant(holds),
                None => vec![test.field],
            },
            Node::Like(like) => vec![like.field],
            Node::Comparison(comparison) => comparison.fields().to_vec(),
            Node::Keys(keys) | Node::NotKeys(keys) => keys.columns().iter().map(|column| column.field).collect(),
            Node::Opaque(test) => test.columns().to_vec(),
            Node::Computed(computed) => computed.fields(),
            Node::Junction(_, parts) => parts.iter().flat_map(Self::columns).copied().collect(),
        };
        columns.sort_unstable();
        columns.dedup();
        columns.shrink_to_fit();
        let has_opaque = match &node {
            Node::Junction(_, parts) => parts.iter().any(Self::has_opaque),
            other => matches!(other, Node::Opaque(_)),
        };
        let (can_fail, size) = match &node {
            Node::Junction(_, parts) => (parts.iter().any(Self::can_fail), parts.iter().map(Self::size).sum()),
            Node::Computed(computed) => (true, computed.size()),
            _ => (false, 1),
        };
        Self { tree: Arc::new(Tree { node, columns, has_opaque, can_fail, size }), uses_zone: false }
    }

    /// The AND or OR of these parts, without simplifying them.
    pub(crate) fn list(junction: Junction, mut parts: Vec<Self>) -> Self {
        match parts.len() {
            0 => Self::constant(junction == Junction::And),
            1 => parts.swap_remove(0),
            _ => Self::of(Node::Junction(junction, parts)),
        }
    }

    pub(crate) fn as_range_test(&self) -> Option<&RangeTest> {
        if let Node::Ranges(test) = self.node() { Some(test) } else { None }
    }

    /// The column that alone decides the result, if there is one.
    pub(crate) fn only_column(&self) -> Option<FieldId> {
        if let ([field], false) = (self.columns(), self.has_opaque()) { Some(*field) } else { None }
    }
}
