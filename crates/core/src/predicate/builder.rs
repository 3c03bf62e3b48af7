//! Predicates from Rust values, which never pass through SQL text.

use std::ops::Not;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Timelike};
use uuid::Uuid;

use super::syntax::{Comparison, Constant, Expr, Junction, Kind, Number};
use super::unbound::Predicate;
use crate::value::time_math::{DAY, SECOND};
use crate::{Result, Type, Value};

/// The top-level column of this name, from which to build a [`Predicate`]. See [`Column`] for examples.
///
/// The name is never read as SQL: dots and quotes are part of it. As in SQL, ASCII case is ignored unless it tells two
/// columns apart. For a field of a struct, use [`Column::field`].
pub fn col(name: impl Into<String>) -> Column {
    Column(Expr::new(Kind::Name(vec![name.into()])))
}

/// A column or struct field, from which a [`Predicate`] is built. It comes from [`col`].
///
/// Each method is an SQL operator, with SQL's rule for NULL: a row in which either side is NULL matches neither a
/// comparison nor its negation. Only the methods with `null` or `distinct` in their names match such rows.
///
/// Building never fails. An unknown column, or a value of the wrong type, makes the operation that is given the
/// predicate fail with [`InvalidInput`](crate::ErrorKind::InvalidInput) before it changes anything.
///
/// ```
/// # use lakecull_core::predicate::col;
/// for (built, sql) in [
///     (col("id").eq(7), "id = 7"),
///     (col("id").not_eq(7), "id <> 7"),
///     (col("seen").lt("2025-01-01"), "seen < '2025-01-01'"),
///     (col("start").lt_eq(col("finish")), "start <= finish"),
///     (col("fee").gt(4.99), "fee > 4.99"),
///     (col("user id").gt_eq(100), "\"user id\" >= 100"),
///     (col("level").between(1, 5), "level BETWEEN 1 AND 5"),
///     (col("region").is_in(["eu", "us"]), "region IN ('eu', 'us')"),
///     (col("email").like("%@example.org"), "email LIKE '%@example.org'"),
///     (col("code").like_escaped("a!_%", '!'), "code LIKE 'a!_%' ESCAPE '!'"),
///     (col("owner").field("id").is_null(), "owner['id'] IS NULL"),
///     (col("owner").is_not_null(), "owner IS NOT NULL"),
///     (col("level").is_distinct_from(5), "level IS DISTINCT FROM 5"),
///     (col("level").is_not_distinct_from(None::<i32>), "level IS NOT DISTINCT FROM NULL"),
/// ] {
///     assert_eq!(built.to_string(), sql);
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Column(pub(super) Expr);

/// A constant in a predicate. It is never read as SQL, so it is safe for values from outside the program.
///
/// It converts from integers, floats, `bool`, strings, bytes, `Uuid`, chrono's dates and times, and an `Option` of
/// any of them. Each means what it would if typed into SQL: a string takes the type of the column beside it, and the
/// `f64` 0.7 matches the 0.7 of a FLOAT, DOUBLE or DECIMAL column alike. An `f32` is a FLOAT, so `0.7_f32` differs
/// from the 0.7 of a DOUBLE column.
///
/// ```
/// # use lakecull_core::predicate::{Literal, col};
/// assert_eq!(col("fee").gt(Literal::decimal(499, 2)).to_string(), "fee > 4.99");
/// assert_eq!(col("name").is_in([Some("O'Neil"), None]).to_string(), "name IN ('O''Neil', NULL)");
/// assert_eq!(col("name").is_distinct_from(Literal::NULL).to_string(), "name IS DISTINCT FROM NULL");
/// ```
#[derive(Clone, Debug)]
pub struct Literal(Constant);

/// The other side of a comparison: a [`Column`], or anything that converts to a [`Literal`].
#[derive(Clone, Debug)]
pub struct Operand(pub(super) Expr);

impl Column {
    /// The field of this name in a struct. It is NULL wherever the struct is.
    pub fn field(self, name: impl Into<String>) -> Self {
        Self(Expr::new(Kind::Field(Box::new(self.0), name.into())))
    }

    /// `=`: the rows in which the two are equal. NaN equals NaN, and text is compared by its bytes.
    pub fn eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::Eq, other.into())
    }

    /// `<>`: the rows in which the two differ. To match NULL too, use [`is_distinct_from`](Self::is_distinct_from).
    pub fn not_eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::NotEq, other.into())
    }

    /// `<`: the rows in which this is smaller or earlier.
    pub fn lt(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::Lt, other.into())
    }

    /// `<=`: the rows in which this is smaller, earlier or equal.
    pub fn lt_eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::LtEq, other.into())
    }

    /// `>`: the rows in which this is greater or later. NaN is greater than every number.
    pub fn gt(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::Gt, other.into())
    }

    /// `>=`: the rows in which this is greater, later or equal.
    pub fn gt_eq(self, other: impl Into<Operand>) -> Predicate {
        self.compare(Comparison::GtEq, other.into())
    }

    /// `BETWEEN low AND high`, which includes both ends. If `low` exceeds `high`, no row matches.
    pub fn between(self, low: impl Into<Operand>, high: impl Into<Operand>) -> Predicate {
        Predicate::of(Kind::Between(Box::new([self.0, low.into().0, high.into().0])))
    }

    /// `IN (values)`: the rows that equal one of the values. With no values, no row matches.
    ///
    /// As in SQL, a NULL among the values matches no row, and makes the negation match no row either.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Literal>>) -> Predicate {
        let list = values.into_iter().map(|value| Expr::constant(value.into().0));
        Predicate::of(Kind::In(Box::new(self.0), list.collect()))
    }

    /// `LIKE pattern`, for text only. `%` is any text and `_` is one character.
    ///
    /// The whole value must match, and case matters.
    pub fn like(self, pattern: &str) -> Predicate {
        Predicate::of(Kind::Like(Box::new([self.0, Operand::from(pattern).0]), None))
    }

    /// `LIKE pattern ESCAPE escape`, where the character after `escape` stands for itself.
    ///
    /// A pattern that ends in a lone `escape` is invalid input.
    pub fn like_escaped(self, pattern: &str, escape: char) -> Predicate {
        Predicate::of(Kind::Like(Box::new([self.0, Operand::from(pattern).0]), Some(escape)))
    }

    /// `IS NULL`. It applies to lists, structs and maps too.
    pub fn is_null(self) -> Predicate {
        Predicate::of(Kind::Is(Box::new(self.0), None))
    }

    /// `IS NOT NULL`: exactly the rows that [`is_null`](Self::is_null) does not match.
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
    /// Matches every row.
    pub fn always() -> Self {
        Self::of(Kind::Constant(Constant::Boolean(true)))
    }

    /// `AND`: the rows that both match. A chain of any length counts as one level of nesting.
    pub fn and(self, other: Self) -> Self {
        Self::from_expr(self.into_expr().join(Junction::And, other.into_expr()))
    }

    /// `OR`: the rows that either matches. A chain of any length counts as one level of nesting.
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
}

impl Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self::not(self)
    }
}

impl Literal {
    /// NULL, of any type.
    pub const NULL: Self = Self(Constant::Null);

    /// The decimal with these digits, of which `scale` come after the point. It is compared exactly.
    pub fn decimal(digits: i128, scale: u8) -> Self {
        Self(Constant::Number(Number::decimal(digits, scale)))
    }

    /// A scalar that keeps its type, as if cast to it: a DOUBLE is not narrowed, nor a VARCHAR read as a date.
    #[doc(hidden)]
    pub fn typed(value: &Value, ty: &Type) -> Result<Self> {
        Constant::from_value(value, ty).map(Self)
    }

    /// The shortest decimal that identifies the float, which is what the programmer typed. A float that no DECIMAL
    /// can hold stays a DOUBLE.
    fn from_f64(value: f64) -> Self {
        match Number::from_float(value, false) {
            Some(number) if number.exponent <= 0 && number.scale().is_some() => Self(Constant::Number(number)),
            _ => Self(Constant::Double(value)),
        }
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
    f64 => |value| Self::from_f64(value).0;
    &str, String => |text| Constant::Text(text.into());
    &String => |text| Constant::Text(text.as_str().into());
    &[u8], Vec<u8> => |bytes| Constant::Blob(bytes.into());
    Uuid => |uuid| Constant::Uuid(uuid.into_bytes());
    NaiveDate => |date| Constant::Date(midnight(date));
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

fn midnight(date: NaiveDate) -> i128 {
    i128::from(date.to_epoch_days()) * DAY
}

fn since_midnight(time: NaiveTime) -> i128 {
    i128::from(time.num_seconds_from_midnight()) * SECOND + i128::from(time.nanosecond())
}

fn since_1970(time: NaiveDateTime) -> i128 {
    midnight(time.date()) + since_midnight(time.time())
}
