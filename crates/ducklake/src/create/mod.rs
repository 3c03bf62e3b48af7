//! Creating lakes and tables.

mod lake;
mod table;
mod tables;

pub(crate) use self::lake::lake;
pub(crate) use self::table::table;
