//! Writes the syntax tree as SQL that parses back to the same condition.

use std::fmt::{self, Display, Formatter};

use super::constant::Constant;
use super::expr::{Arithmetic, Comparison, Expr, Junction, Kind};
use super::parse::is_reserved;

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Name(parts) => separated(f, parts.iter().map(|part| Name(part)), "."),
            Kind::Field(inner, name) => write!(f, "{}[{}]", Tight(inner), Quoted(name)),
            Kind::Constant(constant) => constant.fmt(f),
            Kind::Cast(inner, ty) => write!(f, "CAST({inner} AS {ty})"),
            Kind::Call(function, arguments) => {
                write!(f, "{}(", function.name())?;
                separated(f, arguments, ", ")?;
                f.write_str(")")
            }
            Kind::Negate(inner) => write!(f, "-({inner})"),
            Kind::Arithmetic(operator, sides) => write!(f, "{} {operator} {}", Tight(&sides[0]), Tight(&sides[1])),
            Kind::Compare(operator, sides) => write!(f, "{} {operator} {}", Tight(&sides[0]), Tight(&sides[1])),
            Kind::Not(inner) => test(f, inner, true),
            Kind::Junction(junction, terms) if terms.is_empty() => Constant::Boolean(*junction == Junction::And).fmt(f),
            Kind::Junction(Junction::And, terms) => separated(f, terms.iter().map(Term), " AND "),
            Kind::Junction(Junction::Or, terms) => separated(f, terms.iter().map(Term), " OR "),
            Kind::Masked(mask) => write!(f, "<{}>", mask.name()),
            Kind::TooDeep => f.write_str("<too deeply nested>"),
            Kind::NotDistinct(_) | Kind::In(..) | Kind::Between(_) | Kind::Like(..) | Kind::Is(..) => {
                test(f, self, false)
            }
        }
    }
}

/// Writes a test, with NOT inside it where SQL has a place for one.
fn test(f: &mut Formatter<'_>, expr: &Expr, negated: bool) -> fmt::Result {
    let not = if negated { "NOT " } else { "" };
    match &expr.kind {
        Kind::NotDistinct(sides) => {
            write!(f, "{} IS {}DISTINCT FROM {}", Tight(&sides[0]), if negated { "" } else { "NOT " }, Tight(&sides[1]))
        }
        Kind::In(_, list) if list.is_empty() => Constant::Boolean(negated).fmt(f),
        Kind::In(operand, list) => {
            write!(f, "{} {not}IN (", Tight(operand))?;
            separated(f, list, ", ")?;
            f.write_str(")")
        }
        Kind::Between(three) => {
            write!(f, "{} {not}BETWEEN {} AND {}", Tight(&three[0]), Tight(&three[1]), Tight(&three[2]))
        }
        Kind::Like(sides, escape) => {
            write!(f, "{} {not}LIKE {}", Tight(&sides[0]), Tight(&sides[1]))?;
            escape.map_or(Ok(()), |escape| write!(f, " ESCAPE {}", Quoted(&escape.to_string())))
        }
        Kind::Is(operand, truth) => {
            write!(f, "{} IS {not}{}", Tight(operand), truth.map_or(Constant::Null, Constant::Boolean))
        }
        _ => write!(f, "{not}{}", Tight(expr)),
    }
}

fn separated(f: &mut Formatter<'_>, items: impl IntoIterator<Item = impl Display>, separator: &str) -> fmt::Result {
    items
        .into_iter()
        .enumerate()
        .try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { separator }))
}

/// An operand, in parentheses if it has operators of its own.
struct Tight<'a>(&'a Expr);

impl Display for Tight<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let loose = self.0.is_condition() || matches!(self.0.kind, Kind::Arithmetic(..) | Kind::Negate(_));
        if loose { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

/// One of the terms of an AND or OR.
struct Term<'a>(&'a Expr);

impl Display for Term<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if matches!(self.0.kind, Kind::Junction(..)) { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

struct Name<'a>(&'a str);

impl Display for Name<'_> {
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

struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.0.replace('\'', "''"))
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

impl Display for Arithmetic {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::IntegerDivide => "//",
            Self::Remainder => "%",
        })
    }
}
