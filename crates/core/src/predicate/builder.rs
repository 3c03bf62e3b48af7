//! Predicates from Rust values, which never pass through SQL text.

use std::ops::Not;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Timelike};
use uuid::Uuid;

use super::Predicate;
use super::calendar::{self, SECOND};
use super::constant::Constant;
use super::expr::{Comparison, Expr, Junction, Kind};
use super::number::Number;
use crate::{Result, Type, Value};

/// The top-level column of this name, which is taken whole: dots and quotes are part of it.
///
/// ```
/// # use lakecull_core::predicate::col;
///
/// let stale = col("seen").lt("2025-01-01").or(col("owner").field("id").is_null());
/// assert_eq!(stale.to_string(), "seen < '2025-01-01' OR owner['id'] IS NULL");
/// ```
pub fn col(name: impl Into<String>) -> Column {
    Column(Expr::new(Kind::Name(vec![name.into()])))
}

/// A column or struct field, from which a [`Predicate`] is built. It comes from [`col`].
///
/// Each method is the SQL operator of that name, so a comparison with NULL is true of no row. Names and types are
/// checked when the predicate meets a table.
#[derive(Clone, Debug)]
#[must_use]
pub struct Column(Expr);

/// A constant in a predicate.
///
/// It converts from integers, floats, `bool`, strings, bytes, `Uuid`, chrono's dates and times, and an `Option` of
/// any of them. Each means what it would if typed into SQL: a string takes the type of the column beside it, and
/// `0.7` matches the 0.7 of a FLOAT, DOUBLE or DECIMAL column alike.
///
/// ```
/// # use lakecull_core::predicate::{Literal, col};
///
/// assert_eq!(col("fee").gt(Literal::decimal(499, 2)).to_string(), "fee > 4.99");
/// assert_eq!(col("name").is_in([Some("O'Neil"), None]).to_string(), "name IN ('O''Neil', NULL)");
/// ```
#[derive(Clone, Debug)]
pub struct Literal(Constant);

/// The other side of a comparison: a [`Column`], or anything that converts to a [`Literal`].
#[derive(Clone, Debug)]
pub struct Operand(Expr);

impl Column {
    /// The field of this name in a struct.
    pub fn field(self, name: impl Into<String>) -> Self {
        Self(Expr::new(Kind::Field(Box::new(self.0), name.into())))
    }

    /// `=`
    pub fn eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::Eq, other.into())
    }

    /// `<>`
    pub fn not_eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::NotEq, other.into())
    }

    /// `<`
    pub fn lt(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::Lt, other.into())
    }

    /// `<=`
    pub fn lt_eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::LtEq, other.into())
    }

    /// `>`
    pub fn gt(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::Gt, other.into())
    }

    /// `>=`
    pub fn gt_eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::GtEq, other.into())
    }

    /// `BETWEEN low AND high`, which includes both.
    pub fn between(self, low: impl Into<Operand>, high: impl Into<Operand>) -> Predicate {
        Predicate::of(Kind::Between(Box::new([self.0, low.into().0, high.into().0])))
    }

    /// `IN (values)`. With no values it is true of no row.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Literal>>) -> Predicate {
        let list = values.into_iter().map(|value| Expr::constant(value.into().0));
        Predicate::of(Kind::In(Box::new(self.0), list.collect()))
    }

    /// `LIKE pattern`, where `%` is any text and `_` is one character.
    pub fn like(self, pattern: &str) -> Predicate {
        Predicate::of(Kind::Like(Box::new([self.0, Operand::from(pattern).0]), None))
    }

    /// `LIKE pattern ESCAPE escape`, where the character after `escape` stands for itself.
    pub fn like_escaped(self, pattern: &str, escape: char) -> Predicate {
        Predicate::of(Kind::Like(Box::new([self.0, Operand::from(pattern).0]), Some(escape)))
    }

    /// `IS NULL`
    pub fn is_null(self) -> Predicate {
        Predicate::of(Kind::Is(Box::new(self.0), None))
    }

    /// `IS NOT NULL`
    pub fn is_not_null(self) -> Predicate {
        !self.is_null()
    }

    /// `IS DISTINCT FROM`: `<>`, with NULL as a value like any other.
    pub fn is_distinct_from(self, other: impl Into<Operand>) -> Predicate {
        !self.is_not_distinct_from(other)
    }

    /// `IS NOT DISTINCT FROM`: `=`, with NULL as a value like any other.
    pub fn is_not_distinct_from(self, other: impl Into<Operand>) -> Predicate {
        Predicate::of(Kind::NotDistinct(Box::new([self.0, other.into().0])))
    }

    fn compare(self, comparison: Comparison, other: Operand) -> Predicate {
        Predicate::of(Kind::Compare(comparison, Box::new([self.0, other.0])))
    }
}

impl Predicate {
    /// TRUE for every row.
    pub fn always() -> Self {
        Self::of(Kind::Constant(Constant::Boolean(true)))
    }

    /// `AND`
    pub fn and(self, other: Self) -> Self {
        Self::from_expr(self.into_expr().join(Junction::And, other.into_expr()))
    }

    /// `OR`
    pub fn or(self, other: Self) -> Self {
        Self::from_expr(self.into_expr().join(Junction::Or, other.into_expr()))
    }

    /// `NOT`, also written `!`. A row for which the predicate is NULL matches neither it nor this.
    #[expect(clippy::should_implement_trait, reason = "it is implemented too, but this needs no import")]
    pub fn not(self) -> Self {
        Self::from_expr(self.into_expr().negated_if(true))
    }

    fn of(kind: Kind) -> Self {
        Self::from_expr(Expr::new(kind))
    }

    pub(super) fn from_expr(expr: Expr) -> Self {
        Self { expr: Arc::new(expr), text: None }
    }

    fn into_expr(self) -> Expr {
        Arc::unwrap_or_clone(self.expr)
    }
}

impl Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self::not(self)
    }
}

impl Literal {
    /// NULL.
    pub const NULL: Self = Self(Constant::Null);

    /// The decimal with these digits, of which `scale` come after the point.
    pub fn decimal(digits: i128, scale: u8) -> Self {
        Self(Constant::Number(Number::decimal(digits, scale)))
    }

    /// A scalar that keeps its type, as if cast to it: a DOUBLE is not narrowed, nor a VARCHAR read as a date.
    #[doc(hidden)]
    pub fn typed(value: &Value, ty: &Type) -> Result<Self> {
        Constant::from_value(value, ty).map(Self)
    }

    fn float(value: f64, single: bool) -> Option<Self> {
        let number =
            Number::from_float(value, single).filter(|number| number.exponent <= 0 && number.scale().is_some());
        number.map(|number| Self(Constant::Number(number)))
    }
}

impl From<Column> for Operand {
    fn from(column: Column) -> Self {
        Self(column.0)
    }
}

impl<T: Into<Literal>> From<T> for Operand {
    fn from(value: T) -> Self {
        Self(Expr::constant(value.into().0))
    }
}

macro_rules! literal_from {
    ($($($source:ty),+ => |$value:ident| $constant:expr;)+) => {$($(
        impl From<$source> for Literal {
            fn from($value: $source) -> Self {
                Self($constant)
            }
        }
    )+)+};
}

literal_from! {
    bool => |value| Constant::Boolean(value);
    i8, i16, i32, i64, u8, u16, u32, u64 => |value| Constant::integer(value.into());
    i128 => |value| Constant::integer(value);
    isize, usize => |value| Constant::integer(value as i128);
    f32 => |value| Constant::Float(value);
    f64 => |value| Self::float(value, false).map_or(Constant::Double(value), |literal| literal.0);
    &str, String => |text| Constant::Text(text.into());
    &String => |text| Constant::Text(text.as_str().into());
    &[u8], Vec<u8> => |bytes| Constant::Blob(bytes.into());
    Uuid => |uuid| Constant::Uuid(uuid.into_bytes());
    NaiveDate => |date| Constant::Date(calendar::midnight(date));
    NaiveTime => |time| Constant::Time(since_midnight(time));
    NaiveDateTime => |time| Constant::Timestamp(since_1970(time));
}

impl<const N: usize> From<&[u8; N]> for Literal {
    fn from(bytes: &[u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

impl<Z: TimeZone> From<DateTime<Z>> for Literal {
    fn from(time: DateTime<Z>) -> Self {
        Self(Constant::Instant(since_1970(time.naive_utc())))
    }
}

impl<T: Into<Self>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

fn since_midnight(time: NaiveTime) -> i128 {
    i128::from(time.num_seconds_from_midnight()) * SECOND + i128::from(time.nanosecond())
}

fn since_1970(time: NaiveDateTime) -> i128 {
    calendar::midnight(time.date()) + since_midnight(time.time())
}
