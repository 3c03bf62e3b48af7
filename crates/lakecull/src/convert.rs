//! Arguments that may be given as text or as a value.

use lakecull_core::predicate::Predicate;
use lakecull_core::{Result, TableName};

/// A [`Predicate`], or the SQL text of one.
pub trait IntoPredicate: sealed::ToPredicate {}

impl<T: sealed::ToPredicate> IntoPredicate for T {}

/// A [`TableName`], or text such as `name` or `schema.name`.
pub trait IntoTableName: sealed::ToTableName {}

impl<T: sealed::ToTableName> IntoTableName for T {}

mod sealed {
    use super::{Predicate, Result, TableName};

    pub trait ToPredicate {
        fn to_predicate(&self) -> Result<Predicate>;
    }

    pub trait ToTableName {
        fn to_table_name(&self) -> Result<TableName>;
    }

    macro_rules! from_value {
        ($trait:ident::$method:ident, $value:ty) => {
            from_value!($trait::$method, $value, $value);
            from_value!($trait::$method, $value, &$value);
        };
        ($trait:ident::$method:ident, $value:ty, $given:ty) => {
            impl $trait for $given {
                fn $method(&self) -> Result<$value> {
                    Ok(<$value>::clone(self))
                }
            }
        };
    }

    macro_rules! from_text {
        ($($text:ty),*) => {$(
            impl ToPredicate for $text {
                fn to_predicate(&self) -> Result<Predicate> {
                    Predicate::parse(self)
                }
            }

            impl ToTableName for $text {
                fn to_table_name(&self) -> Result<TableName> {
                    self.parse()
                }
            }
        )*};
    }

    from_value!(ToPredicate::to_predicate, Predicate);
    from_value!(ToTableName::to_table_name, TableName);
    from_text!(&str, String, &String);
}

/// Both conditions, so that a second filter can never widen the first.
pub(crate) fn narrowed(first: Option<Result<Predicate>>, second: impl IntoPredicate) -> Result<Predicate> {
    let second = second.to_predicate();
    match first {
        Some(first) => Ok(first?.and(second?)),
        None => second,
    }
}
