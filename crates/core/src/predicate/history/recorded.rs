//! Reads a condition back from a table's history, where some of its literals are masked.

use crate::predicate::function::Function;
use crate::predicate::parse;
use crate::predicate::syntax::{Comparison, Constant, Expr, Junction, Kind};
use crate::predicate::unbound::Predicate;

/// What a recorded condition still tells about the rows that it matched.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct RecordedCondition {
    /// TRUE for every row for which the original may have been TRUE, given the same [`Clock`](crate::predicate::Clock).
    ///
    /// It is the original itself if nothing was masked.
    pub widened: Predicate,
    /// Each term of the outermost AND that is `column = <text>` or `column IN (<text>, …)`, with any placeholder: the
    /// column's name and the number of literals. Qualified names and struct fields are left out.
    pub masked_keys: Vec<(String, usize)>,
    /// Whether it reads the current time, as `now()` and `current_date` do.
    pub uses_clock: bool,
    /// Whether it has a subquery, so that [`widened`](Self::widened) is wider even without a placeholder.
    pub has_subquery: bool,
    /// Each part of each name outside its subqueries. All the columns that it reads are among them.
    pub names: Vec<String>,
}

impl RecordedCondition {
    /// Reads the text of [`Predicate::masked`], or of a whole predicate. None if it was cut short or is no condition.
    pub fn parse(text: &str) -> Option<Self> {
        if text.ends_with('…') {
            return None;
        }
        let expr = parse::parse_masked(text).ok()?;
        let masked_keys = match &expr.kind {
            Kind::Junction(Junction::And, terms) => terms.iter().filter_map(masked_key).collect(),
            _ => Vec::from_iter(masked_key(&expr)),
        };
        let uses_clock = expr.contains(&reads_clock);
        let has_subquery = expr.contains(&|kind| matches!(kind, Kind::Scalar(_) | Kind::InQuery(..)));
        let mut names = Vec::new();
        collect_names(&expr, &mut names);
        Some(Self { widened: Predicate::from_expr(may_be(expr, true)), masked_keys, uses_clock, has_subquery, names })
    }
}

fn collect_names(expr: &Expr, names: &mut Vec<String>) {
    if let Kind::Name(parts) = &expr.kind {
        names.extend_from_slice(parts);
    }
    expr.kind.children().for_each(|child| collect_names(child, names));
}

/// A condition without placeholders that is TRUE wherever `expr` has the value `truth`, whatever they stand for.
fn may_be(expr: Expr, truth: bool) -> Expr {
    if !is_unknown(&expr) {
        return expr.negated_if(!truth);
    }
    match expr.kind {
        Kind::Not(inner) => may_be(*inner, !truth),
        Kind::Junction(junction, terms) => {
            let junction = if truth { junction } else { junction.opposite() };
            Expr::new(Kind::Junction(junction, terms.into_iter().map(|term| may_be(term, truth)).collect()))
        }
        Kind::Is(inner, Some(tested)) if truth => may_be(*inner, tested),
        Kind::In(_, list) if list.is_empty() => Expr::constant(Constant::Boolean(!truth)),
        // These tests are NULL, so neither TRUE nor FALSE, where their first operand is NULL.
        Kind::Compare(..) | Kind::In(..) | Kind::Between(_) | Kind::Like(..) => match expr.kind.children().next() {
            Some(subject) if !is_unknown(subject) && !matches!(subject.kind, Kind::Row(_)) => {
                Expr::new(Kind::Is(Box::new(subject.clone()), None)).negated_if(true)
            }
            _ => Expr::constant(Constant::Boolean(true)),
        },
        _ => Expr::constant(Constant::Boolean(true)),
    }
}

/// Whether it holds a placeholder, or a subquery, whose table may have changed since.
fn is_unknown(expr: &Expr) -> bool {
    expr.contains(&|kind| matches!(kind, Kind::Masked(_) | Kind::Scalar(_) | Kind::InQuery(..)))
}

fn masked_key(term: &Expr) -> Option<(String, usize)> {
    let (column, literals) = match &term.kind {
        Kind::Compare(Comparison::Eq, sides) if sides[0].has_mask() => (&sides[1], &sides[..1]),
        Kind::Compare(Comparison::Eq, sides) => (&sides[0], &sides[1..]),
        Kind::In(subject, list) => (&**subject, list.as_slice()),
        _ => return None,
    };
    let Kind::Name(parts) = &column.kind else { return None };
    let all_masked = literals.iter().all(|literal| matches!(literal.kind, Kind::Masked(_)));
    (parts.len() == 1 && all_masked).then(|| (parts[0].clone(), literals.len()))
}

fn reads_clock(kind: &Kind) -> bool {
    match kind {
        Kind::Call(name, _) => Function::find(name).is_some_and(|function| function.reads_clock),
        Kind::Name(parts) => parts.len() == 1 && Function::without_parentheses(&parts[0]).is_some(),
        _ => false,
    }
}
