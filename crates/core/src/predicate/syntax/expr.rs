//! The syntax tree. Its depth is bounded as it is built, so that everything else may recurse over it.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::slice;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::constant::Constant;
use crate::{Error, Type};

/// How deeply a predicate may nest. A run of ANDs or of ORs is one level, however long.
pub(crate) const MAX_DEPTH: u16 = 128;

/// The levels that a subquery counts as, since running one takes far more stack than any operator.
const QUERY_DEPTH: u16 = 15;

/// A value or a condition. Build one with [`Expr::new`], which keeps its depth within [`MAX_DEPTH`].
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub(crate) kind: Kind,
    /// Whether it is one name in double quotes, which people often mean as text.
    pub(crate) is_quoted_name: bool,
    depth: u16,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// A dotted name, which may begin with the table's and end in struct fields.
    Name(Vec<String>),
    /// `parent['name']`
    Field(Box<Expr>, String),
    Constant(Constant),
    Cast(Box<Expr>, Box<Type>),
    TryCast(Box<Expr>, Box<Type>),
    /// A function by its name in lower case, or an operator by its symbol.
    Call(Box<str>, Vec<Expr>),
    /// The subject if there is one, each WHEN and its THEN, and the ELSE. So the count is even with a subject.
    Case(Vec<Expr>),
    /// `(a, b)`
    Row(Vec<Expr>),
    /// `(SELECT min(x) FROM t)`
    Scalar(Arc<Query>),
    /// `(a, b) IN (SELECT x, y FROM t)`
    InQuery(Vec<Expr>, Arc<Query>),
    Compare(Comparison, Box<[Expr; 2]>),
    /// `IS NOT DISTINCT FROM`. Like every negated test, `IS DISTINCT FROM` is a `Not` around this.
    NotDistinct(Box<[Expr; 2]>),
    In(Box<Expr>, Vec<Expr>),
    /// The subject, the low end and the high end.
    Between(Box<[Expr; 3]>),
    /// The subject and the pattern, and the escape character.
    Like(Box<[Expr; 2]>, Option<char>),
    /// `IS TRUE`, `IS FALSE`, or with None `IS NULL`.
    Is(Box<Expr>, Option<bool>),
    Not(Box<Expr>),
    Junction(Junction, VecDeque<Expr>),
    /// Stands for a literal that a table's history does not show. It is never bound.
    Masked(Mask),
    /// Stands for a tree that grew past the limit. The builder cannot fail, so binding does.
    TooDeep,
}

/// A subquery. Its expressions have a scope of their own, so they are not among any node's children.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub(crate) outputs: Vec<Expr>,
    /// With `Less` its value is the least output, and with `Greater` the greatest.
    pub(crate) extreme: Option<Ordering>,
    pub(crate) table: Vec<String>,
    pub(crate) alias: Option<String>,
    pub(crate) filter: Option<Expr>,
    /// With any, it gives the extreme output of each group.
    pub(crate) groups: Vec<Expr>,
}

impl Query {
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.outputs.iter().chain(&self.filter).chain(&self.groups)
    }
}

/// The kind of literal behind a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mask {
    Text,
    Blob,
    Uuid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Junction {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

impl Expr {
    pub(crate) fn new(kind: Kind) -> Self {
        let below = match &kind {
            Kind::TooDeep => MAX_DEPTH,
            Kind::Scalar(query) | Kind::InQuery(_, query) => {
                let inner = query.expressions().map(|expr| expr.depth + QUERY_DEPTH);
                inner.chain(kind.children().map(|child| child.depth)).max().unwrap_or(0)
            }
            _ => kind.children().map(|child| child.depth).max().unwrap_or(0),
        };
        Self::at_depth(kind, below + 1)
    }

    fn at_depth(kind: Kind, depth: u16) -> Self {
        let (kind, depth) = if depth > MAX_DEPTH { (Kind::TooDeep, MAX_DEPTH + 1) } else { (kind, depth) };
        Self { kind, is_quoted_name: false, depth }
    }

    pub(crate) fn constant(constant: Constant) -> Self {
        Self::new(Kind::Constant(constant))
    }

    pub(crate) fn call(name: &str, arguments: Vec<Self>) -> Self {
        Self::new(Kind::Call(name.to_ascii_lowercase().into(), arguments))
    }

    pub(crate) fn negated_if(self, negated: bool) -> Self {
        if negated { Self::new(Kind::Not(Box::new(self))) } else { self }
    }

    /// Joins two conditions into one flat list. The shorter list moves, so a chain takes linear time from either end.
    pub(crate) fn join(self, junction: Junction, other: Self) -> Self {
        let terms = |expr: Self| match expr.kind {
            Kind::Junction(inner, terms) if inner == junction => (expr.depth, terms),
            _ => (expr.depth + 1, VecDeque::from([expr])),
        };
        let ((left_depth, mut left), (right_depth, mut right)) = (terms(self), terms(other));
        if left.len() >= right.len() {
            left.append(&mut right);
        } else {
            for term in left.into_iter().rev() {
                right.push_front(term);
            }
            left = right;
        }
        Self::at_depth(Kind::Junction(junction, left), left_depth.max(right_depth))
    }

    /// Whether this node, or any beneath it, passes the test.
    pub(crate) fn contains(&self, test: &impl Fn(&Kind) -> bool) -> bool {
        test(&self.kind) || self.kind.children().any(|child| child.contains(test))
    }

    /// The number of nodes.
    pub(crate) fn size(&self) -> usize {
        1 + self.kind.children().map(Self::size).sum::<usize>()
    }

    pub(crate) fn has_mask(&self) -> bool {
        self.contains(&|kind| matches!(kind, Kind::Masked(_)))
    }

    /// Whether it is a test or a combination of tests, rather than a value.
    pub(crate) fn is_condition(&self) -> bool {
        use Kind::{Between, Compare, In, InQuery, Is, Junction, Like, Not, NotDistinct};
        matches!(
            self.kind,
            Compare(..)
                | NotDistinct(_)
                | In(..)
                | InQuery(..)
                | Between(_)
                | Like(..)
                | Is(..)
                | Not(_)
                | Junction(..)
        )
    }
}

impl Kind {
    /// The operands, from left to right.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Expr> {
        let (front, back): (&[Expr], &[Expr]) = match self {
            Self::Name(_) | Self::Constant(_) | Self::Scalar(_) | Self::Masked(_) | Self::TooDeep => (&[], &[]),
            Self::Field(one, _) | Self::Cast(one, _) | Self::TryCast(one, _) | Self::Is(one, _) | Self::Not(one) => {
                (slice::from_ref(one), &[])
            }
            Self::Compare(_, two) | Self::NotDistinct(two) | Self::Like(two, _) => (&**two, &[]),
            Self::Between(three) => (&**three, &[]),
            Self::Call(_, arguments) | Self::Case(arguments) | Self::Row(arguments) | Self::InQuery(arguments, _) => {
                (arguments, &[])
            }
            Self::In(subject, list) => (slice::from_ref(subject), list),
            Self::Junction(_, terms) => terms.as_slices(),
        };
        front.iter().chain(back)
    }

    /// The operands, for a caller that makes none of them deeper.
    pub(crate) fn children_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let (front, back): (&mut [Expr], &mut [Expr]) = match self {
            Self::Name(_) | Self::Constant(_) | Self::Scalar(_) | Self::Masked(_) | Self::TooDeep => (&mut [], &mut []),
            Self::Field(one, _) | Self::Cast(one, _) | Self::TryCast(one, _) | Self::Is(one, _) | Self::Not(one) => {
                (slice::from_mut(one), &mut [])
            }
            Self::Compare(_, two) | Self::NotDistinct(two) | Self::Like(two, _) => (&mut **two, &mut []),
            Self::Between(three) => (&mut **three, &mut []),
            Self::Call(_, arguments) | Self::Case(arguments) | Self::Row(arguments) | Self::InQuery(arguments, _) => {
                (arguments, &mut [])
            }
            Self::In(subject, list) => (slice::from_mut(subject), list),
            Self::Junction(_, terms) => terms.as_mut_slices(),
        };
        front.iter_mut().chain(back)
    }
}

impl Mask {
    pub(crate) const ALL: [Self; 3] = [Self::Text, Self::Blob, Self::Uuid];

    /// The word between the angle brackets.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Blob => "blob",
            Self::Uuid => "uuid",
        }
    }
}

pub(crate) fn too_deep() -> Error {
    Error::invalid(format!("the expression nests more than {MAX_DEPTH} levels deep; simplify it"))
}

impl Junction {
    pub(crate) fn opposite(self) -> Self {
        match self {
            Self::And => Self::Or,
            Self::Or => Self::And,
        }
    }
}

impl Comparison {
    /// Whether it is TRUE when its left side has this order to its right.
    pub(crate) fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::NotEq => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::LtEq => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::GtEq => order.is_ge(),
        }
    }

    /// The same test with its sides swapped.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Eq | Self::NotEq => self,
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
        }
    }
}
