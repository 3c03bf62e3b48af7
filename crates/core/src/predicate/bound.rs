//! The bound predicate: ANDs and ORs of tests that either hold for a row or do not.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::expr::Junction;
use super::kernel::uniform;
use super::key_set::KeySet;
use super::like::Like;
use super::membership::Membership;
use super::pair::Pair;
use super::tuples;
use crate::{Error, FieldId, Result, Value};

/// A predicate whose columns and constants are resolved against one schema. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct BoundPredicate {
    tree: Arc<Tree>,
    uses_zone: bool,
}

#[derive(Debug)]
struct Tree {
    node: Node,
    columns: Vec<FieldId>,
    has_opaque: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Node {
    Constant(bool),
    Membership(Membership),
    Like(Like),
    Pair(Pair),
    Keys(Arc<KeySet>),
    Junction(Junction, Vec<BoundPredicate>),
    /// It stays last, since writing counts skipped variants and reading does not.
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
        if keys.is_empty() { Self::never() } else { Self::of(Node::Keys(keys)).using_zone(uses_zone) }
    }

    /// A test that a query engine supplies. It proves nothing on statistics.
    pub fn opaque(test: Arc<dyn OpaqueTest>) -> Self {
        Self::of(Node::Opaque(test))
    }

    /// TRUE where both are.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    /// TRUE where either is.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// TRUE where every part is. For many parts it is quicker than [`and`](Self::and) on each.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(Junction::And, parts.into_iter().collect())
    }

    /// TRUE where any part is. For many parts it is quicker than [`or`](Self::or) on each.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(Junction::Or, parts.into_iter().collect())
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

    /// The fields that it reads, sorted: top-level columns, or fields nested in structs.
    pub fn columns(&self) -> &[FieldId] {
        &self.tree.columns
    }

    /// Its key sets, in an order that serialising keeps.
    pub fn key_sets(&self) -> Vec<&Arc<KeySet>> {
        match self.node() {
            Node::Keys(keys) => vec![keys],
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

    /// The same as [`structure`](Self::structure).
    pub fn shape(&self) -> Structure<'_> {
        self.structure()
    }

    /// For a [`Structure::Column`] that is TRUE for at most `limit` values and not for NULL: those values.
    ///
    /// None for floats and intervals, where equal values can be stored differently.
    pub fn points(&self, limit: usize) -> Option<Vec<Value>> {
        match self.node() {
            Node::Membership(membership) => membership.points(limit),
            Node::Keys(keys) => keys.points(limit),
            _ => None,
        }
    }

    /// The rows for which it is TRUE.
    pub fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        match self.node() {
            Node::Constant(holds) => Ok(uniform(columns.rows(), *holds)),
            Node::Membership(membership) => membership.evaluate(columns),
            Node::Like(like) => like.evaluate(columns),
            Node::Pair(pair) => pair.evaluate(columns),
            Node::Keys(keys) => keys.evaluate(columns),
            Node::Opaque(test) => evaluate_opaque(test.as_ref(), columns),
            Node::Junction(junction, parts) => {
                let all = *junction == Junction::And;
                let mut matches = uniform(columns.rows(), all);
                for part in parts {
                    let next = part.evaluate(columns)?;
                    matches = if all { &matches & &next } else { &matches | &next };
                    if matches.count_set_bits() == if all { 0 } else { columns.rows() } {
                        break;
                    }
                }
                Ok(matches)
            }
        }
    }

    pub(super) fn node(&self) -> &Node {
        &self.tree.node
    }

    pub(super) fn constant(holds: bool) -> Self {
        Self::of(Node::Constant(holds))
    }

    pub(super) fn using_zone(self, uses_zone: bool) -> Self {
        Self { uses_zone, ..self }
    }

    pub(super) fn of(node: Node) -> Self {
        let mut columns = match &node {
            Node::Constant(_) => Vec::new(),
            Node::Membership(membership) => match membership.as_constant() {
                Some(holds) => return Self::constant(holds),
                None => vec![membership.field],
            },
            Node::Like(like) => vec![like.field],
            Node::Pair(pair) => pair.fields().to_vec(),
            Node::Keys(keys) => keys.columns().iter().map(|column| column.field).collect(),
            Node::Opaque(test) => test.columns().to_vec(),
            Node::Junction(_, parts) => parts.iter().flat_map(Self::columns).copied().collect(),
        };
        columns.sort_unstable();
        columns.dedup();
        columns.shrink_to_fit();
        let has_opaque = match &node {
            Node::Junction(_, parts) => parts.iter().any(Self::has_opaque),
            other => matches!(other, Node::Opaque(_)),
        };
        Self { tree: Arc::new(Tree { node, columns, has_opaque }), uses_zone: false }
    }

    /// Joins parts as they are.
    pub(super) fn list(junction: Junction, mut parts: Vec<Self>) -> Self {
        match parts.len() {
            0 => Self::constant(junction == Junction::And),
            1 => parts.swap_remove(0),
            _ => Self::of(Node::Junction(junction, parts)),
        }
    }

    /// Joins parts, with all the tests on each column gathered into one part and the cheapest parts first.
    pub(super) fn join(junction: Junction, parts: Vec<Self>) -> Self {
        let uses_zone = parts.iter().any(Self::uses_zone);
        let mut by_column = BTreeMap::<FieldId, Vec<Self>>::new();
        let mut joined = Vec::new();
        let mut pending = parts;
        pending.reverse();
        while let Some(part) = pending.pop() {
            match (part.node(), part.only_column()) {
                (Node::Junction(inner, parts), _) if *inner == junction => pending.extend(parts.iter().rev().cloned()),
                (_, Some(field)) => by_column.entry(field).or_default().push(part),
                (_, None) => joined.push(part),
            }
        }
        if junction == Junction::Or {
            joined = tuples::gather(joined);
        }
        joined.extend(by_column.into_values().map(|tests| Self::join_on_column(junction, tests)));
        Self::without_constants(junction, joined).using_zone(uses_zone)
    }

    fn join_on_column(junction: Junction, mut tests: Vec<Self>) -> Self {
        let sets: Vec<&Membership> = tests.iter().filter_map(Self::as_membership).collect();
        if let [first, others @ ..] = sets.as_slice()
            && !others.is_empty()
        {
            let merged = Self::of(Node::Membership(first.join(junction, others)));
            tests.retain(|test| test.as_membership().is_none());
            tests.push(merged);
        }
        Self::without_constants(junction, tests)
    }

    fn without_constants(junction: Junction, mut parts: Vec<Self>) -> Self {
        let decisive = junction == Junction::Or;
        if parts.iter().any(|part| matches!(part.node(), Node::Constant(holds) if *holds == decisive)) {
            return Self::constant(decisive);
        }
        parts.retain(|part| !matches!(part.node(), Node::Constant(_)));
        parts.sort_by_key(|part| (part.has_opaque(), part.columns().len(), part.as_membership().is_none()));
        Self::list(junction, parts)
    }

    pub(super) fn as_membership(&self) -> Option<&Membership> {
        if let Node::Membership(membership) = self.node() { Some(membership) } else { None }
    }

    fn only_column(&self) -> Option<FieldId> {
        if let ([field], false) = (self.columns(), self.has_opaque()) { Some(*field) } else { None }
    }
}

fn evaluate_opaque(test: &dyn OpaqueTest, columns: &Columns) -> Result<BooleanBuffer> {
    let truths = test.evaluate(columns)?;
    if truths.len() != columns.rows() {
        return Err(Error::invalid(format!("a test gave {} answers for {} rows", truths.len(), columns.rows())));
    }
    Ok(truths.nulls().map_or_else(|| truths.values().clone(), |nulls| truths.values() & nulls.inner()))
}
