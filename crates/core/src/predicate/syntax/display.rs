//! Writes the syntax tree as SQL that parses back to the same condition.

use std::fmt::{self, Display, Formatter};

use super::constant::Constant;
use super::expr::{Comparison, Expr, Junction, Kind, Query};
use super::names::is_reserved;
use crate::value::excerpt;

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Name(parts) => write_separated(f, parts.iter().map(|part| Identifier(part)), "."),
            Kind::Field(inner, name) => write!(f, "{}[{}]", AsOperand(inner), Quoted(name)),
            Kind::Constant(constant) => constant.fmt(f),
            Kind::Cast(inner, ty) => write!(f, "CAST({inner} AS {ty})"),
            Kind::TryCast(inner, ty) => write!(f, "TRY_CAST({inner} AS {ty})"),
            Kind::Call(name, arguments) => write_call(f, name, arguments),
            Kind::Case(parts) => write_case(f, parts),
            Kind::Row(items) => write_list(f, "(", items, ")"),
            Kind::Scalar(query) => write!(f, "({query})"),
            Kind::Compare(operator, sides) => write!(f, "{} {operator} {}", AsOperand(&sides[0]), AsOperand(&sides[1])),
            Kind::Not(inner) => write_test(f, inner, true),
            Kind::Junction(junction, terms) if terms.is_empty() => Constant::Boolean(*junction == Junction::And).fmt(f),
            Kind::Junction(Junction::And, terms) => write_separated(f, terms.iter().map(AsTerm), " AND "),
            Kind::Junction(Junction::Or, terms) => write_separated(f, terms.iter().map(AsTerm), " OR "),
            Kind::Masked(mask) => write!(f, "<{}>", mask.name()),
            Kind::TooDeep => f.write_str("<too deeply nested>"),
            Kind::NotDistinct(_)
            | Kind::In(..)
            | Kind::InQuery(..)
            | Kind::Between(_)
            | Kind::Like(..)
            | Kind::Is(..) => write_test(f, self, false),
        }
    }
}

fn is_operator(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn write_call(f: &mut Formatter<'_>, name: &str, arguments: &[Expr]) -> fmt::Result {
    match arguments {
        _ if name == "{}" => {
            f.write_str("{")?;
            write_separated(
                f,
                arguments.as_chunks::<2>().0.iter().map(|[name, value]| format!("{name}: {value}")),
                ", ",
            )?;
            f.write_str("}")
        }
        [list, subject] if name == "= any" => write!(f, "{} = ANY({list})", AsOperand(subject)),
        [left, right] if is_operator(name) => write!(f, "{} {name} {}", AsOperand(left), AsOperand(right)),
        [only] if is_operator(name) => write!(f, "{name}({only})"),
        _ if name == "list_value" => write_list(f, "[", arguments, "]"),
        _ => f.write_str(name).and_then(|()| write_list(f, "(", arguments, ")")),
    }
}

fn write_case(f: &mut Formatter<'_>, parts: &[Expr]) -> fmt::Result {
    let (subject, rest) = parts.split_at(1 - parts.len() % 2);
    let (branches, otherwise) = rest.as_chunks::<2>();
    f.write_str("CASE")?;
    subject.iter().try_for_each(|subject| write!(f, " {subject}"))?;
    branches.iter().try_for_each(|[when, then]| write!(f, " WHEN {when} THEN {then}"))?;
    write_list(f, " ELSE ", otherwise, " END")
}

fn write_list(f: &mut Formatter<'_>, open: &str, items: &[Expr], close: &str) -> fmt::Result {
    f.write_str(open)?;
    write_separated(f, items, ", ")?;
    f.write_str(close)
}

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.extreme {
            Some(order) => {
                write_list(f, if order.is_lt() { "SELECT min(" } else { "SELECT max(" }, &self.outputs, ") FROM ")?
            }
            None => write_list(f, "SELECT ", &self.outputs, " FROM ")?,
        }
        write_separated(f, self.table.iter().map(|part| Identifier(part)), ".")?;
        self.alias.iter().try_for_each(|alias| write!(f, " AS {}", Identifier(alias)))?;
        self.filter.iter().try_for_each(|filter| write!(f, " WHERE {filter}"))?;
        if self.groups.is_empty() { Ok(()) } else { write_list(f, " GROUP BY ", &self.groups, "") }
    }
}

/// Writes a test, with NOT inside it where SQL has a place for one.
fn write_test(f: &mut Formatter<'_>, expr: &Expr, negated: bool) -> fmt::Result {
    let not = if negated { "NOT " } else { "" };
    match &expr.kind {
        Kind::NotDistinct(sides) => {
            write!(
                f,
                "{} IS {}DISTINCT FROM {}",
                AsOperand(&sides[0]),
                if negated { "" } else { "NOT " },
                AsOperand(&sides[1])
            )
        }
        Kind::In(_, list) if list.is_empty() => Constant::Boolean(negated).fmt(f),
        Kind::In(operand, list) => {
            write!(f, "{} {not}IN (", AsOperand(operand))?;
            write_separated(f, list, ", ")?;
            f.write_str(")")
        }
        Kind::InQuery(subjects, query) => {
            match subjects.as_slice() {
                [only] => AsOperand(only).fmt(f)?,
                _ => write_list(f, "(", subjects, ")")?,
            }
            write!(f, " {not}IN ({query})")
        }
        Kind::Between(three) => {
            write!(f, "{} {not}BETWEEN {} AND {}", AsOperand(&three[0]), AsOperand(&three[1]), AsOperand(&three[2]))
        }
        Kind::Like(sides, escape) => {
            write!(f, "{} {not}LIKE {}", AsOperand(&sides[0]), AsOperand(&sides[1]))?;
            match escape {
                Some(escape) => write!(f, " ESCAPE {}", Quoted(&escape.to_string())),
                None => Ok(()),
            }
        }
        Kind::Is(operand, truth) => {
            write!(f, "{} IS {not}{}", AsOperand(operand), truth.map_or(Constant::Null, Constant::Boolean))
        }
        _ => write!(f, "{not}{}", AsOperand(expr)),
    }
}

fn write_separated(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = impl Display>,
    separator: &str,
) -> fmt::Result {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            f.write_str(separator)?;
        }
        item.fmt(f)?;
    }
    Ok(())
}

/// An operand, in parentheses if it has operators of its own.
struct AsOperand<'a>(&'a Expr);

impl Display for AsOperand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let loose = self.0.is_condition() || matches!(&self.0.kind, Kind::Call(name, _) if is_operator(name));
        if loose { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

/// A term of an AND or OR, in parentheses if it is one itself.
struct AsTerm<'a>(&'a Expr);

impl Display for AsTerm<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if matches!(self.0.kind, Kind::Junction(..)) { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

/// A name, in double quotes if it needs them.
struct Identifier<'a>(&'a str);

impl Display for Identifier<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plain = self.0.starts_with(|first: char| first.is_ascii_alphabetic())
            && self.0.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if plain && !is_reserved(self.0) {
            f.write_str(self.0)
        } else {
            write!(f, "\"{}\"", self.0.replace('"', "\"\""))
        }
    }
}

/// A string literal.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.0.replace('\'', "''"))
    }
}

impl Constant {
    /// The constant as an error message shows it.
    pub(crate) fn excerpt(&self) -> String {
        excerpt(&self.to_string())
    }
}

impl Display for Constant {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Number(number) => number.fmt(f),
            Self::Scientific(number) => write!(f, "{}e{}", number.digits, number.exponent),
            Self::Text(text) => Quoted(text).fmt(f),
            _ => match self.to_value().and_then(|(ty, value)| Ok((value.to_text(&ty)?, ty))) {
                Ok((text, ty)) => write!(f, "{ty} {}", Quoted(&text)),
                // No SQL type holds this time. It still shows whole, since a request is recognised by its text.
                Err(_) => write!(f, "<{self:?} is out of range>"),
            },
        }
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
        })
    }
}
