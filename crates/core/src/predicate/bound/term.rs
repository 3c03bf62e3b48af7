//! The bound form of a value: a column, a constant, or something computed from them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tree::BoundPredicate;
use crate::predicate::error::unsupported;
use crate::predicate::function::{Argument, Kernel, Spelling};
use crate::{FieldId, Result, Type, Value};

/// An expression whose columns, types and constants are resolved against one schema. Cloning is cheap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoundExpression {
    tree: Arc<Tree>,
    uses_zone: bool,
}

/// A formula, with what would otherwise take a walk over everything beneath it.
#[derive(Debug, Serialize, Deserialize)]
struct Tree {
    formula: Formula,
    ty: Type,
    columns: Vec<FieldId>,
    /// The number of nodes, counting a shared one each time that it is used.
    size: usize,
    is_volatile: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Formula {
    Column(FieldId),
    Constant(Value, Spelling),
    /// The arguments have the types that the kernel wants.
    Call(Box<Kernel>, Vec<BoundExpression>),
    /// The first of the values that is not NULL among those whose condition holds, for `coalesce`; or for CASE, just
    /// the first whose condition holds. NULL if there is none.
    Choice {
        branches: Vec<(BoundPredicate, BoundExpression)>,
        skips_nulls: bool,
    },
}

impl BoundExpression {
    /// The type of its values.
    pub fn ty(&self) -> &Type {
        &self.tree.ty
    }

    /// The fields that it reads, sorted: top-level columns, or fields nested in structs.
    pub fn columns(&self) -> &[FieldId] {
        &self.tree.columns
    }

    /// Whether its values depend on the clock's zone.
    pub fn uses_zone(&self) -> bool {
        self.uses_zone
    }

    /// The field, if the expression is nothing more.
    pub fn as_column(&self) -> Option<FieldId> {
        if let Formula::Column(field) = self.formula() { Some(*field) } else { None }
    }

    /// The value, if it is the same in every row.
    pub fn as_constant(&self) -> Option<&Value> {
        if let Formula::Constant(value, _) = self.formula() { Some(value) } else { None }
    }

    pub(crate) fn new(formula: Formula, ty: Type) -> Self {
        let (tests, operands): (Vec<&BoundPredicate>, Vec<&Self>) = match &formula {
            Formula::Column(_) | Formula::Constant(..) => (Vec::new(), Vec::new()),
            Formula::Call(_, arguments) => (Vec::new(), arguments.iter().collect()),
            Formula::Choice { branches, .. } => branches.iter().map(|(test, value)| (test, value)).unzip(),
        };
        let read =
            tests.iter().flat_map(|test| test.columns()).chain(operands.iter().flat_map(|value| value.columns()));
        let mut columns: Vec<FieldId> =
            if let Formula::Column(field) = formula { vec![field] } else { read.copied().collect() };
        columns.sort_unstable();
        columns.dedup();
        let size =
            1 + tests.iter().map(|test| test.size()).chain(operands.iter().map(|value| value.size())).sum::<usize>();
        let is_volatile = matches!(&formula, Formula::Call(kernel, _) if kernel.is_volatile())
            || operands.iter().any(|value| value.is_volatile());
        Self { tree: Arc::new(Tree { formula, ty, columns, size, is_volatile }), uses_zone: false }
    }

    pub(crate) fn constant(value: Value, ty: Type) -> Self {
        Self::new(Formula::Constant(value, Spelling::Typed), ty)
    }

    pub(crate) fn using_zone(self, uses_zone: bool) -> Self {
        Self { uses_zone, ..self }
    }

    pub(crate) fn formula(&self) -> &Formula {
        &self.tree.formula
    }

    pub(crate) fn size(&self) -> usize {
        self.tree.size
    }

    /// Whether it can give another value for the same row, as `uuid()` does.
    pub(crate) fn is_volatile(&self) -> bool {
        self.tree.is_volatile
    }

    /// A condition is evaluated again in a retry, and must then match the same rows.
    pub(crate) fn confirm_repeatable(&self) -> Result<()> {
        if self.is_volatile() { Err(unsupported("testing a random value")) } else { Ok(()) }
    }

    pub(crate) fn spelling(&self) -> Spelling {
        if let Formula::Constant(_, spelling) = self.formula() { *spelling } else { Spelling::Typed }
    }

    /// What a function is told about it.
    pub(crate) fn as_argument(&self) -> Argument {
        Argument { ty: self.ty().clone(), constant: self.as_constant().cloned(), spelling: self.spelling() }
    }
}
